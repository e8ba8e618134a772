"""The baselines of a universe. All symbols share their coefficients, so new members need no fit."""

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.features.factors import LONG_RUN_VARIANCE
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.models.base import Model
from stocktui.engine.models.baselines import VARIANCE_EPSILON, Har, compute_class_frequencies
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.fold_split import subsample_rows
from stocktui.engine.models.forecast import CLASS_COUNT, build_forecast

_MAX_HAR_ROWS = 100_000
_MAX_GARCH_SYMBOLS = 100
# The GARCH recursion holds the whole history of this many symbols at once.
_SYMBOLS_PER_BATCH = 128
# The weight, in rows, of the universe's mean in the estimate for one symbol.
_PRIOR_ROWS = 250
# The initial values and the bounds of GARCH's beta and of its reaction, which is alpha / (1 - beta).
_GARCH_START = (0.92, 0.75)
_GARCH_BOUNDS = ((0.5, 0.99), (0.0, 0.99))
_GARCH_TOLERANCE = 2e-3


class Reversal(Model):
    """Short-term reversal: the score is minus the return of the last five bars."""

    def fit(self, fold: FoldData) -> None:
        pass

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        return build_forecast(rows, score=-fold.table.get_metadata_column("trailing_return", rows))


class PooledFrequency(Model):
    """Each symbol's class frequencies and root mean square return, shrunk toward those of the universe.

    Attributes:
        symbols: The symbols that have training rows.
        estimates: The class frequencies and the mean square of each of `symbols`, and last of the universe.
    """

    settings = ("class_thresholds",)

    def fit(self, fold: FoldData) -> None:
        panel, rows = fold.table.panel, fold.train
        symbol_indices, symbol_count = panel.symbol_indices[rows], len(panel.symbols)
        classes = fold.get_return_classes(rows)
        squares = fold.table.get_metadata_column("actual_return", rows) ** 2
        class_counts = np.bincount(
            symbol_indices * CLASS_COUNT + classes, minlength=symbol_count * CLASS_COUNT
        ).reshape(symbol_count, CLASS_COUNT)
        sums = np.column_stack([class_counts, np.bincount(symbol_indices, squares, symbol_count)])
        row_counts = class_counts.sum(axis=1)
        prior = np.append(compute_class_frequencies(classes), squares.mean() + VARIANCE_EPSILON)
        estimates = (sums + _PRIOR_ROWS * prior) / (row_counts[:, None] + _PRIOR_ROWS)
        self.symbols = np.array(panel.symbols)[row_counts > 0]
        self.estimates = np.vstack([estimates[row_counts > 0], prior])

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        panel = fold.table.panel
        # An unknown symbol gets the index -1, which selects the universe's estimates.
        estimate_indices = pd.Index(self.symbols).get_indexer(pd.Index(panel.symbols))
        estimates = self.estimates[estimate_indices[panel.symbol_indices[rows]]]
        return build_forecast(rows, estimates[:, :-1], sigma=np.sqrt(estimates[:, -1]))


class PooledHar(Har):
    """One HAR regression for all symbols. A symbol's level comes from its own long averages."""

    def fit(self, fold: FoldData) -> None:
        self.pooled_params = self.estimate_params(fold, subsample_rows(fold.train, _MAX_HAR_ROWS))


class PooledGarch(Model):
    """GARCH(1,1) with shared coefficients, which reverts to each symbol's mean square of the last year.

    Attributes:
        beta: The coefficient of the previous variance.
        reaction: The coefficient alpha of the squared return, as a fraction of 1 - `beta`.
    """

    def fit(self, fold: FoldData) -> None:
        """Maximize the Gaussian likelihood of the next bar's return, on a sample of the symbols."""
        from scipy.optimize import minimize

        table, symbol_indices = fold.table, fold.table.panel.symbol_indices[fold.train]
        sampled_symbols = subsample_rows(np.flatnonzero(np.bincount(symbol_indices)), _MAX_GARCH_SYMBOLS)
        next_rows = fold.train[np.isin(symbol_indices, sampled_symbols)]
        variance_filter = _VarianceFilter(table, table.get_previous_rows(next_rows))
        squares = table.get_metadata_column("log_return", next_rows).astype(float) ** 2

        def compute_loss(params: Floats) -> float:
            fold.stages.raise_if_cancelled()
            variances = variance_filter.predict_variances(*params)
            return float(np.mean(np.log(variances) + squares / variances))

        result = minimize(
            compute_loss, _GARCH_START, method="Nelder-Mead", bounds=_GARCH_BOUNDS, tol=_GARCH_TOLERANCE
        )
        self.beta, self.reaction = result.x.tolist()

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        symbol_batches = fold.table.panel.symbol_indices[rows] // _SYMBOLS_PER_BATCH
        sigmas = np.empty(len(rows))
        for positions in pd.Series(symbol_batches).groupby(symbol_batches).indices.values():
            sigmas[positions] = self._predict_sigmas(fold, rows[positions])
        return build_forecast(rows, sigma=sigmas)

    def _predict_sigmas(self, fold: FoldData, rows: Rows) -> Floats:
        variance_filter = _VarianceFilter(fold.table, rows)
        targets, horizon = variance_filter.targets, fold.config.horizon
        excess = variance_filter.predict_variances(self.beta, self.reaction) - targets
        persistence = self.beta + self.reaction * (1 - self.beta)
        total_variance = horizon * targets + excess * np.sum(persistence ** np.arange(horizon))
        return np.sqrt(total_variance)


class _VarianceFilter:
    """The GARCH recursion for `rows`, whose long-run variances are `targets`."""

    def __init__(self, table: FeatureTable, rows: Rows) -> None:
        self.targets = _get_long_run_variances(table, rows)
        first_rows, series_indices = np.unique(table.get_first_rows(rows), return_inverse=True)
        offsets = rows - first_rows[series_indices]
        self._cells = offsets, series_indices
        # A time x series matrix. Its padding follows the requested rows, so it does not affect them.
        series_rows = table.panel.shift_rows(first_rows, np.arange(offsets.max() + 1)[:, None])
        squares = table.get_metadata_column("log_return", series_rows).astype(float) ** 2
        # The first row is the initial variance.
        self._squares = pd.DataFrame(np.vstack([_get_long_run_variances(table, first_rows), squares]))

    def predict_variances(self, beta: float, reaction: float) -> Floats:
        """Return the variance of the bar that follows each row."""
        averages = self._squares.ewm(alpha=1 - beta, adjust=False).mean().to_numpy()[1:]
        return reaction * averages[self._cells] + (1 - reaction) * self.targets


def _get_long_run_variances(table: FeatureTable, rows: Rows) -> Floats:
    return np.exp(table.get_features(rows, [LONG_RUN_VARIANCE])[:, 0].astype(float))
