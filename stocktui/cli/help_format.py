"""Format `--help` in titled sections. Typer can only do that with Rich, which doubles the start-up time."""

from collections.abc import Mapping, Sequence
from typing import Any

from typer.core import TyperArgument, TyperCommand

# An option selects its section with `rich_help_panel`. A command's own options have none, and come first.
DATA, TRAINING, SETTINGS, OUTPUT = "Data", "Training", "Settings", "Output"
_ARGUMENTS, _OPTIONS = "Arguments", "Options"
_HELP_ROW = ("-h, --help", "Show this message and exit.")


class SectionedCommand(TyperCommand):
    """A command whose help groups its parameters by task."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        options, *arguments = super().collect_usage_pieces(ctx)
        return [*(argument.translate({ord("{"): "", ord("}"): ""}) for argument in arguments), options]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        titles = (_ARGUMENTS, _OPTIONS, DATA, TRAINING, SETTINGS, OUTPUT)
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in titles}
        for parameter in self.params:
            if isinstance(parameter, TyperArgument):
                sections[_ARGUMENTS].append((parameter.display_name_raw, parameter.help or ""))
            elif row := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or _OPTIONS, []).append(row)
        sections[OUTPUT] = [*sections.pop(OUTPUT), _HELP_ROW]
        write_sections(formatter, sections)


def write_sections(formatter: Any, sections: Mapping[str, Sequence[tuple[str, str]]]) -> None:
    """Write each section that has rows of a name and a description, with all descriptions aligned."""
    name_width = max((len(name) for rows in sections.values() for name, _ in rows), default=0)
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl([(name.ljust(name_width), description) for name, description in rows])
