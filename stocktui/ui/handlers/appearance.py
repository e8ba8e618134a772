"""Handlers that cycle a display preference and save it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stocktui.ui.app import StockApp
from stocktui.ui.state.preferences import CHOICES


def cycle_theme(app: StockApp) -> None:
    themes = ["dark", "light", *(name for name in app.themes if name not in ("dark", "light"))]
    _cycle_preference(app, "theme", themes, label="Theme")


def cycle_up_colour(app: StockApp) -> None:
    _cycle_preference(app, "up_colour", CHOICES["up_colour"], label="Colour of a price rise")


def cycle_markers(app: StockApp) -> None:
    _cycle_preference(app, "markers", CHOICES["markers"], label="Chart markers")


def _cycle_preference(app: StockApp, name: str, choices: Sequence[str], label: str) -> None:
    """Set the preference `name` to the next of `choices`, or to the first if its value is not a choice."""
    current_value = getattr(app.preferences, name)
    next_index = (choices.index(current_value) + 1) % len(choices) if current_value in choices else 0
    next_value: Any = choices[next_index]
    app.preferences = replace(app.preferences, **{name: next_value})
    app.refresh_styles()
    app.show_message(f"{label}: {next_value}")
    app.preferences.save()
