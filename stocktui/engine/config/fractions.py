"""Parsing of numbers that may be written as a fraction (-0.03) or as a percentage (-3%)."""

import math
from decimal import Decimal, InvalidOperation
from typing import Literal

from stocktui.engine.core.errors import InputError

# Each setting that is a fraction, with the magnitude from which a number without % is ambiguous.
_AMBIGUITY_THRESHOLDS = {
    **dict.fromkeys(("big_fall", "big_rise", "threshold", "holdout", "drop_share", "benchmark_yield"), 1),
    **dict.fromkeys(("commission", "slippage", "stamp_duty", "transfer_fee"), 1),
    **dict.fromkeys(("target_volatility", "rebalance_band", "dividend_tax", "cash_buffer"), math.inf),
    **dict.fromkeys(("max_weight", "max_group_weight", "max_turnover", "max_volume_fraction"), math.inf),
    **dict.fromkeys(("delisting_loss", "tcn_dropout", "deep_dropout"), math.inf),
}


def parse_change(value: float | str, default_unit: Literal["percent", "fraction"]) -> float:
    """Return a price change as a fraction. `default_unit` applies to a `value` without a percent sign.

    Such a value is rejected if its magnitude suggests the other unit: below 1 in percent, or 1 and above as
    a fraction.
    """
    number, has_percent_sign = _parse_decimal("change", value)
    if has_percent_sign:
        return float(number / 100)
    if number and (abs(number) < 1) == (default_unit == "percent"):
        raise _build_ambiguity_error("change", number)
    return float(number / 100 if default_unit == "percent" else number)


def parse_fraction_setting(name: str, value: object) -> object:
    """Convert a percentage for the setting `name` to a fraction. Other settings' values are unchanged."""
    if name not in _AMBIGUITY_THRESHOLDS or value is None or value == "":
        return value
    number, has_percent_sign = _parse_decimal(name, value)
    if has_percent_sign:
        return float(number / 100)
    if abs(number) >= _AMBIGUITY_THRESHOLDS[name]:
        raise _build_ambiguity_error(name, number)
    return value


def parse_volume_factor(value: float | str) -> float:
    """Return a volume multiplier. `2`, `2x` and `200%` are equivalent."""
    number, has_percent_sign = _parse_decimal("volume", str(value).lower().rstrip("x×"), example="2x")
    return float(number / 100 if has_percent_sign else number)


def _parse_decimal(name: str, value: object, example: str = "3%") -> tuple[Decimal, bool]:
    """Return the number and whether it has a percent sign. Decimal makes 0.07% equal 0.0007 exactly."""
    text = str(value).strip().replace("％", "%").replace("−", "-")
    try:
        number = Decimal(text.removesuffix("%"))
        if number.is_finite() and math.isfinite(number):
            return number, text.endswith("%")
    except InvalidOperation:
        pass
    raise InputError(f"{name}: {value!r} is not a finite number. Write it like {example}.")


def _build_ambiguity_error(name: str, number: Decimal) -> InputError:
    as_percent, as_fraction = (f"{percentage.normalize():f}%" for percentage in (number, number * 100))
    return InputError(
        f"{name}: {number} is ambiguous without a percent sign. "
        f"Write {as_percent} if it is a percentage, or {as_fraction} if it is a fraction."
    )
