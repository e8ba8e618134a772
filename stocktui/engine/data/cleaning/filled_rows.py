"""Detection of rows that were forward-filled, back-filled or interpolated on days without a session."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from stocktui.engine.arrays import BoolArray, DateArray, Floats, to_date_array
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.calendars import EXCHANGES, list_sessions
from stocktui.engine.data.market_detection import detect_market, find_market_by_symbol
from stocktui.engine.data.raw_bars import OHLC_ROLES, RawBars, find_runs, lag_values

type FillMethod = Literal["forward-filled", "back-filled", "interpolated", "filled from the nearest session"]

_NEAREST_SESSION: FillMethod = "filled from the nearest session"
# In order of preference, where several explain the same rows.
_METHODS: tuple[FillMethod, ...] = (
    "forward-filled",
    "back-filled",
    "interpolated",
    _NEAREST_SESSION,
)
_WEEKENDS = ("Sat Sun", "Fri Sat", "Sat")
# Below 1, because exchanges hold special sessions and calendars have errors.
_MIN_MATCH_FRACTION = 0.8
_MIN_LIKELIHOOD_RATIO = 1000
# No exchange has this many consecutive weekdays without a holiday.
_MAX_WEEKDAY_STREAK = 200
_MAX_HOLIDAY_FRACTION = 0.12
# Fewer repeated bars than this are coincidences or a vendor's errors, not a fill.
_MIN_FILLED_FRACTION = 0.005
# With a daily range of this many ticks, four prices do not match their neighbours by chance.
_MIN_RANGE_TICKS = 50
# New Year's Day and Christmas Day, as MMDD.
_COMMON_HOLIDAYS = (101, 1225)
FLOAT32_PRECISION = 2e-7


@dataclass(frozen=True)
class _FillEvidence:
    """Per-row evidence for one fill method."""

    method: FillMethod
    # The prices can be computed from the adjacent rows.
    possible: BoolArray
    # The volume shows no trading either.
    untraded: BoolArray
    # The whole bar matches, which does not happen by chance.
    certain: BoolArray
    # The first or last row, if the method needs its missing neighbour.
    untestable: BoolArray


class _Fill(NamedTuple):
    """The mask of the filled rows, and the evidence for the method that filled them."""

    evidence: _FillEvidence
    mask: BoolArray


def find_filled_weekends(rows: RawBars) -> BoolArray:
    fill = _match_weekends(rows.dates, _match_methods(rows))
    return fill.mask if fill else np.zeros(len(rows), bool)


def find_filled_rows(rows: RawBars, market: str) -> tuple[BoolArray, FillMethod]:
    """Return the filled rows and their method. `rows` has one row per date; `market` may be "auto"."""
    filled = np.zeros(len(rows), bool)
    if len(rows) < 3 or not _has_candidates(rows):
        return filled, "forward-filled"
    candidates = _match_methods(rows)
    weekends = _match_weekends(rows.dates, candidates)
    if weekends:
        candidates, filled = [weekends.evidence], weekends.mask
    elif np.is_busday(rows.dates, "Sat Sun").mean() > 0.25:
        _reject_smoothed_weekends(rows)
    holidays = _match_holidays(rows, candidates, market, filled)
    if holidays:
        evidence, filled = holidays.evidence, filled | holidays.mask
        return filled | evidence.certain | _find_filled_halts(evidence, filled), evidence.method
    # Without a calendar, the method with the most certain rows applies.
    best = max(candidates, key=lambda evidence: evidence.certain.sum())
    if weekends or best.certain.sum() >= max(2, _MIN_FILLED_FRACTION * len(rows)):
        filled = filled | best.certain
    return filled, best.method


def _find_filled_halts(evidence: _FillEvidence, closed: BoolArray) -> BoolArray:
    """Return the mask of the runs of matching rows on open days that are too long for chance."""
    index = np.flatnonzero(~closed)
    untraded, halted = evidence.untraded[index], np.zeros(len(closed), bool)
    runs = find_runs(untraded)
    # Each run counts once, so that a long halt does not raise the estimate.
    base_rate = len(runs) / max(1, int((~untraded).sum()))
    for start, stop in runs:
        if stop - start >= 3 and len(index) * base_rate ** (stop - start) < 1 / _MIN_LIKELIHOOD_RATIO:
            halted[index[start:stop]] = True
    return halted


def _has_candidates(rows: RawBars) -> bool:
    """Return False for the common case: weekdays only, nearly all with a distinct volume and bar."""
    volume = rows["volume"]
    repeated_bar = np.all([rows[role] == lag_values(rows[role]) for role in OHLC_ROLES], axis=0)
    suspect = ~(volume > 0) | (volume == lag_values(volume)) | (repeated_bar & (rows["high"] > rows["low"]))
    suspect |= match_interpolation(volume, rows.dates, np.ones(len(rows)))
    return bool(suspect.mean() >= _MIN_FILLED_FRACTION or not np.is_busday(rows.dates).all())


def _match_methods(rows: RawBars) -> list[_FillEvidence]:
    """Return the evidence for each of `_METHODS`."""
    close, volume = rows["close"], rows["volume"]
    tick = _estimate_rounding_error(close)
    prices = {role: _compare_neighbors(rows[role], rows.dates, tick) for role in OHLC_ROLES}
    volumes = _compare_neighbors(volume, rows.dates, np.ones(len(rows)))
    has_range = rows["high"] > rows["low"]
    wide_range = rows["high"] - rows["low"] >= _MIN_RANGE_TICKS * tick
    has_volume = volume > 0
    index = np.arange(len(rows))
    results = []
    for method in _METHODS:
        possible = prices["close"][method].copy()
        for role in ("open", "high", "low"):
            is_placeholder = ~(rows[role] > 0) | (rows[role] == close)
            possible &= prices[role][method] | prices[role]["forward-filled"] | is_placeholder
        untraded = ~has_volume | volumes[method] | volumes["forward-filled"] | volumes["interpolated"]
        whole_bar = has_range & np.all([prices[role][method] for role in OHLC_ROLES], axis=0)
        volume_confirms = np.where(has_volume, volumes[method], has_volume.mean() > 0.5)
        if method == "interpolated":
            volume_confirms &= ~volumes["forward-filled"]
        certain = whole_bar & untraded & (volume_confirms | wide_range) & (method != _NEAREST_SESSION)
        # A trend of constant steps matches on most rows, and is no evidence.
        if method == "interpolated" and certain.mean() >= 0.5:
            certain[:] = False
        untestable = ((index == 0) & (method != "back-filled")) | (
            (index == index[-1]) & (method != "forward-filled")
        )
        possible &= untraded | whole_bar
        results.append(
            _FillEvidence(
                method,
                possible=possible,
                untraded=possible & untraded,
                certain=certain,
                untestable=untestable,
            )
        )
    return results


def _compare_neighbors(values: Floats, dates: DateArray, tick: Floats) -> dict[FillMethod, BoolArray]:
    forward, backward = values == lag_values(values), values == lag_values(values[::-1])[::-1]
    masks = (forward, backward, match_interpolation(values, dates, tick), forward | backward)
    return dict(zip(_METHODS, masks, strict=True))


def match_interpolation(values: Floats, dates: DateArray, tick: Floats) -> BoolArray:
    """Return the mask of `values` within `tick` of a linear, time-weighted or geometric interpolation."""
    before, middle, after = values[:-2], values[1:-1], values[2:]
    days = dates.view(np.int64)
    weight = (days[1:-1] - days[:-2]) / np.maximum(days[2:] - days[:-2], 1)
    means = ((before + after) / 2, before + weight * (after - before), np.sqrt(np.abs(before * after)))
    result = np.zeros(len(values), bool)
    result[1:-1] = np.any([np.abs(middle - mean) <= 1.001 * tick[1:-1] for mean in means], axis=0)
    return result


def _estimate_rounding_error(close: Floats) -> Floats:
    """Return the finest decimal unit among the closes around each row, which bounds the rounding error."""
    precision = np.abs(close) * FLOAT32_PRECISION
    tick = precision
    for decimals in range(8, -1, -1):
        is_multiple = np.abs(close - close.round(decimals)) <= precision / 2
        tick = np.where(is_multiple, np.maximum(10.0**-decimals, precision), tick)
    return pd.Series(tick).rolling(5, min_periods=1, center=True).min().to_numpy()


def _compute_log_likelihood_ratio(evidence: _FillEvidence, closed: BoolArray, control: BoolArray) -> float:
    """Compare the hypothesis that the `closed` rows are filled with their matching as often as `control`."""
    observed = evidence.possible[closed & ~evidence.untestable]
    if not len(observed) or (match_rate := observed.mean()) < _MIN_MATCH_FRACTION:
        return 0.0
    base_rate = (evidence.possible[control].sum() + 0.5) / (control.sum() + 1)
    if match_rate <= base_rate:
        return 0.0
    return float(np.log(np.where(observed, match_rate / base_rate, (1 - match_rate) / (1 - base_rate))).sum())


def _match_weekends(dates: DateArray, candidates: list[_FillEvidence]) -> _Fill | None:
    """Return the fill of the first of `_WEEKENDS` that matches significantly more often than midweek."""
    if not np.is_busday(dates, "Sat").any():
        return None
    control = np.is_busday(dates, "Tue Wed")
    for weekend in _WEEKENDS:
        closed = np.is_busday(dates, weekend)
        significant = [
            evidence
            for evidence in candidates
            if _compute_log_likelihood_ratio(evidence, closed, control) > np.log(_MIN_LIKELIHOOD_RATIO)
        ]
        if significant:
            return _select_method(significant, closed)
    return None


def _select_method(candidates: list[_FillEvidence], closed: BoolArray) -> _Fill:
    """Return the fill of the preferred method among those that explain nearly the most `closed` rows."""
    counts = [((evidence.possible | evidence.untestable) & closed).sum() for evidence in candidates]
    best = next(
        evidence for evidence, count in zip(candidates, counts, strict=True) if count >= 0.95 * max(counts)
    )
    return _Fill(best, closed & (best.possible | best.untestable))


def _match_holidays(
    rows: RawBars, candidates: list[_FillEvidence], market: str, filled_weekends: BoolArray
) -> _Fill | None:
    """Return the filled holidays among the rows that are not `filled_weekends`, or None if there are none."""
    remaining = ~filled_weekends
    candidates = [evidence for evidence in candidates if (evidence.possible & remaining).any()]
    if not candidates:
        return None
    stated_market = find_market_by_symbol(rows.symbol) if market == "auto" else market
    if stated_market:
        markets = {stated_market}
    else:
        markets = {
            detect_market(rows.select_rows(traded))
            for evidence in candidates
            if (traded := remaining & ~evidence.possible).any()
        }
    if markets <= {"crypto"}:
        return None
    # Unchanged closes can imitate a market's holidays, so an inferred market needs strong evidence.
    threshold = np.log(_MIN_LIKELIHOOD_RATIO)
    known_markets = sorted(markets & EXCHANGES.keys())
    known_market_threshold = 0 if stated_market or filled_weekends.any() else threshold
    if fill := _match_calendars(rows.dates, candidates, known_markets, remaining, known_market_threshold):
        return fill
    if stated_market in EXCHANGES or not _has_every_weekday(rows.dates):
        return None
    return _match_calendars(
        rows.dates, candidates, list(EXCHANGES), remaining, threshold
    ) or _match_unknown_calendar(rows.dates, candidates, remaining, bool(filled_weekends.any()))


def _match_calendars(
    dates: DateArray,
    candidates: list[_FillEvidence],
    markets: list[str],
    remaining: BoolArray,
    threshold: float,
) -> _Fill | None:
    """Return the filled holidays of the market with the most evidence, if that exceeds `threshold`."""
    best, best_log_ratio = None, threshold
    weekday_count = int(np.busday_count(dates[0], dates[-1])) + 1
    for market in markets:
        is_open = np.isin(dates, to_date_array(list_sessions(market, pd.Timestamp(dates[0]), weekday_count)))
        closed = remaining & ~is_open
        evidence, filled = _select_method(candidates, closed)
        if (
            log_ratio := _compute_log_likelihood_ratio(evidence, closed & np.is_busday(dates), is_open)
        ) > best_log_ratio:
            best, best_log_ratio = _Fill(evidence, filled), log_ratio
    return best


def _has_every_weekday(dates: DateArray) -> bool:
    """Return whether `dates` have a longer run of consecutive weekdays than a real calendar allows."""
    weekdays = dates[np.is_busday(dates)]
    gaps = np.flatnonzero(np.busday_count(weekdays[:-1], weekdays[1:]) > 1)
    longest_streak = np.diff([-1, *gaps, len(weekdays) - 1]).max()
    return bool(longest_streak >= max(60, min(len(weekdays), _MAX_WEEKDAY_STREAK)))


def _match_unknown_calendar(
    dates: DateArray, candidates: list[_FillEvidence], remaining: BoolArray, has_filled_weekends: bool
) -> _Fill | None:
    """Without a calendar, every match counts as a holiday, unless there are too many for that."""
    index = pd.DatetimeIndex(dates)
    common_holidays = remaining & np.isin(index.month * 100 + index.day, _COMMON_HOLIDAYS)
    evidence, filled = _select_method(candidates, common_holidays)
    if not has_filled_weekends and (filled.sum() < 2 or filled.sum() < common_holidays.sum()):
        return None
    if evidence.untraded[remaining].mean() <= _MAX_HOLIDAY_FRACTION:
        return _Fill(evidence, evidence.untraded)
    if evidence.method == "forward-filled" or not has_filled_weekends:
        return None
    raise InputError(
        f"its weekends and holidays are {evidence.method}, which reveals later prices, and the holidays "
        "cannot be identified.\nExport trading days only, or name the exchange with --set market."
    )


def _reject_smoothed_weekends(rows: RawBars) -> None:
    """Raise `InputError` if Sunday's return is a function of the adjacent returns, as with a spline."""
    if len(rows) < 140:
        return
    windows = sliding_window_view(np.diff(np.log(np.abs(rows["close"]))), 5)

    def compute_residual_ratio(weekday: str) -> float:
        sample = windows[np.is_busday(rows.dates[3:-2], weekday)]
        target, neighbors = sample[:, 2], np.delete(sample, 2, axis=1)
        if len(sample) < 20 or not (scale := np.median(np.abs(target))):
            return np.nan
        residuals = target - neighbors @ np.linalg.lstsq(neighbors, target)[0]
        return float(np.median(np.abs(residuals)) / scale)

    # A regression on few weekends fits part of their noise, so short files need a lower ratio.
    threshold = 0.6 if len(rows) > 350 else 0.35
    if compute_residual_ratio("Sun") < threshold * min(compute_residual_ratio("Wed"), 1):
        raise InputError(
            f"its weekend rows, from {rows.dates[~np.is_busday(rows.dates)][0]} on, are interpolated from "
            "later prices.\nExport trading days only."
        )
