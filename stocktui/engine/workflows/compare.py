"""Compare runs: the settings that differ, the scores, and significance tests against the first run."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Protocol, cast

import pandas as pd

from stocktui.engine.backtest.comparison import compare_backtests
from stocktui.engine.config.parsing import format_setting_value
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.trading import TradingSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.prediction_schema import FREQUENCY, REVERSAL
from stocktui.engine.evaluation.run_comparison import (
    RunDifference,
    compare_daily_rank_ic,
    compare_predictions,
)
from stocktui.engine.reporting.backtest_result import BacktestResult
from stocktui.engine.reporting.comparison_result import (
    FORECAST_SCORES,
    RANKING_SCORES,
    TRADING_SCORES,
    ComparedRun,
    Comparison,
)
from stocktui.engine.reporting.difference_text import build_difference_entry
from stocktui.engine.reporting.ranking_tables import get_ranking_scores
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import DifferenceEntry, RankingEntry, RunSummary
from stocktui.engine.storage.trials import count_trials, record_trial
from stocktui.engine.workflows.backtest import RunBacktests
from stocktui.engine.workflows.reevaluation import read_summary

_BACKTEST_SCORES = (*TRADING_SCORES, "max_drawdown", "costs")
_BASELINE_LOSS_DECIMALS = 9


class RunVariant(Protocol):
    """A run under `config`, which may change its instant settings."""

    @property
    def run_directory(self) -> RunDirectory: ...
    @property
    def config(self) -> RunConfig: ...
    @property
    def summary(self) -> RunSummary: ...
    @property
    def predictions(self) -> pd.DataFrame: ...
    @property
    def backtest(self) -> BacktestResult: ...


class _UnchangedRun:
    """The `RunVariant` of a run under its own settings."""

    def __init__(self, run: RunDirectory) -> None:
        self.run_directory = run
        self.config = run.config

    @cached_property
    def summary(self) -> RunSummary:
        return read_summary(self.run_directory)

    # The large results are not cached, so that memory use does not grow with the number of runs.
    @property
    def predictions(self) -> pd.DataFrame:
        return self.run_directory.predictions(models=[self.config.primary_model])

    @property
    def backtest(self) -> BacktestResult:
        run = self.run_directory
        return RunBacktests(run).get_backtest(self.config, trial_count=count_trials(run))


def require_comparable_count(run_count: int) -> None:
    if run_count < 2:
        raise InputError("Name at least two runs to compare. `stocktui runs` lists them.")


def compare_runs(runs: Sequence[RunDirectory], *, test_trading: bool = False) -> Comparison:
    """Compare finished runs under their own settings. `test_trading` is as in `compare_variants`."""
    # A run that was copied from another machine is not in the trial log yet.
    for run in runs:
        record_trial(run)
    return compare_variants([_UnchangedRun(run) for run in runs], test_trading=test_trading)


def compare_variants(variants: Sequence[RunVariant], *, test_trading: bool = True) -> Comparison:
    """Score finished `variants`, and test the forecasts of each against the first. Writes nothing.

    With `test_trading`, the returns of their backtests are tested too.
    """
    comparison = _score_variants(variants, always_backtest=True)
    reference, *candidates = variants
    runs = comparison.runs[:1]
    for candidate, run in zip(candidates, comparison.runs[1:], strict=True):
        invalid_reason = runs[0].invalid_reason or run.invalid_reason
        differences = _test_forecasts(reference, candidate, len(candidates), invalid_reason)
        trading_difference = (
            _test_trading(reference, candidate, len(candidates), invalid_reason) if test_trading else None
        )
        runs.append(replace(run, differences=differences, trading_difference=trading_difference))
    return replace(comparison, runs=runs)


def score_runs(runs: Sequence[RunDirectory]) -> Comparison:
    """Score the runs of a sweep, which may be unfinished, without significance tests. Writes nothing.

    Backtest scores are included only if a trading setting varies.
    """
    return _score_variants([_UnchangedRun(run) for run in runs], always_backtest=False)


def _score_variants(variants: Sequence[RunVariant], *, always_backtest: bool) -> Comparison:
    varied_settings = [
        name
        for name in RunConfig.model_fields
        if len({getattr(variant.config, name) for variant in variants}) > 1
    ]
    with_backtest = always_backtest or any(name in TradingSettings.model_fields for name in varied_settings)
    runs = [_score_variant(variant, varied_settings, with_backtest) for variant in variants]
    summaries = [variant.summary for variant, run in zip(variants, runs, strict=True) if run.status == "done"]
    return Comparison(
        varied_settings=varied_settings, runs=runs, same_baselines=_have_same_baselines(summaries)
    )


def _score_variant(variant: RunVariant, varied_settings: list[str], with_backtest: bool) -> ComparedRun:
    directory = variant.run_directory
    run = ComparedRun(
        id=directory.id,
        name=directory.metadata["name"],
        status=directory.status,
        settings={name: format_setting_value(getattr(variant.config, name)) for name in varied_settings},
    )
    if run.status != "done":
        return run
    summary = variant.summary
    scores = _get_primary_scores(summary)
    if with_backtest:
        # A run whose forecasts cannot be traded under its settings still has its other scores.
        with suppress(InputError):
            statistics = variant.backtest.statistics
            scores |= {key: statistics[key] for key in _BACKTEST_SCORES}
    results = {target: verdict["result"] for target, verdict in summary["verdicts"].items()}
    universe = summary.get("universe")
    if universe and summary["ranking"]:
        results = {"ranking": summary["ranking"]["result"], **results}
    return replace(
        run,
        is_universe=universe is not None,
        has_survivorship_bias=bool(universe and universe["survivorship_bias"]),
        scores=scores | {"days": summary["days"], "tries": summary["tries"]},
        primary_model=summary["headline"],
        leakage_options=summary["shortcuts"],
        # The stored reason covers all test days, so a narrower score period cannot hide it.
        invalid_reason=summary["flaw"] or _read_stored_invalid_reason(variant),
        results=results,
    )


def _read_stored_invalid_reason(variant: RunVariant) -> str:
    directory = variant.run_directory
    return "" if variant.config == directory.config else read_summary(directory)["flaw"]


def _get_primary_scores(summary: RunSummary) -> dict[str, float | None]:
    """Return the primary model's forecast scores and, if the run ranks symbols, its RankICs."""
    leaderboard = summary["leaderboard"]
    primary_row = dict(leaderboard[0]) if leaderboard else {}
    scores = {key: cast(float | None, primary_row.get(key)) for key in FORECAST_SCORES}
    baseline_accuracy = next((row["accuracy"] for row in leaderboard if row["model"] == FREQUENCY), None)
    if (accuracy := scores["accuracy"]) is not None and baseline_accuracy is not None:
        scores["accuracy_gained"] = accuracy - baseline_accuracy
    if ranking := summary["ranking"]:
        if "universe" in summary:
            return get_ranking_scores(ranking["leaderboard"][0]) | scores
        ranking_row = ranking["models"][ranking["model"]]
        scores |= {key: ranking_row[key] for key in RANKING_SCORES}
    return scores


def _have_same_baselines(summaries: Iterable[RunSummary]) -> bool:
    """A baseline that is refitted less often is weaker, which raises every score measured against it."""
    baseline_losses = {
        tuple(round(loss or 0, _BASELINE_LOSS_DECIMALS) for loss in (row["log_loss"], row["qlike"]))
        for summary in summaries
        for row in summary["leaderboard"]
        if row["model"] == FREQUENCY
    }
    return len(baseline_losses) <= 1


def _test_forecasts(
    reference: RunVariant, candidate: RunVariant, comparison_count: int, invalid_reason: str
) -> dict[str, DifferenceEntry]:
    """Return a test for each target, or none if `candidate` only changes instant settings of `reference`."""
    is_same_run = candidate.run_directory.path == reference.run_directory.path
    if is_same_run and candidate.config != reference.config:
        return {}
    differences = compare_predictions(
        reference.predictions, reference.config, candidate.predictions, candidate.config, comparison_count
    )
    entries: dict[str, DifferenceEntry] = {}
    if ranking_difference := _test_ranking(reference.summary, candidate.summary, comparison_count):
        entries["ranking"] = build_difference_entry("ranking", ranking_difference, invalid_reason)
    for target, difference in differences.items():
        entries[target] = build_difference_entry(target, difference, invalid_reason)
    return entries


def _test_ranking(
    reference: RunSummary, candidate: RunSummary, comparison_count: int
) -> RunDifference | None:
    """Return the paired test of the primary models' daily RankIC, or None unless both rank a universe."""
    reference_ranking, candidate_ranking = reference["ranking"], candidate["ranking"]
    if not ("universe" in reference and "universe" in candidate and reference_ranking and candidate_ranking):
        return None
    if reference_ranking["execution"] != candidate_ranking["execution"]:
        return RunDifference.from_incomparable("execution")
    return compare_daily_rank_ic(
        _get_daily_rank_ic(reference_ranking), _get_daily_rank_ic(candidate_ranking), comparison_count
    )


def _get_daily_rank_ic(ranking: RankingEntry) -> pd.DataFrame:
    """Return the daily RankIC in the layout that `compare_daily_rank_ic` takes."""
    daily = {entry["model"]: entry["daily"] for entry in ranking["leaderboard"]}
    table = pd.DataFrame(daily, ranking["dates"], dtype=float)
    return pd.DataFrame({"model": table[ranking["model"]], "baseline": table.get(REVERSAL)}, dtype=float)


def _test_trading(
    reference: RunVariant, candidate: RunVariant, comparison_count: int, invalid_reason: str
) -> DifferenceEntry | None:
    """Return the test of the backtests' returns, or None if either run cannot be traded."""
    try:
        difference = compare_backtests(
            reference.backtest.outcome, candidate.backtest.outcome, comparison_count
        )
    except InputError:
        return None
    return build_difference_entry("trading", difference, invalid_reason)
