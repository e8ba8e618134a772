"""The decision on each return, which is recorded in `pre_close`.

A real return has the previous close, an adjusted return another reference price, and an unknown return NaN.
Each decision uses only its own row and the rows before it.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from stocktui.engine.arrays import BoolArray, DateArray, Floats
from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.declarations import parse_real_move, parse_split
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.data.adjustment import actions, halts
from stocktui.engine.data.adjustment.declarations import (
    align_declarations,
    format_real_moves_option,
    format_splits_option,
)
from stocktui.engine.data.adjustment.jumps import (
    find_jumps,
    find_price_spikes,
    find_suspected_splits,
    find_unit_changes,
)
from stocktui.engine.data.adjustment.measures import LARGE_MOVE, ROUNDING_TOLERANCE, compute_log_distance
from stocktui.engine.data.adjustment.references import read_references
from stocktui.engine.data.raw_bars import RawBars, get_date_range_mask, lag_values
from stocktui.engine.data.symbols import is_index

# These columns state a day's own return. The others only state corporate actions.
_DAILY_ROLES = ("pre_close", "total_return", "pct_chg")
_DIVIDEND_LABEL = "the dividend column"
_UNIT_LABEL = "a change of price unit"


def decide_returns(
    rows: RawBars, market: str, settings: DataSettings, suspension_dates: DateArray
) -> RawBars:
    """Return `rows` with `pre_close`, `cash_dividend` and `split_ratio` as `Bars` defines them.

    `suspension_dates` are the dates that the source lists without trading. Notes and errors concern only the
    rows from `settings.start` to `settings.end`.
    """
    decision = _ReturnDecision(rows, market, settings)
    decision.apply_columns()
    decision.apply_splits()
    decision.apply_declared_real_moves()
    decision.mark_long_gaps(suspension_dates)
    decision.apply_unit_changes()
    decision.mark_limit_breaks()
    decision.reject_unexplained_jumps()
    return decision.build_rows()


class _ReturnDecision:
    """The state of `decide_returns`. `reference` starts as the previous close, and each step refines it."""

    def __init__(self, rows: RawBars, market: str, settings: DataSettings) -> None:
        self.rows = rows
        self.market = market
        self.settings = settings
        self.in_range = get_date_range_mask(rows, settings)
        self.previous_close = lag_values(rows["close"])
        self.max_moves = halts.get_max_moves(rows, market)
        self.references = read_references(rows, market, halts.find_gap_ends(rows))
        self.stated_ratios = actions.read_split_ratios(rows)

        self.reference = self.previous_close.copy()
        self.split_ratios = np.ones(len(rows))
        # The rows that each source adjusted, by the label that the notes give it.
        self.adjusted_by: dict[str, BoolArray] = {}
        self.declared = np.zeros(len(rows), bool)
        self.long_gaps = np.zeros(len(rows), bool)
        self.limit_breaks = np.zeros(len(rows), bool)

    def apply_columns(self) -> None:
        """Take each row's reference from the column of highest precedence that shows an action there."""
        if "cash_dividend" in self.rows.values:
            dividends = actions.select_unadjusted_dividends(self.rows)
            applies = (dividends > 0) & ~self._is_confirmed()
            self._override_reference(_DIVIDEND_LABEL, applies, self.previous_close - dividends)
        for role, (label, prices, _) in self.references.items():
            applies = ~np.isnan(prices) & (prices != self.previous_close)
            if role == "pre_close":
                # An exchange's reference can omit bonus shares that the factor has; the limit shows which.
                adjusted = (self.reference != self.previous_close) & ~np.isnan(self.reference)
                applies &= ~(adjusted & self._exceeds_limit(prices) & ~self._exceeds_limit(self.reference))
            self._override_reference(label, applies, prices)

    def apply_splits(self) -> None:
        """Apply each stated or declared split that neither the prices nor the reference account for."""
        declared = align_declarations(self.rows, map(parse_split, self.settings.splits))
        ratios = np.where(np.isnan(declared), self.stated_ratios, declared)
        if np.isnan(ratios).all():
            return
        # A reference from another column usually contains the split already.
        contained = self._reference_contains_split(ratios)
        contained &= ~self.adjusted_by.get(_DIVIDEND_LABEL, np.zeros(len(ratios), bool))
        has_reference = self._is_stated_by(*self.references) & (np.isnan(declared) | contained)
        selected = actions.select_unadjusted_splits(
            self.rows, ratios, np.where(has_reference, contained, np.nan)
        )
        self.split_ratios = np.nan_to_num(selected, nan=1)
        self.declared = (self.split_ratios != 1) & ~np.isnan(declared)
        # An inverted ratio is contained too if the reference is nearer to it than to the previous close.
        inverted = (self.split_ratios != ratios) & self._reference_contains_split(self.split_ratios)
        omitted = (self.split_ratios != 1) & ~contained & ~inverted
        prices = self.reference / self.split_ratios
        if not np.isnan(self.stated_ratios).all():
            self._override_reference("the split column", omitted & ~self.declared, prices)
        if self.declared.any():
            self._override_reference("the splits setting", omitted & self.declared, prices)

    def apply_declared_real_moves(self) -> None:
        is_real_move = align_declarations(self.rows, map(parse_real_move, self.settings.real_moves)) == 1
        if (conflicts := is_real_move & self.declared).any():
            dates = format_list(self.rows.dates[conflicts])
            raise InputError(f"{dates} is in both splits and real_moves.\nRemove it from one of them.")
        self.reference[is_real_move] = self.previous_close[is_real_move]
        self.split_ratios[is_real_move] = 1
        self.declared |= is_real_move

    def mark_long_gaps(self, suspension_dates: DateArray) -> None:
        long_gaps = halts.find_long_gaps(self.rows, self.market, suspension_dates)
        self.long_gaps = long_gaps & ~self._is_stated_by(*_DAILY_ROLES) & ~self.declared

    def apply_unit_changes(self) -> None:
        ratios = find_unit_changes(self.rows, self.reference)
        changed = (ratios != 1) & ~(self.declared | self.long_gaps | self._is_stated_by("total_return"))
        if changed.any():
            self._override_reference(_UNIT_LABEL, changed, self.reference / ratios)
            self.split_ratios[changed] *= ratios[changed]

    def mark_limit_breaks(self) -> None:
        """Mark moves beyond the limit as unknown, except after a halt in a source that states actions."""
        exceeds_limit = self._exceeds_limit(self.reference) & ~self.declared & ~self.long_gaps
        if not exceeds_limit.any():
            return
        # A percentage that once passed the limit between consecutive sessions is derived from the closes.
        derived = np.logical_or.accumulate(exceeds_limit & ~halts.find_gap_ends(self.rows))
        stated = self._is_stated_by(*self.references.keys() - {"pct_chg"}) | ~np.isnan(self.stated_ratios)
        stated |= self._is_stated_by("pct_chg") & ~derived
        # A reference above the previous close shows bonus shares that the vendor's closes allow for and its
        # reference does not, unless a factor confirms a consolidation.
        max_reference = self.previous_close * (1 + halts.LIMIT_MARGIN)
        is_reference_raised = self.reference * self.split_ratios > max_reference
        if factor := self.references.get("adj_factor"):
            is_reference_raised &= ~(compute_log_distance(factor.prices, self.reference) < ROUNDING_TOLERANCE)
        resumed = halts.select_resumptions(
            self.rows, self.market, exceeds_limit & stated & ~is_reference_raised
        )
        self.limit_breaks = exceeds_limit & ~resumed

    def reject_unexplained_jumps(self) -> None:
        """Raise `InputError` for a price spike or a suspected split that no column or setting explains."""
        eligible = self.in_range & ~(self._is_confirmed() | self.declared | self.long_gaps)
        eligible &= find_jumps(self.rows, self.reference)
        if not eligible.any():
            return
        eligible &= compute_log_distance(self.reference, self.previous_close) < LARGE_MOVE
        at_limit = self._exceeds_limit(self.reference) | halts.find_limit_opens(self.rows, self.reference)
        eligible &= np.isnan(self.max_moves) | ~at_limit
        self._reject_price_spikes(eligible)
        self._reject_suspected_splits(eligible)

    def _reject_price_spikes(self, eligible: BoolArray) -> None:
        rows = self.rows
        if not (spikes := find_price_spikes(rows, self.reference, eligible)):
            return
        indices = [index for start, stop in spikes for index in range(start, stop)]
        start, stop = spikes[0]
        option = format_real_moves_option(rows, chain.from_iterable(spikes), self.settings.real_moves)
        raise InputError(
            f"the price on {format_list(rows.dates[indices])} looks like a data error: the close jumps from "
            f"{self.previous_close[start]:g} to {rows['close'][start]:g} and reverts to "
            f"{rows['close'][stop]:g} on {rows.dates[stop]}.\n"
            f"Correct or delete line {format_list(rows.line_numbers[indices])}, or declare real moves with "
            f"{option}."
        )

    def _reject_suspected_splits(self, eligible: BoolArray) -> None:
        rows = self.rows
        if self.market == "crypto" or is_index(rows.symbol):
            return
        denied = (self.stated_ratios == 1) | self._is_stated_by("adj_factor")
        if not (suspected := find_suspected_splits(rows, self.reference, self.market, eligible, denied)):
            return
        moves = format_list(self._format_moves(np.isin(np.arange(len(rows)), list(suspected))), 5)
        raise InputError(
            f"the move on {moves} has the size of a split, and no column confirms a split or a real move.\n"
            f"Declare a split with {format_splits_option(rows, suspected, self.settings.splits)} "
            "(new shares per old share; check the ratio), or a real move with "
            f"{format_real_moves_option(rows, suspected, self.settings.real_moves)}."
        )

    def build_rows(self) -> RawBars:
        unknown = self.long_gaps | self.limit_breaks
        stated_dividends = self.rows["cash_dividend"]
        is_dividend_unadjusted = self.reference * self.split_ratios < self.previous_close * (1 - 1e-9)
        # Where a column other than the split column adjusted a large move, the ratio is not known to be 1.
        reference_with_dividend = self.reference + np.nan_to_num(stated_dividends)
        has_large_adjustment = compute_log_distance(reference_with_dividend, self.previous_close) > LARGE_MOVE
        no_split = ~np.isnan(self.stated_ratios) & ~has_large_adjustment
        values = {
            "pre_close": np.where(unknown, np.nan, self.reference),
            "cash_dividend": np.where(
                stated_dividends >= 0, stated_dividends * is_dividend_unadjusted, np.nan
            ),
            "split_ratio": np.where(no_split | (self.split_ratios != 1), self.split_ratios, np.nan),
        }
        notes = [*self._describe_adjustments(), *self._describe_moves()]
        return replace(self.rows, values=self.rows.values | values).with_notes(*notes)

    def _override_reference(self, label: str, applies: BoolArray, prices: Floats) -> None:
        self.reference = np.where(applies, prices, self.reference)
        self.adjusted_by = {other_label: mask & ~applies for other_label, mask in self.adjusted_by.items()}
        self.adjusted_by[label] = applies

    def _reference_contains_split(self, ratios: Floats) -> BoolArray:
        """Return where dividing the previous close by `ratios` brings it nearer to the reference."""
        distance_with_split = compute_log_distance(self.reference, self.previous_close / ratios)
        return distance_with_split < compute_log_distance(self.reference, self.previous_close)

    def _exceeds_limit(self, reference: Floats) -> BoolArray:
        return np.abs(self.rows["close"] / reference - 1) > self.max_moves

    def _is_confirmed(self) -> BoolArray:
        """Return the mask of authoritative returns. Non-mainland vendors derive most from the closes."""
        return self._is_stated_by(*(_DAILY_ROLES if self.market == "cn" else ["total_return"]))

    def _is_stated_by(self, *roles: str) -> BoolArray:
        stated = np.zeros(len(self.rows), bool)
        for role in self.references.keys() & roles:
            stated |= ~np.isnan(self.references[role].prices)
        return stated

    def _describe_adjustments(self) -> Iterator[str]:
        dates = self.rows.dates
        for label, _, rejected in self.references.values():
            if (rejected := rejected & self.in_range).any():
                yield (
                    f"Ignored {label} on {format_count(rejected.sum(), 'row')} from {dates[rejected][0]}: "
                    "the quoted prices contradict it."
                )
        events = (
            compute_log_distance(self.reference, self.previous_close) > ROUNDING_TOLERANCE
        ) & self.in_range
        for label, adjusted in self.adjusted_by.items():
            if not (formatted_dates := format_list(dates[events & adjusted])):
                continue
            if label == _UNIT_LABEL:
                yield f"Adjusted for {label}, such as from pence to pounds, on {formatted_dates}."
            else:
                yield f"Adjusted for dividends, splits or missing rows on {formatted_dates}, from {label}."
        is_already_adjusted = (np.abs(self.stated_ratios - 1) > 0) & (self.split_ratios == 1)
        if formatted_dates := format_list(dates[is_already_adjusted & self.in_range]):
            yield f"The prices are already adjusted for the split on {formatted_dates}."
        if not self.adjusted_by:
            yield "Nothing shows dividends or splits, so the prices are taken as already adjusted."
        elif not events.any():
            yield f"No large dividend or split shows in {' or '.join(reversed(self.adjusted_by))}."

    def _describe_moves(self) -> Iterator[str]:
        dates = self.rows.dates
        hint = "--set splits or --set real_moves declares such a move."
        if indices := np.flatnonzero(self.long_gaps & self.in_range).tolist():
            gaps = format_list(f"{dates[index - 1]} to {dates[index]}" for index in indices)
            yield (
                f"No rows and no sign of a halt from {gaps}, so the return across the gap is unknown and "
                f"excluded from training and scoring. {hint}"
            )
        if moves := format_list(self._format_moves(self.limit_breaks), 5):
            yield (
                "These moves exceed the price limit, so they are treated as breaks in the price adjustment "
                f"and excluded from training and scoring: {moves}. {hint}"
            )
        large = (compute_log_distance(self.rows["close"], self.reference) > LARGE_MOVE) & ~self.long_gaps
        if moves := format_list(self._format_moves(large & ~self.limit_breaks & ~self.declared), 5):
            yield f"Kept as real, but check for a split or a bad price: {moves}."

    def _format_moves(self, selected: BoolArray) -> list[str]:
        selected = selected & self.in_range
        moves = self.rows["close"][selected] / self.reference[selected] - 1
        return [f"{date} ({move:+.0%})" for date, move in zip(self.rows.dates[selected], moves, strict=True)]
