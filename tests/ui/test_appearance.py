import re
from pathlib import Path

import pytest
from textual.color import Color

from stocktui.engine.core import paths
from stocktui.engine.core.errors import InputError
from stocktui.ui.actions import ACTIONS
from stocktui.ui.dialogs.settings import SettingsForm
from stocktui.ui.state.preferences import Preferences, get_preferences_path
from stocktui.ui.themes import load_themes
from tests.ui.app_driver import start_app
from tests.ui.scripted_runs import build_bars, build_finished_run


def write_preferences(text):
    paths.write_atomically(get_preferences_path(), text)


def compute_contrast_ratio(first, second):
    """Return the WCAG contrast ratio of two colours."""

    def compute_luminance(colour):
        linear = [
            channel / 12.92 if channel <= 0.04045 else ((channel + 0.055) / 1.055) ** 2.4
            for channel in Color.parse(colour).normalized
        ]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    return max(compute_luminance(first), compute_luminance(second)) / min(
        compute_luminance(first), compute_luminance(second)
    )


@pytest.mark.parametrize(
    ("name", "min_contrast"), [("dark", 4.5), ("light", 4.5), ("colour-blind", 4.5), ("high-contrast", 7)]
)
def test_themes_meet_the_contrast_minimum_and_have_distinct_backgrounds_in_256_colours(name, min_contrast):
    colours = load_themes()[0][name].colours
    for role in colours.keys() - {"background", "surface", "border", "selection", "band"}:
        assert compute_contrast_ratio(colours[role], colours["background"]) >= min_contrast, role
    backgrounds = ("background", "surface", "selection", "band")
    assert len({Color.parse(colours[role]).rich_color.downgrade(2).number for role in backgrounds}) == 4


def test_user_theme_inherits_defaults_and_invalid_themes_are_skipped():
    theme_directory = paths.get_config_directory() / "themes"
    paths.write_atomically(theme_directory / "paper.toml", 'dark = false\nprimary = "#112233"')
    for name, text in {"a": "primary = 5", "b": "primry = 'red'", "c": "=", "d": "series = 3"}.items():
        paths.write_atomically(theme_directory / f"{name}.toml", text)
    themes, errors = load_themes()
    assert themes["paper"].colours == {**themes["light"].colours, "primary": "#112233"}
    assert [f"{name}.toml" in error for name, error in zip("abcd", errors, strict=True)] == [True] * 4


@pytest.mark.parametrize(
    ("text", "expected_pattern"),
    [
        ("markers = 'dots'", "braille, blocks, ascii"),
        ("colour = 1", "'colour'"),
        ("keys = 'vim'", "keys.*'vim'"),
        ("[keys]\nlaunch = 'f5'", "'launch'"),
        ("[keys]\nrun = ''", r"\brun\b"),
        ("[keys]\nrun = '?'", r"\brun\b.*\bhelp\b"),
    ],
)
def test_invalid_preferences_are_reported_and_not_overwritten(text, expected_pattern):
    write_preferences(text)
    with pytest.raises(InputError, match=expected_pattern):
        Preferences().save()
    assert get_preferences_path().read_text() == text


def test_default_keys_do_not_conflict():
    Preferences(keys={name: action.keys for name, action in ACTIONS.items()}).save()
    assert len(Preferences.load().keys) == len(ACTIONS)


async def test_keys_can_be_remapped():
    write_preferences('[keys]\nwhat_if = "f5"\nzoom_in = "i"')
    async with start_app(build_finished_run()) as driver:
        assert "f5 what-if" in driver.normalized_text
        await driver.press("w", "+")
        assert (driver.app.screen, driver.panel.visible_range) == (driver.app.main_screen, (80, 140))
        await driver.press("i")
        assert driver.panel.visible_range == (110, 140)
        await driver.press("f5")
        assert isinstance(driver.app.screen, SettingsForm)


def get_text_colour(driver, text):
    segments = (segment for strip in driver.strips for segment in strip)
    return next(segment.style.color.triplet.hex.upper() for segment in segments if text in segment.text)


@pytest.mark.parametrize(
    ("market", "market_colour", "next_colour"), [("cn", "red", "red"), ("us", "green", "red")]
)
async def test_gain_colour_follows_the_market_unless_overridden(market, market_colour, next_colour):
    bars = build_bars(market=market)
    gain_text = f"{bars.returns.tail(8).max():+.2%}"
    async with start_app(build_finished_run(bars), (120, 36)) as driver:
        colours = driver.app.role_styles.theme.colours
        await driver.press("1", "v")
        assert get_text_colour(driver, gain_text) == colours[market_colour]
        await driver.press("U")
        assert get_text_colour(driver, gain_text) == colours[next_colour]
        await driver.press("U", "t")
        assert get_text_colour(driver, gain_text) == driver.app.themes["light"].colours["green"]
    assert Preferences.load() == Preferences(theme="light", up_colour="green")


async def test_series_have_distinct_ascii_markers_without_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    write_preferences('markers = "ascii"')
    async with start_app(build_finished_run()) as driver:
        assert "* no-change o blend + actual" in driver.normalized_text
        assert not any("⠀" <= character <= "⣿" for character in driver.text)
        await driver.press("5")
        strips = driver.strips
        assert [
            strip.text.split()[1] for strip in strips[4:-4] if any(segment.style.reverse for segment in strip)
        ] == ["blend"]


def test_tour_lists_every_action_and_its_examples_load():
    tour = (Path(__file__).parents[2] / "docs" / "tour.md").read_text("utf-8")
    assert [name for name in ACTIONS if f"`{name}`" not in tour] == []
    preferences, theme = re.findall(r"```toml\n(.*?)```", tour, re.DOTALL)
    write_preferences(preferences)
    assert Preferences.load().keys["zoom_in"] == "i"
    paths.write_atomically(paths.get_config_directory() / "themes" / "custom.toml", theme)
    assert load_themes()[0]["custom"].colours["background"] == "#FDF6E3"
