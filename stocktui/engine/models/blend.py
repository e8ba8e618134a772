"""An ensemble of a run's models and baselines, with weights learnt on the blend validation rows."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import FREQUENCY, GARCH, HAR, NO_CHANGE, SERIES_BASELINES
from stocktui.engine.events import BlendWeights
from stocktui.engine.models.base import Model
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.forecast import build_forecast
from stocktui.engine.models.targets import MAX_STANDARDISED_TARGET


@dataclass(frozen=True)
class WeightPrior:
    """A Gaussian prior on ensemble weights. Models that `means` omits divide the remainder equally."""

    means: dict[str, float]
    std: float


# The prior for each forecast component. The mean return is barely predictable, so it favours the random walk.
_PRIORS = {
    "mean": WeightPrior({NO_CHANGE: 0.45, "linear": 0.3, "boost": 0.1}, std=0.25),
    "sigma": WeightPrior({"linear": 0.5, "boost": 0.2, HAR: 0.03, GARCH: 0.03}, std=0.1),
    "up": WeightPrior({FREQUENCY: 0.02, "linear": 0.5, "boost": 0.3}, std=0.2),
}
# The weight of the least-squares equation that makes the ensemble weights sum to 1.
_SUM_CONSTRAINT_WEIGHT = 1e5
_EPSILON = 1e-9


class Blend(Model):
    """A weighted average of the other models, with separate weights for each forecast component."""

    priors: ClassVar[dict[str, WeightPrior]] = _PRIORS

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        """Return the ensemble's members. If `models` is only `blend`, they come from the preset."""
        models = config.models
        if models == ("blend",):
            models = RunConfig.from_settings(preset=config.preset, pooled=config.pooled).models
        return tuple(
            dict.fromkeys(name for name in (*models, "linear", *SERIES_BASELINES) if name != "blend")
        )

    def fit(self, fold: FoldData) -> None:
        validation_fold = fold.blend_validation_fold
        assert validation_fold is not None, "RunConfig rejects blend with holdout=0"
        table, rows = fold.table, validation_fold.split.test_rows
        forecasts = self.collect_forecasts(validation_fold, rows)
        baseline_sigma = validation_fold.prepared.volatility_baseline.predict_sigma(table, rows)
        forecasts["mean"] = forecasts["mean"].div(baseline_sigma, axis=0)
        # The level of sigma is fitted on all training rows, so only its variation is scored here.
        log_sigmas = forecasts["sigma"]
        forecasts["sigma"] = log_sigmas - log_sigmas.mean()

        returns = table.get_metadata_column("actual_return", rows)
        standardised = (returns / baseline_sigma).clip(-MAX_STANDARDISED_TARGET, MAX_STANDARDISED_TARGET)
        log_sigma = table.get_metadata_column("log_variance", rows) / 2
        targets = {
            "mean": standardised,
            "sigma": log_sigma - log_sigma.mean(),
            "up": (returns >= 0).astype(float),
        }
        if "score" in self.priors:
            targets["score"] = fold.prepared.return_ranks.get_ranks(rows).astype(float)
        sample_fraction = fold.get_effective_sample_fraction(rows)
        self.weights = {
            component: _fit_weights(members, targets[component], self.priors[component], sample_fraction)
            for component, members in forecasts.items()
            if len(members.columns)
        }
        residuals = standardised - _average_forecasts(forecasts["mean"], self.weights["mean"])
        # The members' sigma is already larger where the mean is, so the errors are measured in that unit.
        units = baseline_sigma / np.exp(_average_forecasts(log_sigmas, self.weights["sigma"]))
        sample_size = len(rows) * sample_fraction
        self.sigma_scale = _estimate_sigma_scale(units * standardised, units * residuals, sample_size)
        fold.stages.report_event(BlendWeights, shares=self.weights)

    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        forecasts = self.collect_forecasts(fold, rows)
        components = {
            component: _average_forecasts(forecasts[component], weights)
            for component, weights in self.weights.items()
        }
        components["sigma"] = self.sigma_scale * np.exp(components["sigma"])
        return build_forecast(rows, **components)

    def collect_forecasts(self, fold: FoldData, rows: Rows) -> dict[str, pd.DataFrame]:
        """Return a table per component, with a column for each member that forecasts it. Sigma is a log."""
        forecasts = {name: fold.stages.get_forecast(name, fold, rows) for name in Blend.needs(fold.config)}
        tables = {}
        for component, prior in self.priors.items():
            members = [name for name in forecasts if name in prior.means or name not in SERIES_BASELINES]
            table = pd.DataFrame({name: forecasts[name][component] for name in members})
            tables[component] = table.dropna(axis=1)
        return {**tables, "sigma": np.log(tables["sigma"])}


def _average_forecasts(forecasts: pd.DataFrame, weights: dict[str, float]) -> Floats:
    return forecasts[list(weights)].to_numpy() @ np.array(list(weights.values()))


def _fit_weights(
    forecasts: pd.DataFrame, target: Floats, prior: WeightPrior, sample_fraction: float
) -> dict[str, float]:
    """Return least-squares weights that are shrunk toward `prior`, non-negative, and sum to 1."""
    from scipy.optimize import nnls

    named_means = {name: mean for name, mean in prior.means.items() if name in forecasts}
    member_count = len(forecasts.columns)
    default_mean = (1 - sum(named_means.values())) / max(member_count - len(named_means), 1)
    prior_means = np.array([named_means.get(name, default_mean) for name in forecasts])
    prior_means /= prior_means.sum()
    values = forecasts.to_numpy()
    noise_std = np.sqrt((np.mean((target - values @ prior_means) ** 2) + _EPSILON) / sample_fraction)
    sum_constraint = np.full(member_count, _SUM_CONSTRAINT_WEIGHT)
    weights, _ = nnls(
        np.vstack([values / noise_std, np.eye(member_count) / prior.std, sum_constraint]),
        np.concatenate([target / noise_std, prior_means / prior.std, [_SUM_CONSTRAINT_WEIGHT]]),
    )
    return dict(zip(forecasts.columns, (weights / weights.sum()).tolist(), strict=True))


def _estimate_sigma_scale(returns: Floats, residuals: Floats, effective_sample_size: float) -> float:
    """Return the factor, at most 1, by which sigma shrinks when the mean explains some of the variance."""
    unexplained_fraction = min(1.0, (np.mean(residuals**2) + _EPSILON) / (np.mean(returns**2) + _EPSILON))
    # A margin of two standard errors guards against intervals that are too narrow.
    margin = 2 * np.sqrt((1 - unexplained_fraction) / effective_sample_size)
    return min(1.0, float(np.sqrt(unexplained_fraction) * (1 + margin)))
