"""The baselines that models are compared with. `universe.baselines` has those of a pooled run."""

from abc import abstractmethod
from itertools import accumulate

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.features.candidates import HAR_INPUTS
from stocktui.engine.models.base import Model
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.forecast import CLASS_COUNT, build_forecast
from stocktui.engine.models.targets import ClassLabels

# Keeps the variance of a constant price positive.
VARIANCE_EPSILON = 1e-12
# Added to each class count, so that a class that training never saw keeps a positive probability.
_PSEUDO_COUNT = 0.5

# The priors decide the estimates on a short history, and their weight fades as the row count grows.
# HAR's prior coefficients of log variance, in the order and the unscaled units of `HAR_INPUTS`.
_HAR_PRIOR = np.array([0.15, 0.2, 0.2, 0.15, 0.15, 0.05])
# The L2 penalty on the distance of the variance coefficients from `_HAR_PRIOR`.
_HAR_PENALTY = 150
# The prior standard deviation of a class logit's coefficient on a single input.
_LOGIT_PRIOR_STD = 0.1
# GARCH's prior omega (as a fraction of the mean squared return), alpha and beta, and its weight in rows.
_GARCH_PRIOR = np.array([0.02, 0.06, 0.92])
_GARCH_PRIOR_ROWS = 500


class RandomWalk(Model):
    """Forecasts a return of 0."""

    def fit(self, fold: FoldData) -> None:
        pass

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        return build_forecast(rows, mean=0.0)


class SeriesBaseline[Params](Model):
    """A baseline whose whole fitted state is `pooled_params`, which all rows of the fold share."""

    @abstractmethod
    def estimate_params(self, fold: FoldData, rows: Rows) -> Params: ...

    def fit(self, fold: FoldData) -> None:
        self.pooled_params = self.estimate_params(fold, fold.train)


def compute_class_frequencies(classes: ClassLabels) -> Floats:
    """Return the smoothed relative frequency of each return class."""
    counts = np.bincount(classes, minlength=CLASS_COUNT) + _PSEUDO_COUNT
    return counts / counts.sum()


def _compute_mean_square(returns: Floats) -> float:
    return float(np.mean(returns**2)) + VARIANCE_EPSILON


class UnconditionalDistribution(SeriesBaseline[tuple[Floats, float]]):
    """Forecasts the class frequencies and the root mean square return of the training rows."""

    settings = ("class_thresholds",)

    def estimate_params(self, fold: FoldData, rows: Rows) -> tuple[Floats, float]:
        sigma = _compute_mean_square(fold.table.get_metadata_column("actual_return", rows)) ** 0.5
        return compute_class_frequencies(fold.get_return_classes(rows)), sigma

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        class_frequencies, sigma = self.pooled_params
        return build_forecast(rows, class_frequencies, sigma=sigma)


class Har(SeriesBaseline[Floats]):
    """A gamma regression for the squared return and a logit for the class, both shrunk toward a prior."""

    settings = ("class_thresholds",)

    def estimate_params(self, fold: FoldData, rows: Rows) -> Floats:
        """Return a coefficient row for the log variance and for each class logit, intercept last."""
        scaled = fold.inputs(rows, HAR_INPUTS).astype(float)
        # The fit uses unscaled units. A slow average barely varies in a short history, so in standardised
        # units it would get a large coefficient and extrapolate without bound.
        unscaled = pd.DataFrame(fold.table.get_features(rows, HAR_INPUTS))
        unscaled_std = unscaled.std(ddof=0).fillna(0).to_numpy()
        scaled_std = scaled.std(axis=0)
        units = np.divide(unscaled_std, scaled_std, out=np.zeros(len(HAR_INPUTS)), where=scaled_std > 1e-6)
        inputs, row_weight = scaled * units, fold.get_effective_sample_fraction(rows)
        coefficients = np.vstack(
            [
                _fit_log_variance(inputs, fold.table.get_metadata_column("actual_return", rows), row_weight),
                _fit_class_logits(inputs, fold.get_return_classes(rows), row_weight),
            ]
        )
        return coefficients * np.append(units, 1)

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        outputs = fold.inputs(rows, HAR_INPUTS) @ self.pooled_params[:, :-1].T + self.pooled_params[:, -1]
        log_variance, class_logits = outputs[:, 0], outputs[:, 1:]
        odds = np.exp(class_logits - class_logits.max(axis=1, keepdims=True))
        return build_forecast(rows, odds / odds.sum(axis=1, keepdims=True), sigma=np.exp(log_variance / 2))


def _fit_log_variance(inputs: Floats, returns: Floats, row_weight: float) -> Floats:
    """Return the coefficients and the intercept of log variance, shrunk toward `_HAR_PRIOR`."""
    from sklearn.linear_model import GammaRegressor

    mean_square = _compute_mean_square(returns)
    # A gamma regression needs positive targets.
    ratios = (returns**2 / mean_square + 1e-6) / np.exp(inputs @ _HAR_PRIOR)
    model = GammaRegressor(alpha=_HAR_PENALTY / (row_weight * len(returns)), solver="newton-cholesky")
    model.fit(inputs, ratios)
    return np.append(_HAR_PRIOR + model.coef_, model.intercept_ + np.log(mean_square))


def _fit_class_logits(inputs: Floats, classes: ClassLabels, row_weight: float) -> Floats:
    """Return each class's coefficients and intercept. Only the prior log variance is lightly penalised."""
    from sklearn.linear_model import LogisticRegression

    basis = np.column_stack([_HAR_PRIOR, _LOGIT_PRIOR_STD * np.eye(len(_HAR_PRIOR))])
    design = inputs @ basis
    # A pseudo-observation of each class at the mean inputs keeps every class in the model.
    model = LogisticRegression(alpha=1 / row_weight, solver="newton-cholesky").fit(
        np.vstack([design, np.tile(design.mean(axis=0), (CLASS_COUNT, 1))]),
        np.append(classes, range(CLASS_COUNT)),
        sample_weight=np.append(np.ones(len(classes)), [_PSEUDO_COUNT] * CLASS_COUNT),
    )
    return np.column_stack([model.coef_ @ basis.T, model.intercept_])


class Garch(SeriesBaseline[Floats]):
    """GARCH(1,1), shrunk toward `_GARCH_PRIOR`."""

    def estimate_params(self, fold: FoldData, rows: Rows) -> Floats:
        """Return omega, alpha, beta and the initial variance."""
        from arch.univariate import GARCH, ZeroMean

        returns = fold.table.get_metadata_column("log_return", np.sort(rows))
        mean_square = _compute_mean_square(returns)
        model = ZeroMean(returns / np.sqrt(mean_square), volatility=GARCH(), rescale=False)
        estimates = model.fit(disp="off", show_warning=False).params.to_numpy()
        omega, alpha, beta = np.average(
            [estimates, _GARCH_PRIOR], axis=0, weights=[len(rows), _GARCH_PRIOR_ROWS]
        )
        return np.array([omega * mean_square, alpha, beta, mean_square])

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        omega, alpha, beta, initial_variance = self.pooled_params
        daily_variance = np.empty(len(rows))
        # Feature attribution passes several series of the same symbol.
        first_rows = fold.table.get_first_rows(rows)
        for first_row in np.unique(first_rows):
            is_in_series = first_rows == first_row
            series_rows = rows[is_in_series]
            returns = fold.table.get_metadata_column(
                "log_return", np.arange(first_row, series_rows.max() + 1)
            )
            shocks = omega + alpha * returns**2
            variances = accumulate(shocks, lambda last, shock: shock + beta * last, initial=initial_variance)
            daily_variance[is_in_series] = np.fromiter(variances, float)[series_rows - first_row + 1]
        total_variance = np.zeros(len(rows))
        for _ in range(fold.config.horizon):
            total_variance += daily_variance
            daily_variance = omega + (alpha + beta) * daily_variance
        return build_forecast(rows, sigma=np.sqrt(total_variance + VARIANCE_EPSILON))
