"""Loading of bundled and user-defined themes, which are TOML files that map roles to colours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textual.color import Color, ColorParseError
from textual.theme import Theme as TextualTheme

from stocktui.engine.config.parsing import read_toml
from stocktui.engine.core import paths
from stocktui.engine.core.errors import InputError

DEFAULT_THEME = "dark"


@dataclass(frozen=True)
class Theme:
    """`colours` maps roles to hex colours, and `series` is the colour cycle of chart series."""

    name: str
    dark: bool
    colours: dict[str, str]
    series: list[str]

    def to_textual_theme(self) -> TextualTheme:
        colours = self.colours
        return TextualTheme(
            name=self.name,
            dark=self.dark,
            primary=colours["primary"],
            accent=colours["accent"],
            success=colours["success"],
            warning=colours["warning"],
            error=colours["error"],
            foreground=colours["foreground"],
            background=colours["background"],
            surface=colours["surface"],
            panel=colours["surface"],
            variables={
                "border-blurred": colours["border"],
                "text-muted": colours["muted"],
                "block-cursor-background": colours["selection"],
                "block-cursor-foreground": colours["foreground"],
                "block-cursor-blurred-background": colours["selection"],
            },
        )


def load_themes() -> tuple[dict[str, Theme], list[str]]:
    """Return the themes by name, and an error message for each invalid user theme, which is skipped."""
    bundled_values = {
        path.stem: read_toml(path) for path in sorted(paths.get_bundled_directory("themes").glob("*.toml"))
    }
    themes = {name: _parse_theme(name, values) for name, values in bundled_values.items()}
    errors = []
    for path in sorted((paths.get_config_directory() / "themes").glob("*.toml")):
        try:
            themes[path.stem] = _load_user_theme(path, bundled_values)
        except InputError as error:
            errors.append(str(error))
    return themes, errors


def _load_user_theme(path: Path, bundled_values: dict[str, dict[str, Any]]) -> Theme:
    """Load the theme at `path`. Omitted roles are inherited from the bundled dark or light theme."""
    values = read_toml(path)
    defaults = bundled_values["dark" if values.get("dark", True) else "light"]
    if unknown_roles := values.keys() - defaults.keys():
        raise InputError(f"{path}: unknown role {min(unknown_roles)!r}. Choose from {', '.join(defaults)}.")
    try:
        return _parse_theme(path.stem, {**defaults, **values})
    except (ColorParseError, TypeError) as error:
        raise InputError(f'{path}: invalid colour ({error}). Write each colour like "#6cb2ff".') from None


def _parse_theme(name: str, values: dict[str, Any]) -> Theme:
    colours = {role: _to_hex(value) for role, value in values.items() if role not in ("dark", "series")}
    series = [_to_hex(value) for value in values["series"]] or [colours["primary"]]
    return Theme(name=name, dark=bool(values["dark"]), colours=colours, series=series)


def _to_hex(colour: object) -> str:
    return Color.parse(str(colour)).hex6
