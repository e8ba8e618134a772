"""RankIC: the daily cross-sectional rank correlation between scores and returns, and the verdict on it."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from stocktui.engine.arrays import BoolArray, Floats
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.prediction_schema import REVERSAL
from stocktui.engine.evaluation.daily_ranks import (
    SortedColumn,
    are_scores_tied,
    compute_daily_rank_ic,
    compute_quantile_returns,
)
from stocktui.engine.evaluation.ranking_inputs import RankingInputs
from stocktui.engine.evaluation.result_types import InvalidReason, VerdictResult
from stocktui.engine.evaluation.significance import (
    SIGNIFICANCE_LEVEL,
    MeanTestResult,
    apply_holm_correction,
    get_min_test_days,
    run_mean_test,
)

# A tradable RankIC above this is more likely due to leakage than to skill.
MAX_PLAUSIBLE_RANK_IC = 0.15
_MAX_QUANTILE_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class RankIc:
    """The `test` of the mean daily RankIC, and `icir`: that mean over the daily standard deviation."""

    test: MeanTestResult
    icir: float


@dataclass(frozen=True, kw_only=True)
class SkillTests:
    """Tests of a model's daily RankIC against 0 and, if the run has a baseline, paired against the latter."""

    against_zero: MeanTestResult
    against_baseline: MeanTestResult | None

    @property
    def p_above(self) -> float:
        """The p-value for the alternative that the RankIC exceeds both."""
        return max(test.p_above for test in (self.against_zero, self.against_baseline) if test)

    @property
    def p_below(self) -> float:
        """The p-value for the alternative that the RankIC is below either."""
        return min(test.p_below for test in (self.against_zero, self.against_baseline) if test)


@dataclass(frozen=True, kw_only=True)
class ModelRanking:
    """The evaluation of one model's scores. The returns are those of `RankingInputs`.

    - `result`: decided by `tests` and `unflagged_tests`, on the verdict returns. None for the baseline.
    - `unflagged_tests`: without the flagged symbols, or None if no symbol is flagged.
    - `is_tied`: all symbols have the same score on every date, so that there is no RankIC.
    - `forecast`: the test of the RankIC with the forecast returns.
    - `tradable`, `by_year`, `quantile_returns` and `daily`: on the shortest tradable return.
    """

    result: VerdictResult | None
    tests: SkillTests
    unflagged_tests: SkillTests | None
    is_tied: bool
    forecast: MeanTestResult
    tradable: RankIc
    by_year: dict[int, RankIc]
    by_horizon: dict[int, RankIc]
    quantile_returns: list[float]
    daily: Floats

    @property
    def p_above(self) -> float:
        """The unadjusted p-value of a win, which must hold both with and without the flagged symbols."""
        return max(tests.p_above for tests in (self.tests, self.unflagged_tests) if tests)

    @property
    def is_suspected_leakage(self) -> bool:
        test = self.tests.against_zero
        is_tested = self.result not in (None, "too_little_data")
        return is_tested and test.mean > MAX_PLAUSIBLE_RANK_IC and test.p_above < SIGNIFICANCE_LEVEL


@dataclass(frozen=True, kw_only=True)
class QuantileReturn:
    """The mean returns of the symbols in one score `quantile`, where 1 has the lowest scores."""

    quantile: int
    forecast_return: float
    tradable_return: float


@dataclass(frozen=True, kw_only=True)
class RankingEvaluation:
    """`result` and `quantiles` concern `model`: the primary model, or else the first one that has scores.

    `by_model` has `model` first and `baseline` last. Its daily series are aligned with `dates`.
    `search_trial_count` is above 1 if the correction for a search of that many trials withdrew its win.
    """

    model: str
    result: VerdictResult
    baseline: str | None
    execution: str
    invalid_reason: InvalidReason
    min_day_count: int
    by_model: dict[str, ModelRanking]
    quantiles: list[QuantileReturn]
    dates: list[date]
    symbol_count: int
    mean_symbol_count: float
    search_trial_count: int = 1


def evaluate_ranking(
    inputs: RankingInputs,
    config: RunConfig,
    invalid_reason: InvalidReason = "",
    flagged_symbols: Collection[str] = (),
) -> RankingEvaluation | None:
    """Return the evaluation of the models' scores, or None if no model but the baseline has scores.

    `flagged_symbols` have unreliable returns. They are identified with hindsight, so they stay in every
    cross-section, and a win must also hold without them.
    """
    models = [model for model in inputs.scores if model != REVERSAL]
    if not models:
        return None
    models.sort(key=lambda model: model != config.primary_model)
    baseline = REVERSAL if REVERSAL in inputs.scores else None
    min_day_count = get_min_test_days(inputs.verdict_horizon)
    tests = _run_skill_tests(inputs)
    unflagged_tests = {}
    if flagged_symbols:
        unflagged_tests = _run_skill_tests(inputs, ~inputs.get_symbol_mask(flagged_symbols))
    by_model = {
        model: _evaluate_model(inputs, model, config, tests[model], unflagged_tests.get(model))
        for model in [*models, *([baseline] if baseline else [])]
    }
    # The first model is fixed in advance. The others form one family of tests.
    results: dict[str, VerdictResult] = {}
    for family in (models[:1], models[1:]):
        rankings = [by_model[model] for model in family]
        results |= dict(zip(family, _classify_rankings(rankings, min_day_count, invalid_reason), strict=True))
    panel = inputs.panel
    return RankingEvaluation(
        model=models[0],
        result=results[models[0]],
        baseline=baseline,
        execution=inputs.execution,
        invalid_reason=invalid_reason,
        min_day_count=min_day_count,
        by_model={model: replace(ranking, result=results.get(model)) for model, ranking in by_model.items()},
        quantiles=[] if by_model[models[0]].is_tied else _build_quantiles(inputs, models[0]),
        dates=panel.dates.tolist(),
        symbol_count=len(panel.symbols),
        mean_symbol_count=len(panel) / len(panel.dates),
    )


def compute_rank_ic(daily: Floats, horizon: int) -> RankIc:
    """Test the `daily` RankIC with returns that span `horizon` sessions, skipping NaN."""
    known = daily[~np.isnan(daily)]
    test = run_mean_test(known, horizon)
    deviation = float(np.std(known, ddof=1)) if len(known) > 1 else 0.0
    return RankIc(test=test, icir=test.mean / deviation if deviation else math.nan)


def _run_skill_tests(inputs: RankingInputs, rows: BoolArray | None = None) -> dict[str, SkillTests]:
    """Return each model's tests on the verdict returns of `rows`, or of all rows."""
    daily = {
        model: compute_daily_rank_ic(scores, inputs.verdict_returns, rows)
        for model, scores in inputs.scores.items()
    }
    horizon, tests = inputs.verdict_horizon, {}
    for model, series in daily.items():
        has_baseline = REVERSAL in daily and model != REVERSAL
        tests[model] = SkillTests(
            against_zero=compute_rank_ic(series, horizon).test,
            against_baseline=compute_rank_ic(series - daily[REVERSAL], horizon).test
            if has_baseline
            else None,
        )
    return tests


def _evaluate_model(
    inputs: RankingInputs,
    model: str,
    config: RunConfig,
    tests: SkillTests,
    unflagged_tests: SkillTests | None,
) -> ModelRanking:
    """Return the figures of `model`, without a result."""
    scores = inputs.scores[model]
    is_tied = are_scores_tied(scores, inputs.verdict_returns)

    def compute_daily(returns: SortedColumn) -> Floats:
        return np.full(scores.date_count, np.nan) if is_tied else compute_daily_rank_ic(scores, returns)

    if is_tied:
        tests = SkillTests(against_zero=MeanTestResult(day_count=0, mean=math.nan), against_baseline=None)
    daily_by_horizon = {
        horizon: compute_daily(returns) for horizon, returns in inputs.tradable_returns.items()
    }
    by_horizon = {horizon: compute_rank_ic(daily, horizon) for horizon, daily in daily_by_horizon.items()}
    horizon = min(daily_by_horizon)
    daily = daily_by_horizon[horizon]
    years = np.array([day.year for day in inputs.panel.dates.tolist()])
    ranked_years = np.unique(years[~np.isnan(daily)]).tolist()
    return ModelRanking(
        result=None,
        tests=tests,
        unflagged_tests=None if is_tied else unflagged_tests,
        is_tied=is_tied,
        forecast=compute_rank_ic(compute_daily(inputs.forecast_returns), config.horizon).test,
        tradable=by_horizon[horizon],
        by_year={year: compute_rank_ic(daily[years == year], horizon) for year in ranked_years},
        by_horizon=by_horizon,
        quantile_returns=(
            _compute_quantile_returns(inputs, model, inputs.tradable_returns[horizon]) if ranked_years else []
        ),
        daily=daily,
    )


def _classify_rankings(
    family: list[ModelRanking], min_day_count: int, invalid_reason: InvalidReason
) -> list[VerdictResult]:
    """Return the result of each ranking in `family`, from Holm-adjusted p-values."""
    p_values_above = apply_holm_correction([ranking.p_above for ranking in family])
    p_values_below = apply_holm_correction([ranking.tests.p_below for ranking in family])
    results: list[VerdictResult] = []
    for ranking, p_above, p_below in zip(family, p_values_above, p_values_below, strict=True):
        if ranking.is_tied:
            results.append("no_evidence")
        elif ranking.tests.against_zero.day_count < min_day_count:
            results.append("too_little_data")
        elif invalid_reason or min(p_above, p_below) >= SIGNIFICANCE_LEVEL:
            results.append("no_evidence")
        else:
            results.append("beats_baseline" if p_above < SIGNIFICANCE_LEVEL else "worse")
    return results


def _compute_quantile_returns(inputs: RankingInputs, model: str, returns: SortedColumn) -> list[float]:
    quantile_count = min(_MAX_QUANTILE_COUNT, len(inputs.panel.symbols))
    return compute_quantile_returns(inputs.scores[model], returns, quantile_count)


def _build_quantiles(inputs: RankingInputs, model: str) -> list[QuantileReturn]:
    """Return the quantiles of `model` that have a symbol on at least one date."""
    forecast_returns = _compute_quantile_returns(inputs, model, inputs.forecast_returns)
    tradable_returns = _compute_quantile_returns(inputs, model, inputs.verdict_returns)
    return [
        QuantileReturn(quantile=quantile, forecast_return=forecast, tradable_return=tradable)
        for quantile, (forecast, tradable) in enumerate(
            zip(forecast_returns, tradable_returns, strict=True), 1
        )
        if not (math.isnan(forecast) and math.isnan(tradable))
    ]
