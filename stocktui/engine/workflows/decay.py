"""Compare a forward test's RankIC, interval coverage and features with those of the run's test period."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import pandas as pd

from stocktui.engine.evaluation.decay import compute_cusum, compute_drift, compute_rolling_mean
from stocktui.engine.features.feature_bins import add_counts
from stocktui.engine.reporting.decay_document import (
    build_alarm_entry,
    build_feature_entries,
    build_rolling_entry,
)
from stocktui.engine.storage.forward_report import DecayEntry, FeatureDriftEntry, RollingEntry
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import RunSummary
from stocktui.engine.training.inference import read_feature_profile
from stocktui.engine.workflows.reevaluation import read_summary

_COVERAGE_COLUMNS = ["date", "actual_close", "close_lo", "close_hi"]


def measure_decay(
    run: RunDirectory,
    unit_symbols: Sequence[str],
    scored_rows: pd.DataFrame,
    summary: RunSummary | None,
    feature_counts: pd.DataFrame | None,
    reference_end: pd.Timestamp,
) -> DecayEntry:
    """Measure the forward test's `scored_rows`, their `summary` and its `feature_counts`.

    The reference is the test period up to `reference_end`. `unit_symbols` has a symbol of each training unit.
    """
    model = run.config.primary_model
    # `run` may be a view with another universe, which must not affect the run's summary.
    reference = _get_daily_rank_ic(read_summary(RunDirectory(run.path))).loc[:reference_end]
    observed = _get_daily_rank_ic(summary)
    cusum = compute_cusum(reference.to_numpy(), observed.to_numpy())
    coverage = None
    if len(observed_coverage := _compute_daily_coverage(scored_rows[scored_rows["model"] == model])):
        test_rows = run.predictions(models=[model], columns=_COVERAGE_COLUMNS)
        reference_coverage = _compute_daily_coverage(test_rows).loc[:reference_end]
        coverage = _build_mean_entry(reference_coverage, observed_coverage, bounds=(0, 1))
    drift, features = None, list[FeatureDriftEntry]()
    if feature_counts is not None:
        test_counts = reduce(
            add_counts, (read_feature_profile(run, name).test_counts for name in unit_symbols)
        )
        drift, features = _measure_drift(test_counts, feature_counts, reference_end)
    return DecayEntry(
        alarm=build_alarm_entry(cusum, observed.index, len(reference) if run.config.pooled else None),
        rank_ic=_build_mean_entry(reference, observed, bounds=(-1, 1)) if len(observed) else None,
        coverage=coverage,
        drift=drift,
        features=features,
    )


def _get_daily_rank_ic(summary: RunSummary | None) -> pd.Series:
    """Return the primary model's tradable RankIC by target date."""
    ranking = summary["ranking"] if summary else None
    if not ranking or not ranking.get("leaderboard"):
        return pd.Series(index=pd.DatetimeIndex([]), dtype=float)
    return pd.Series(ranking["leaderboard"][0]["daily"], pd.DatetimeIndex(ranking["dates"]), float).dropna()


def _compute_daily_coverage(rows: pd.DataFrame) -> pd.Series:
    rows = rows[_COVERAGE_COLUMNS].dropna()
    is_covered = rows["actual_close"].between(rows["close_lo"], rows["close_hi"])
    return is_covered.groupby(rows["date"]).mean()


def _build_mean_entry(reference: pd.Series, observed: pd.Series, bounds: tuple[int, int]) -> RollingEntry:
    """`bounds` are the statistic's extreme values, which the expected range of a few days could exceed."""
    rolling = compute_rolling_mean(reference.to_numpy(), observed.to_numpy())
    # `values` is clipped too, because a moving mean can exceed a bound by a rounding error.
    clipped = {name: getattr(rolling, name).clip(*bounds) for name in ("values", "lows", "highs")}
    return build_rolling_entry(replace(rolling, **clipped), observed.index)


def _measure_drift(
    test_counts: pd.DataFrame, counts: pd.DataFrame, reference_end: pd.Timestamp
) -> tuple[RollingEntry | None, list[FeatureDriftEntry]]:
    columns = test_counts.columns[test_counts.columns.isin(counts.columns)]
    names = columns.get_level_values(0).unique().tolist()
    reference = test_counts.loc[test_counts.index < min(reference_end, counts.index[0]), columns]
    if reference.empty:
        return None, []
    drift, indices, highs = compute_drift(
        *(table.to_numpy().reshape(len(table), len(names), -1) for table in (reference, counts[columns]))
    )
    return build_rolling_entry(drift, counts.index), build_feature_entries(names, indices, highs)
