"""Detects factors that compare price levels which a vendor has lowered by later dividends and splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stocktui.engine.data.bars import PRICE_COLUMNS, Bars
from stocktui.engine.expressions.evaluator import FactorEvaluator
from stocktui.engine.expressions.fields import SymbolColumns
from stocktui.engine.expressions.syntax import Factor

# The number of bars that are compared at each end of a symbol's history.
_END_BAR_COUNT = 40
# The greatest typical log difference between a close and the same day's average price.
_TOLERANCE = 0.03
_MIN_ADJUSTED_FRACTION = 0.1
_SAMPLE_SYMBOL_COUNT = 20
# Rounding can break a tie, so a few values of any factor may change with the price scale.
_MAX_CHANGED_FRACTION = 0.1


def _is_forward_adjusted(columns: SymbolColumns) -> bool:
    """Return whether the first closes are further below `amount / volume` than the last ones."""
    with np.errstate(all="ignore"):
        ratios = columns["amount"] / (columns["volume"] * columns["close"])
    ratios = ratios[(ratios > 0) & (ratios < np.inf)]
    if len(ratios) < 2 * _END_BAR_COUNT:
        return False
    ends = np.log([ratios[:_END_BAR_COUNT], ratios[-_END_BAR_COUNT:]])
    first, last = np.sort(ends)[:, _END_BAR_COUNT // 2]
    if first - last <= _TOLERANCE:
        return False
    # The units of `amount` and `volume` are unknown powers of ten.
    first_offset = first - np.log(10) * round(first / np.log(10))
    is_traded_price = np.median(np.abs(np.diff(ends))) < _TOLERANCE
    return bool(is_traded_price and abs(first_offset) > _TOLERANCE)


def describe_level_leaks(symbol_bars: Sequence[Bars], factors: Sequence[Factor]) -> dict[str, str]:
    """Return the reason, by name, for each of `factors` whose ranking of `symbol_bars` sees later actions."""
    if len(symbol_bars) < 2 or not factors:
        return {}
    symbols = [symbol for symbol in map(SymbolColumns, symbol_bars) if symbol.is_member.any()]
    adjusted_count = sum(map(_is_forward_adjusted, symbols))
    if adjusted_count <= _MIN_ADJUSTED_FRACTION * len(symbols):
        return {}
    sample = [symbol.bars for symbol in symbols[:_SAMPLE_SYMBOL_COUNT]]
    rescaled = [
        replace(bars, frame=bars.frame.assign(**bars.frame[PRICE_COLUMNS] * 10.0 ** (-1) ** index))
        for index, bars in enumerate(sample)
    ]
    evaluators = FactorEvaluator(sample, cache_bytes=0), FactorEvaluator(rescaled, cache_bytes=0)
    field_names = evaluators[0].fields.keys()
    reasons = {}
    for factor in (factor for factor in factors if factor.field_names <= field_names):
        original, changed = (evaluator.evaluate_factor(factor) for evaluator in evaluators)
        if (~np.isclose(original, changed, atol=0, equal_nan=True)).mean() > _MAX_CHANGED_FRACTION:
            reasons[factor.name] = (
                f"The factor {factor.name} depends on the level of the prices, and those of "
                f"{adjusted_count:,} of the {len(symbols):,} symbols are forward-adjusted, so their level "
                "reveals later dividends and splits. Use a ratio of prices, such as "
                "Delta($close, 5) / $close, or unadjusted bars."
            )
    return reasons
