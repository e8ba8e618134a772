"""Formatting of counts and lists, and escaping of untrusted text."""

import math
import re
from collections.abc import Iterable
from typing import SupportsInt

_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize_text(text: object) -> str:
    """Replace control characters, bidirectional overrides and surrogates in `text` with U+FFFD."""
    return _CONTROL_CHARACTERS.sub("\ufffd", str(text))


def escape_spreadsheet_text(text: str) -> str:
    """Sanitize `text`, and prefix an apostrophe if a spreadsheet would evaluate it as a formula."""
    text = sanitize_text(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_count(count: SupportsInt, noun: str) -> str:
    suffix = "" if int(count) == 1 else "s"
    return f"{int(count):,} {noun}{suffix}"


def format_list(items: Iterable[object], max_items: int = 3) -> str:
    """Join the first `max_items` of `items` with commas, followed by "and N more" if there are more."""
    all_items = list(items)
    suffix = f" and {len(all_items) - max_items:,} more" if len(all_items) > max_items else ""
    return ", ".join(map(str, all_items[:max_items])) + suffix


def round_tick_step(min_step: float) -> float:
    """Return the smallest axis tick step of at least `min_step` that is 1, 2 or 5 times a power of 10."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
