"""Helpers for loading one symbol and inspecting the result."""

import pytest

from stocktui import load
from stocktui.engine.core.errors import InputError


def read_bars(source, **settings):
    (bars,) = load(source, **settings)
    return bars


def get_error_message(source, **settings):
    """Return the message of the `InputError` that loading `source` must raise."""
    with pytest.raises(InputError) as exception_info:
        read_bars(source, **settings)
    return str(exception_info.value)


def has_note(bars, *substrings):
    """Return whether one note contains all `substrings`."""
    return any(all(substring in note for substring in substrings) for note in bars.notes)


def get_dates(bars):
    return list(bars.frame.index.strftime("%Y%m%d"))
