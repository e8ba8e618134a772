"""Statistics across the members of each date, on arrays with one value per row of a panel. NaN is skipped."""

import zlib
from functools import cached_property

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.data.panel import Panel
from stocktui.engine.data.ranks import CrossSectionLayout, compute_percentile_ranks
from stocktui.engine.expressions.peers import PeerGroups

# A deviation below this fraction of the values' size is rounding noise.
_NOISE_FRACTION = 1e-12


class CrossSections:
    """The cross-sectional operators on the rows of `panel`."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._dates = panel.date_indices
        self._last_peer_groups: dict[tuple[int, int], PeerGroups] = {}

    @cached_property
    def _layout(self) -> CrossSectionLayout:
        return CrossSectionLayout(self._dates, len(self._panel.dates))

    def compute_rank(self, values: Floats) -> Floats:
        return self._layout.to_rows(compute_percentile_ranks(self._layout.to_matrix(values)))

    def clip_tails(self, values: Floats, fraction: float) -> Floats:
        """Clip each date's `values` to their quantiles at `fraction` and `1 - fraction`."""
        ordered = np.sort(self._layout.to_matrix(values))
        last_indices = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1, keepdims=True) - 1, 0)
        indices = last_indices * [fraction, 1 - fraction]
        lower, upper = (
            np.take_along_axis(ordered, rounded.astype(np.intp), axis=1)
            for rounded in (np.floor(indices), np.ceil(indices))
        )
        bounds = (upper - lower) * (indices % 1) + lower
        return values.clip(*bounds[self._dates].T)

    def compute_mean(self, values: Floats) -> Floats:
        return _compute_group_means(values, self._dates)

    def compute_peer_mean(self, values: Floats, similarity_values: Floats, window: int) -> Floats:
        """Return the mean of `values` over each row's peers. Consecutive calls share equal peer groups."""
        key = (zlib.crc32(similarity_values.data), window)
        groups = self._last_peer_groups.get(key) or PeerGroups(self._panel, similarity_values, window)
        self._last_peer_groups = {key: groups}
        return groups.compute_mean(values)

    def compute_z_score(self, values: Floats) -> Floats:
        deviations = _subtract_group_means(values, self._dates)
        counts = np.bincount(self._dates, ~np.isnan(values))[self._dates]
        return deviations / np.sqrt(self.compute_mean(deviations**2) * counts / (counts - 1))

    def neutralize_exposures(self, values: Floats, *exposures: Floats) -> Floats:
        """Return the residual of a least-squares fit on `exposures` and a constant, by Gram-Schmidt."""
        is_missing = np.isnan([values, *exposures]).any(axis=0)
        pending = [
            _subtract_group_means(np.where(is_missing, np.nan, series), self._dates)
            for series in (values, *exposures)
        ]
        while len(pending) > 1:
            exposure = pending.pop()
            pending = [self._remove_projection(series, exposure) for series in pending]
        return pending[0]

    def _remove_projection(self, values: Floats, exposure: Floats) -> Floats:
        slopes = np.nan_to_num(self.compute_mean(values * exposure) / self.compute_mean(exposure**2))
        residuals = values - slopes * exposure
        is_noise = self.compute_mean(np.abs(residuals)) <= _NOISE_FRACTION * self.compute_mean(np.abs(values))
        return np.where(is_noise, 0 * np.abs(residuals), residuals)

    def neutralize_groups(self, values: Floats, groups: Floats) -> Floats:
        group_indices, labels = pd.factorize(groups, use_na_sentinel=False)
        cells, _ = pd.factorize(self._dates * len(labels) + group_indices)
        return _subtract_group_means(np.where(np.isnan(groups), np.nan, values), cells)


def _compute_group_means(values: Floats, groups: Rows) -> Floats:
    is_known = ~np.isnan(values)
    return (np.bincount(groups, np.where(is_known, values, 0)) / np.bincount(groups, is_known))[groups]


def _subtract_group_means(values: Floats, groups: Rows) -> Floats:
    deviations = values - _compute_group_means(values, groups)
    deviations[np.abs(deviations) <= _NOISE_FRACTION * np.abs(values)] = 0
    return deviations
