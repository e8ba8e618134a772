"""Screening a user's extra columns for look-ahead."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import Bars
from stocktui.engine.features.leakage.periods import (
    MIN_PERIOD_COUNT,
    compute_period_changes,
    has_regular_periods,
    match_period_statistic,
)
from stocktui.engine.features.leakage.statistics import (
    Correlations,
    PooledCorrelations,
    compute_correlations,
    score_history,
    score_segments,
)
from stocktui.engine.features.leakage.targets import TARGETS, RegressionData, build_regression_data

MAX_EXTRA_COLUMNS = 2_000
_MAX_LISTED_COLUMNS = 5
# A column is stepwise if it changes on fewer than this fraction of its rows.
_MAX_STEPWISE_UPDATE_FRACTION = 0.4
_TRANSFORMS = ("value", "change", "ratio to the close", "value on the days when it changes")


@dataclass(frozen=True)
class Match:
    """The correlation between the `transform` of `column` and a later `target`.

    `score` is the test statistic divided by its threshold. `scope` describes the rows, if not all were used.
    """

    column: str
    transform: str
    target: str
    correlation: float
    score: float
    scope: str = ""

    @property
    def is_leak(self) -> bool:
        return bool(self.score >= 1)

    def format_description(self) -> str:
        return (
            f"column {self.column!r} holds information on {self.target} (its {self.transform} "
            f"has a rank correlation of {self.correlation:+.2f}{self.scope})"
        )


def get_used_columns(bars: Bars, features: Sequence[str]) -> list[str]:
    """Return the extra columns of `bars` that a run with the setting `features` reads."""
    return filter_used_columns(bars.extra_columns.columns, features)


def filter_used_columns(names: Iterable[str], features: Sequence[str]) -> list[str]:
    """Return those of the extra column `names` that a run with the setting `features` reads."""
    return [name for name in names if not features or name in features or f"own_{name}" in features]


class LeakScreen:
    """Screens symbols one at a time, and then the columns that they share."""

    def __init__(self, features: Sequence[str] = ()) -> None:
        self._features = features
        self._pooled: dict[tuple[str, str, bool], PooledCorrelations] = {}
        self._symbol_counts: Counter[str] = Counter()
        self._leaks: dict[str, list[Match]] = defaultdict(list)

    def screen_symbol(self, bars: Bars) -> list[Match]:
        """Return each used column's strongest match. If none leaks, add the symbol to the pool."""
        names = get_used_columns(bars, self._features)
        if not names:
            return []
        if len(bars.extra_columns.columns) > MAX_EXTRA_COLUMNS:
            raise InputError(
                f"{bars.symbol} has {len(bars.extra_columns.columns):,} extra columns; the limit is "
                f"{MAX_EXTRA_COLUMNS:,}. Remove some from the file."
            )
        regression_data, dates = build_regression_data(bars), pd.DatetimeIndex(bars.frame.index)
        labels = [(name, transform) for transform in _TRANSFORMS for name in names]
        transformed = _transform_columns(bars.frame[names], bars.frame["close"])
        groups = list(compute_correlations(transformed, regression_data))
        matches = _select_strongest(
            [
                *(
                    match
                    for group in groups
                    for match in _find_matches(group, labels, regression_data, dates)
                ),
                *_find_period_matches(bars, names, transformed[:, -len(names) :]),
            ]
        )
        self._symbol_counts.update(names)
        leaks = [match for match in matches if match.is_leak]
        for leak in leaks:
            self._leaks[leak.column].append(leak)
        if not leaks:
            for group in groups:
                self._add_to_pool(group, labels, dates)
        return matches

    def _add_to_pool(
        self, group: Correlations, labels: list[tuple[str, str]], dates: pd.DatetimeIndex
    ) -> None:
        is_sparse = group.is_sparse
        for position, index in enumerate(group.indices):
            name, transform = labels[index]
            if (key := (name, transform, is_sparse)) not in self._pooled:
                self._pooled[key] = PooledCorrelations(is_sparse)
            self._pooled[key].add_symbol(group, position, dates)

    def screen_pool(self) -> list[Match]:
        """Return each shared column's strongest match over the symbols that `screen_symbol` accepted.

        A column that leaks in most of its symbols is reported too, because the other symbols are then
        suspect.
        """
        matches = [
            replace(leaks[0], scope=f" in one of the {len(leaks):,} symbols in which it leaks")
            for name, leaks in self._leaks.items()
            if len(leaks) < self._symbol_counts[name] < 2 * len(leaks)
        ]
        for (name, transform, _), pooled in self._pooled.items():
            if pooled.symbol_count > 1:
                scores = pooled.compute_scores()
                best_index, scope = scores.argmax(), f" over {pooled.symbol_count:,} symbols"
                matches.append(
                    Match(
                        name,
                        transform,
                        TARGETS[best_index].format_description(),
                        pooled.coefficients[best_index],
                        scores[best_index],
                        scope,
                    )
                )
        return _select_strongest(matches)


def raise_on_leaks(subject: str, matches: Sequence[Match]) -> None:
    """Raise `InputError` if any of `matches` is a leak. `subject` names the symbol or the watchlist."""
    if leaks := [match for match in matches if match.is_leak]:
        causes = "; ".join(leak.format_description() for leak in leaks[:_MAX_LISTED_COLUMNS])
        if len(leaks) > _MAX_LISTED_COLUMNS:
            causes += f"; {len(leaks) - _MAX_LISTED_COLUMNS:,} more columns match later outcomes"
        ignored = ",".join(f"ignore:{leak.column}" for leak in leaks)
        raise InputError(
            f"{subject}: {causes}. That indicates look-ahead, which would invalidate every score. Date each "
            f'value on the day when it became known, or exclude it with --set "columns={ignored}".'
        )


def _transform_columns(columns: pd.DataFrame, close: pd.Series) -> np.ndarray:
    """Apply each of `_TRANSFORMS` to all `columns`, with NaN where a transform does not apply."""
    values, previous = columns.to_numpy(float), columns.ffill().shift().to_numpy(float)
    is_known = np.isfinite(values)
    with np.errstate(all="ignore"):
        changes = np.where((values <= 0).any(axis=0), values - previous, values / previous - 1)
        ratios = values / close.to_numpy()[:, None]
    # The first value has no change; 0 gives all three transforms the same missing rows.
    changes[is_known & np.isnan(previous)] = 0
    is_update = is_known & (changes != 0)
    is_stepwise = is_update.sum(axis=0) < _MAX_STEPWISE_UPDATE_FRACTION * is_known.sum(axis=0)
    # A flag for a scheduled event is stepwise too, and legitimately predicts volatility on its few days.
    is_stepwise[is_stepwise] = columns.loc[:, is_stepwise].nunique() >= MIN_PERIOD_COUNT
    return np.hstack([values, changes, ratios, np.where(is_update & is_stepwise, values, np.nan)])


def _find_matches(
    correlations: Correlations,
    labels: list[tuple[str, str]],
    regression_data: RegressionData,
    dates: pd.DatetimeIndex,
) -> Iterator[Match]:
    """Yield each transformed column's best match on all rows and, if that is no leak, on a segment."""
    history_scores = score_history(correlations)
    segments = list(score_segments(correlations, regression_data))
    for position, index in enumerate(correlations.indices):
        best_index = history_scores[position].argmax()
        coefficient, score = (
            correlations.coefficients[position, best_index],
            history_scores[position, best_index],
        )
        name, transform = labels[index]
        yield Match(name, transform, TARGETS[best_index].format_description(), coefficient, score)
        if score < 1 and segments:
            segment = max(segments, key=lambda segment: segment.scores[position])
            first_row, last_row = segment.row_ranges[position]
            yield Match(
                name,
                transform,
                TARGETS[segment.target_indices[position]].format_description(),
                segment.coefficients[position],
                segment.scores[position],
                f" from {dates[first_row]:%Y-%m-%d} to {dates[last_row]:%Y-%m-%d}",
            )


def _find_period_matches(bars: Bars, names: list[str], updates: np.ndarray) -> Iterator[Match]:
    """Yield matches with whole-period statistics, such as a monthly mean repeated on every day.

    `updates` has a column for each of `names`, with NaN except where a stepwise column changes.
    """
    changes_by_mask = {}
    for name, values in zip(names, updates.T, strict=True):
        is_start = np.isfinite(values)
        if has_regular_periods(is_start):
            if (key := is_start.tobytes()) not in changes_by_mask:
                changes_by_mask[key] = compute_period_changes(bars, is_start)
            statistic, coefficient, score = match_period_statistic(values[is_start], changes_by_mask[key])
            yield Match(
                name, "change", f"the {statistic} of the whole period that it covers", coefficient, score
            )


def _select_strongest(matches: list[Match]) -> list[Match]:
    """Return the match with the highest score for each column."""
    ascending = sorted(matches, key=lambda match: match.score)
    strongest = {match.column: match for match in ascending}
    return list(reversed(strongest.values()))
