"""Partial rank correlations between a user's columns and later outcomes, and their thresholds.

A score is a statistic divided by its threshold, so a score of 1 or more indicates a leak.
`benchmarks/leakage.py` measures the scores of legitimate and of leaking columns.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats32, Rows
from stocktui.engine.features.leakage.targets import (
    RETURN,
    TARGETS,
    WINDOW_LENGTHS,
    RegressionData,
    compute_basis,
    standardize_ranks,
)

MIN_Z_SCORE = 6.5
MIN_SEGMENT_Z_SCORE = 7.5
# Volatility stays autocorrelated beyond the overlap of its windows, which widens the null distribution.
MIN_VOLATILITY_WINDOW_Z_SCORE = 8.0
# Volatility and volume trend within a turbulent segment, and so match a trending column by chance.
SEGMENT_VOLATILITY_FACTOR = 1.3
MIN_ROW_COUNT = 30
# With fewer non-overlapping windows than this, the normal approximation of a window statistic fails.
MIN_WINDOW_COUNT = 30
# Announcement days and turbulent periods are legitimately more predictable than a whole history.
SUBSET_EFFECT_MARGIN = 0.3
MIN_POOLED_RETURN_EFFECT = 0.1
# A persistent regressor's correlation with later returns is biased by about this over sqrt(row count)
# (Stambaugh bias). Averaging over symbols does not reduce it.
PERSISTENCE_BIAS = 2.5
BLOCK_ROW_COUNT = 40
SEGMENT_BLOCK_COUNTS = (1, 2, 4, 8, 16)
_CHUNK_COLUMN_COUNT = 256

_MIN_EFFECTS = np.array([target.outcome.min_effect for target in TARGETS], np.float32)
_LENGTHS = np.array([target.length for target in TARGETS])
_IS_RETURN = np.array([target.outcome == RETURN for target in TARGETS])
_MIN_Z_SCORES = np.where(_IS_RETURN | (_LENGTHS == 1), MIN_Z_SCORE, MIN_VOLATILITY_WINDOW_Z_SCORE)
_LENGTH_INDICES = np.array([(1, *WINDOW_LENGTHS).index(target.length) for target in TARGETS])
_SEGMENT_TARGETS = np.flatnonzero([target.length == 1 and target.lead <= 22 for target in TARGETS])


@dataclass(frozen=True)
class Correlations:
    """Statistics of the input columns `indices`, which all have values on the same `rows`.

    `residuals` (bar by column) are the residuals of a regression on the controls, scaled to variance 1 on
    `rows` and 0 elsewhere. `coefficients` (column by target) are partial correlations. `inflation` (column by
    target) is the factor by which overlapping windows multiply a coefficient's variance (Hodrick's
    estimator).
    """

    indices: Rows
    rows: Rows
    degrees_of_freedom: int
    residuals: Floats32
    coefficients: Floats32
    inflation: Floats32

    @property
    def is_sparse(self) -> bool:
        return bool(np.median(np.diff(self.rows)) > 1)

    @property
    def effects(self) -> Floats32:
        """Fisher-transformed coefficients, scaled to have the standard error of independent rows."""
        return (_fisher_transform(self.coefficients) / np.sqrt(self.inflation)).astype(np.float32)


def compute_correlations(values: np.ndarray, regression_data: RegressionData) -> Iterator[Correlations]:
    """Yield the statistics of the columns of `values`, in groups that have the same missing rows.

    Columns with fewer than `MIN_ROW_COUNT` values are skipped.
    """
    is_known = np.isfinite(values)
    groups = defaultdict(list)
    for index, mask in enumerate(is_known.T):
        groups[mask.tobytes()].append(index)
    for group in groups.values():
        rows = np.flatnonzero(is_known[:, group[0]])
        if len(rows) < MIN_ROW_COUNT:
            continue
        basis, targets = compute_basis(regression_data.controls[rows]), regression_data.targets[rows]
        residual_squares = np.einsum("ij,ij->j", targets, targets) - ((basis.T @ targets) ** 2).sum(axis=0)
        degrees_of_freedom = len(rows) - basis.shape[1] - 2
        # The lower bound keeps a target with few known values from matching by coincidence.
        lower_bounds = np.where(_LENGTHS == 1, 0.8, 0.1).astype(np.float32) * degrees_of_freedom
        target_norms = np.sqrt(np.maximum(residual_squares, lower_bounds))
        target_norms[rows[-1] + 1 - rows[0] < MIN_WINDOW_COUNT * _LENGTHS] = np.inf
        for start in range(0, len(group), _CHUNK_COLUMN_COUNT):
            indices = np.array(group[start : start + _CHUNK_COLUMN_COUNT])
            ranks = standardize_ranks(values[np.ix_(rows, indices)])
            ranks -= basis @ (basis.T @ ranks)
            stds = ranks.std(axis=0)
            ranks /= np.where(stds > 0.01, stds, np.inf)
            residuals = np.zeros((len(values), len(indices)), np.float32)
            residuals[rows] = ranks
            yield Correlations(
                indices,
                rows,
                degrees_of_freedom,
                residuals,
                ranks.T @ targets / (target_norms * np.float32(np.sqrt(len(rows)))),
                _compute_inflation(residuals, len(rows))[:, _LENGTH_INDICES],
            )


def _compute_inflation(residuals: Floats32, row_count: int) -> Floats32:
    """Return the variance inflation factors, by column of `residuals` and by window length (1 first)."""
    max_length = max(WINDOW_LENGTHS)
    totals = np.pad(residuals, ((max_length, max_length), (0, 0))).cumsum(axis=0)
    ratios = [
        ((totals[length:] - totals[:-length]) ** 2).sum(axis=0) / (length * row_count)
        for length in (1, *WINDOW_LENGTHS)
    ]
    return np.maximum(np.column_stack(ratios), 1)


def _fisher_transform(coefficients: Floats32) -> Floats32:
    return np.arctanh(coefficients.clip(-0.9999, 0.9999))


def score_history(correlations: Correlations) -> Floats32:
    """Return the scores (column by target) over all rows of one symbol."""
    thresholds = np.maximum(
        _MIN_EFFECTS + SUBSET_EFFECT_MARGIN * correlations.is_sparse,
        _MIN_Z_SCORES / np.sqrt(correlations.degrees_of_freedom),
    )
    scores: Floats32 = np.abs(correlations.effects) / thresholds
    return scores


@dataclass(frozen=True)
class SegmentScores:
    """For each column, its highest score on any segment, with that segment's target and row range."""

    scores: Floats32
    target_indices: Rows
    coefficients: Floats32
    row_ranges: Rows


def score_segments(correlations: Correlations, regression_data: RegressionData) -> Iterator[SegmentScores]:
    """Yield the scores on sliding segments of each length, to detect a leak in only part of a file."""
    row_count = len(correlations.rows)
    block_count = row_count // BLOCK_ROW_COUNT
    if correlations.is_sparse or block_count < 2:
        return
    block_rows = correlations.rows[row_count % BLOCK_ROW_COUNT :].reshape(block_count, BLOCK_ROW_COUNT)
    columns, targets = (
        blocks - blocks.mean(axis=1, keepdims=True)
        for blocks in (
            correlations.residuals[block_rows],
            regression_data.targets[:, _SEGMENT_TARGETS][block_rows],
        )
    )
    totals = [
        np.concatenate([np.zeros_like(sums[:1]), sums.cumsum(axis=0)])
        for sums in (columns.mT @ targets, (columns**2).sum(axis=1), (targets**2).sum(axis=1))
    ]
    column_indices = np.arange(len(correlations.indices))
    for segment_block_count in (
        segment_block_count
        for segment_block_count in SEGMENT_BLOCK_COUNTS
        if segment_block_count < block_count
    ):
        products, column_squares, target_squares = (
            total[segment_block_count:] - total[:-segment_block_count] for total in totals
        )
        size = segment_block_count * (BLOCK_ROW_COUNT - 1)
        thresholds = np.where(_IS_RETURN[_SEGMENT_TARGETS], 1, SEGMENT_VOLATILITY_FACTOR) * np.maximum(
            _MIN_EFFECTS[_SEGMENT_TARGETS] + SUBSET_EFFECT_MARGIN, MIN_SEGMENT_Z_SCORE / np.sqrt(size - 2)
        )
        # The lower bounds keep nearly constant segments from matching by coincidence.
        products /= np.sqrt(np.maximum(column_squares, 0.01 * size))[:, :, None]
        products /= np.sqrt(np.maximum(target_squares, 0.5 * size))[:, None, :]
        magnitudes = np.abs(products)
        scores = _fisher_transform(magnitudes.max(axis=0)) / thresholds
        best_targets = scores.argmax(axis=1)
        starts = magnitudes[:, column_indices, best_targets].argmax(axis=0)
        yield SegmentScores(
            scores[column_indices, best_targets],
            _SEGMENT_TARGETS[best_targets],
            products[starts, column_indices, best_targets],
            np.column_stack([block_rows[starts, 0], block_rows[starts + segment_block_count - 1, -1]]),
        )


class PooledCorrelations:
    """Accumulates one column's statistics over symbols, to detect a leak too weak for any single symbol."""

    def __init__(self, is_sparse: bool) -> None:
        self.symbol_count = self.row_count = self.degrees_of_freedom = 0
        self._is_sparse = is_sparse
        # Weighted by degrees of freedom: coefficients, effects and the allowance for their bias.
        self._totals = np.zeros((3, len(TARGETS)), np.float32)
        self._first_day = 0
        self._daily_sums = np.zeros(0, np.float32)

    def add_symbol(self, correlations: Correlations, position: int, dates: pd.DatetimeIndex) -> None:
        """Add the column at `position` in `correlations.indices`. `dates` is the symbol's date index."""
        weight = correlations.degrees_of_freedom
        coefficients, inflation = correlations.coefficients[position], correlations.inflation[position]
        persistence = (inflation.max() - 1) / (max(WINDOW_LENGTHS) - 1)
        self._totals[0] += weight * coefficients
        self._totals[1] += weight * _fisher_transform(coefficients) / np.sqrt(inflation)
        self._totals[2] += PERSISTENCE_BIAS * np.sqrt(weight * min(3 * persistence, 1))
        day_numbers = dates.to_numpy().astype("datetime64[D]").astype(int)
        if not self.symbol_count:
            self._first_day = day_numbers[0]
        left_padding = max(self._first_day - day_numbers[0], 0)
        right_padding = max(day_numbers[-1] + 1 - self._first_day - len(self._daily_sums), 0)
        if left_padding or right_padding:
            self._daily_sums = np.pad(self._daily_sums, (left_padding, right_padding))
            self._first_day -= left_padding
        self._daily_sums[day_numbers - self._first_day] += correlations.residuals[:, position]
        self.symbol_count += 1
        self.row_count += len(correlations.rows)
        self.degrees_of_freedom += weight

    @property
    def coefficients(self) -> Floats32:
        coefficients: Floats32 = self._totals[0] / self.degrees_of_freedom
        return coefficients

    def compute_scores(self) -> Floats32:
        """Return a score for each target. Values that symbols share on a date count as one observation."""
        design_effect = max(float((self._daily_sums**2).sum()) / self.row_count, 1)
        thresholds = np.maximum(
            np.where(_IS_RETURN, MIN_POOLED_RETURN_EFFECT, _MIN_EFFECTS)
            + SUBSET_EFFECT_MARGIN * self._is_sparse,
            _MIN_Z_SCORES * np.sqrt(design_effect / self.degrees_of_freedom),
        )
        _, effects, bias = self._totals / self.degrees_of_freedom
        scores: Floats32 = np.abs(effects) / (thresholds + bias)
        return scores
