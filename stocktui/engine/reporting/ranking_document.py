"""Convert a `RankingEvaluation` to the `ranking` entry of the summary document."""

import math

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.evaluation.rank_ic import ModelRanking, RankIc, RankingEvaluation
from stocktui.engine.evaluation.significance import MeanTestResult
from stocktui.engine.reporting.ranking_text import describe_ranking, format_ranking_label
from stocktui.engine.storage.summary_schema import GainEntry, ModelRankingEntry, RankIcEntry, RankingEntry

# The daily series are only charted, and rounding them keeps the summary small.
_DAILY_DECIMALS = 4


def build_gain_entry(gain: MeanTestResult) -> GainEntry:
    return {"estimate": gain.mean, "lo": gain.lower, "hi": gain.upper, "p_value": gain.p_above}


def build_ranking_entry(ranking: RankingEvaluation, config: RunConfig) -> RankingEntry:
    """Return the entry of `ranking`, in which an undefined number is still NaN."""
    leaderboard = [
        _build_model_entry(model, figures, is_baseline=model == ranking.baseline)
        for model, figures in ranking.by_model.items()
    ]
    primary = leaderboard[0]
    return {
        "model": ranking.model,
        "result": ranking.result,
        "short": format_ranking_label(ranking),
        "text": describe_ranking(ranking, config),
        "rank_ic": primary["rank_ic"],
        "rank_icir": primary["rank_icir"],
        "t_statistic": primary["t_statistic"],
        "days": ranking.by_model[ranking.model].tests.against_zero.day_count,
        "by_year": primary["by_year"],
        "flaw": ranking.invalid_reason,
        "likely_leak": primary["likely_leak"],
        "baseline": ranking.baseline,
        "execution": ranking.execution,
        "models": {
            model: _flatten_test("rank_ic", figures.forecast)
            | _flatten_test("reachable_rank_ic", figures.tests.against_zero)
            for model, figures in ranking.by_model.items()
        },
        "quantiles": [
            {"quantile": row.quantile, "return": row.forecast_return, "reachable_return": row.tradable_return}
            for row in ranking.quantiles
        ],
        "leaderboard": leaderboard,
        "dates": [day.isoformat() for day in ranking.dates],
    }


def _build_model_entry(model: str, figures: ModelRanking, *, is_baseline: bool) -> ModelRankingEntry:
    paired_test = figures.tests.against_baseline
    return {
        "model": model,
        "baseline": is_baseline,
        "result": figures.result,
        "likely_leak": figures.is_suspected_leakage,
        **_build_rank_ic_entry(figures.tradable),
        "over_baseline": build_gain_entry(paired_test) if paired_test else None,
        "by_year": [{"year": year, **_build_rank_ic_entry(item)} for year, item in figures.by_year.items()],
        "by_horizon": [
            {"horizon": horizon, **_build_rank_ic_entry(item)} for horizon, item in figures.by_horizon.items()
        ],
        "quantile_returns": list(figures.quantile_returns),
        "daily": figures.daily.round(_DAILY_DECIMALS).tolist(),
    }


def _build_rank_ic_entry(rank_ic: RankIc) -> RankIcEntry:
    test = rank_ic.test
    return {
        "rank_ic": test.mean,
        "rank_icir": rank_ic.icir,
        "t_statistic": test.statistic,
        "lo": test.lower,
        "hi": test.upper,
        "p_value": test.p_above if test.day_count else math.nan,
        "days": test.day_count,
    }


def _flatten_test(key: str, test: MeanTestResult) -> dict[str, float | None]:
    return {
        key: test.mean,
        f"{key}_t": test.statistic,
        f"{key}_lo": test.lower,
        f"{key}_hi": test.upper,
        f"{key}_p": test.p_above if test.day_count else math.nan,
    }
