"""Look-ahead test: perturb the rows after a cutoff, and compare earlier features and predictions."""

import json
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np
import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.prediction_schema import CLASS_PROBABILITY_COLUMNS, POOL
from stocktui.engine.data.bars import PRICE_COLUMNS, Bars, build_frame
from stocktui.engine.data.loader import load_bars
from stocktui.engine.data.universe import get_member_dates
from stocktui.engine.events import (
    BlendWeights,
    CascadeLayer,
    EliminationRound,
    Emit,
    Epoch,
    Event,
    Note,
    Planned,
    Selected,
    Started,
    ignore_event,
)
from stocktui.engine.features.feature_table import FeatureTable, build_feature_table
from stocktui.engine.features.leakage.screening import LeakScreen, get_used_columns
from stocktui.engine.features.user_factors import list_screened_names
from stocktui.engine.model_selection.pool import find_excluded_indices, find_pool_end, truncate_bars
from stocktui.engine.model_selection.pretraining import assign_network
from stocktui.engine.model_selection.walk_forward import Fold, plan_folds
from stocktui.engine.models.feature_selection import validate_features
from stocktui.engine.models.validation import validate_models
from stocktui.engine.reporting import audit_text
from stocktui.engine.reporting.audit_text import AuditStatus, Perturbation
from stocktui.engine.storage.pretrained import find_base
from stocktui.engine.training.fold_job import FoldJob
from stocktui.engine.training.local_executor import iterate_completed_jobs, open_local_executor
from stocktui.engine.training.stage_graph import get_stage_names

_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = _RELATIVE_TOLERANCE / 10
_FEATURE_CUTOFF_COUNT = 6
_STAGE_CUTOFF_COUNT = 2
_ROW_KEY = ["symbol", "origin_date"]
_COMPARED_FORECASTS = ["pred_return", "sigma", "score", *CLASS_PROBABILITY_COLUMNS]

# Perturbed prices rise to this multiple of their level within this many rows, with daily noise on top.
_PRICE_MULTIPLE = 3
_RAMP_ROW_COUNT = 20
_PRICE_NOISE_STD = 0.03
# The probability that a symbol of a universe is a member on a perturbed date.
_MEMBER_PROBABILITY = 0.7
_UNIVERSE_NOTE = (
    "The universe's later spells were altered and removed too, and its later members were removed."
)


class Finding(TypedDict):
    """A source column, feature or training stage that looks ahead."""

    name: str
    kind: Literal["column", "feature", "stage"]
    text: str


class AuditResult(TypedDict):
    """The JSON of `stocktui audit`."""

    passed: bool
    status: AuditStatus
    text: str
    unverified_columns: list[str]
    findings: list[Finding]
    # The cutoff dates.
    cuts: list[str]
    notes: list[str]
    stages: list[str]


@dataclass(frozen=True)
class _Variant:
    """A training unit's `bars`, with `perturbation` applied to the rows after `cutoff`."""

    cutoff: pd.Timestamp
    perturbation: Perturbation
    bars: list[Bars]


def run_audit(config: RunConfig, emit: Emit = ignore_event, cancel: Cancel | None = None) -> AuditResult:
    """Test the features at cutoffs throughout the data, and freshly trained stages in the first fold.

    A source's extra columns were computed before it was read, so they can only be screened. If any of them is
    in use, `status` is at best "inconclusive" and `passed` is false.
    """
    validate_models(config)
    watchlist, exclusion_notes = _load_watchlist(config, emit, cancel)
    units = {POOL: watchlist} if config.pooled else {bars.symbol: [bars] for bars in watchlist}
    column_findings = {finding["name"]: finding for finding in _screen_columns(watchlist, config, cancel)}
    training_findings: dict[tuple[str, str], Finding] = {}
    cutoffs: set[pd.Timestamp] = set()
    for unit, unit_bars in units.items():
        unit_findings, unit_cutoffs = _audit_unit(unit, unit_bars, config, emit, cancel)
        cutoffs.update(unit_cutoffs)
        for finding in unit_findings:
            training_findings.setdefault((finding["kind"], finding["name"]), finding)
    findings = [*column_findings.values(), *training_findings.values()]

    status: AuditStatus = "passed"
    notes = [audit_text.describe_leakage_option(option) for option in config.leakage_options]
    unverified_columns = list(
        dict.fromkeys(
            name for bars in watchlist for name in get_used_columns(bars, list_screened_names(config))
        )
    )
    if unverified_columns:
        status = "inconclusive"
        notes.append(audit_text.describe_unverified_columns(unverified_columns, len(column_findings)))
    if findings:
        status = "failed"
    return AuditResult(
        passed=status == "passed",
        status=status,
        text=audit_text.CONCLUSIONS[status],
        unverified_columns=unverified_columns,
        findings=findings,
        cuts=[f"{cutoff:%Y-%m-%d}" for cutoff in sorted(cutoffs)],
        notes=[*notes, *exclusion_notes],
        stages=get_stage_names(config),
    )


def perturb_bars(bars: Bars, cutoff: pd.Timestamp) -> Bars:
    """Return `bars` with every number and spell after `cutoff` changed, and prices far out of range."""
    columns = dict(zip(bars.frame.columns, bars.frame.to_numpy(copy=True).T, strict=True))
    is_later = bars.frame.index > cutoff
    row_count = int(is_later.sum())
    generator = np.random.default_rng(0)
    ramp = _PRICE_MULTIPLE ** np.minimum(np.arange(1, row_count + 1) / _RAMP_ROW_COUNT, 1)
    factors = ramp * generator.lognormal(0, _PRICE_NOISE_STD, row_count)
    for name in PRICE_COLUMNS:
        columns[name][is_later] *= np.append(1, factors)[:-1] if name == "pre_close" else factors
    for name in ("volume", "amount", *bars.extra_columns, "benchmark_return"):
        columns[name][is_later] *= generator.lognormal(1, 1, row_count)
    if not np.isnan(columns["is_member"]).all():
        # Each symbol needs its own seed, or all would enter and leave together.
        spell_generator = np.random.default_rng(zlib.crc32(bars.symbol.encode()))
        columns["is_member"][is_later] = spell_generator.random(row_count) < _MEMBER_PROBABILITY
    return replace(bars, frame=build_frame(bars.frame.index.to_numpy(), columns))


def _load_watchlist(config: RunConfig, emit: Emit, cancel: Cancel | None) -> tuple[list[Bars], list[str]]:
    """Return the bars that a run would train on, and notes on the universe and on each excluded index."""
    watchlist = list(load_bars(config.sources, config, emit, cancel))
    if not config.pooled:
        return watchlist, []
    excluded = find_excluded_indices({bars.symbol: bars.name for bars in watchlist})
    watchlist = [bars for bars in watchlist if bars.symbol not in excluded]
    if config.universe:
        return watchlist, [_UNIVERSE_NOTE, *excluded.values()]
    end = find_pool_end(bars.frame.index for bars in watchlist)
    truncated = (truncate_bars(bars, end) for bars in watchlist)
    return [bars for bars in truncated if len(bars.frame)], list(excluded.values())


def _screen_columns(watchlist: list[Bars], config: RunConfig, cancel: Cancel | None) -> Iterator[Finding]:
    screen = LeakScreen(list_screened_names(config))
    matches = {}
    for bars in watchlist:
        raise_if_cancelled(cancel)
        matches[bars.symbol] = screen.screen_symbol(bars)
    for subject, subject_matches in (*matches.items(), ("The watchlist", screen.screen_pool())):
        for match in subject_matches:
            if match.is_leak:
                yield Finding(
                    name=match.column, kind="column", text=f"{subject}: {match.format_description()}."
                )


def _audit_unit(
    unit: str, unit_bars: list[Bars], config: RunConfig, emit: Emit, cancel: Cancel | None
) -> tuple[list[Finding], list[pd.Timestamp]]:
    """Return the findings of one training unit, and the cutoffs that were tested."""
    table = build_feature_table(unit_bars, config)
    first_fold = plan_folds(table.row_metadata, config, unit)[0]
    validate_features(table, first_fold, config)
    # Every variant must have the same single fold, and must be trained rather than read from the cache.
    config = config.with_changes(test_start=first_fold.start.date(), refit="never", cache_mb=0)
    symbol_dates = [get_member_dates(bars) if config.universe else bars.frame.index for bars in unit_bars]
    dates = pd.DatetimeIndex(np.unique(np.concatenate(symbol_dates)))
    # The first tenth of the dates is skipped because most indicators are still undefined there.
    feature_cutoffs = _choose_cutoffs(dates[len(dates) // 10 :], _FEATURE_CUTOFF_COUNT)
    in_first_fold = (dates >= first_fold.start) & (dates < (first_fold.next_cutoff or pd.Timestamp.max))
    stage_cutoffs = _choose_cutoffs(dates[in_first_fold], _STAGE_CUTOFF_COUNT)

    findings = list(
        _find_changed_features(table, _build_variants(unit_bars, feature_cutoffs), config, cancel)
    )
    fold = plan_folds(table.row_metadata, config, unit)[0]
    if config.pretrained:
        fold = assign_network(fold, find_base(config.pretrained), unit_bars[0], config)
    variants = list(_build_variants(unit_bars, stage_cutoffs))
    findings += _find_changed_stages(unit, unit_bars, variants, fold, config, emit, cancel)
    return findings, [*feature_cutoffs, *stage_cutoffs]


def _choose_cutoffs(dates: pd.DatetimeIndex, count: int) -> list[pd.Timestamp]:
    """Split `dates` into `count` segments, and return the last day of each one's longest market closure.

    Filling a calendar looks ahead across a closure, so a cutoff there detects it.
    """
    gaps = dates.to_series().diff().dropna()
    segments = [gaps.iloc[rows] for rows in np.array_split(np.arange(len(gaps)), count) if len(rows)]
    return [segment.idxmax() - pd.Timedelta(days=1) for segment in segments] or [dates[0]]


def _build_variants(unit_bars: list[Bars], cutoffs: list[pd.Timestamp]) -> Iterator[_Variant]:
    for cutoff in cutoffs:
        yield _Variant(cutoff, "altered", [perturb_bars(bars, cutoff) for bars in unit_bars])
        known = [bars for bars in unit_bars if _find_entry_date(bars) <= cutoff]
        yield _Variant(cutoff, "removed", [truncate_bars(bars, cutoff) for bars in known])


def _find_entry_date(bars: Bars) -> pd.Timestamp:
    """Return the first date on which `bars` is a member or, without a universe, has a bar."""
    member_dates = get_member_dates(bars)
    return member_dates[0] if len(member_dates) else bars.frame.index[0]


def _find_changed_features(
    table: FeatureTable, variants: Iterator[_Variant], config: RunConfig, cancel: Cancel | None
) -> Iterator[Finding]:
    for variant in variants:
        raise_if_cancelled(cancel)
        expected = _select_earlier_features(table, variant.cutoff)
        actual = _select_earlier_features(build_feature_table(variant.bars, config), variant.cutoff)
        for name in _find_differing_columns(expected, actual):
            text = audit_text.describe_changed_feature(name, variant.cutoff, variant.perturbation)
            yield Finding(name=name, kind="feature", text=text)


def _select_earlier_features(table: FeatureTable, cutoff: pd.Timestamp) -> pd.DataFrame:
    is_earlier = (table.row_metadata["origin_date"] <= cutoff).to_numpy()
    index = pd.MultiIndex.from_frame(table.row_metadata[_ROW_KEY][is_earlier])
    return pd.DataFrame(table.values[is_earlier], index=index, columns=table.columns, dtype=np.float32)


def _find_changed_stages(
    unit: str,
    unit_bars: list[Bars],
    variants: list[_Variant],
    fold: Fold,
    config: RunConfig,
    emit: Emit,
    cancel: Cancel | None,
) -> Iterator[Finding]:
    """Train `fold` on `unit_bars` and on each variant. Report the stages whose forecasts or events differ."""
    # Fold number 0 is the unchanged data, and number n is variant n.
    event_logs: dict[tuple[int, str], list[str]] = defaultdict(list)

    def log_event(event: Event) -> None:
        if isinstance(event, EliminationRound | Selected | Epoch | CascadeLayer | BlendWeights):
            event_logs[event.fold, event.stage].append(json.dumps(vars(replace(event, fold=0, at=0))))
        emit(event)

    stages = get_stage_names(config)
    datasets = [unit_bars, *(variant.bars for variant in variants)]
    emit(Started())
    emit(Note(f"Auditing {unit}: each fold below is the first fold with different later rows."))
    emit(Planned(unit, [f"{fold.start:%Y-%m-%d}"] * len(datasets), stages))
    forecasts = _train_datasets(unit, datasets, fold, config, log_event, cancel)

    for number, variant in enumerate(variants, 1):
        expected = _select_earlier_forecasts(forecasts[0], variant.cutoff)
        actual = _select_earlier_forecasts(forecasts[number], variant.cutoff)
        changed_models = {model for _, model in _find_differing_columns(expected, actual)}
        for stage in stages:
            if stage in changed_models:
                text = audit_text.describe_changed_forecasts(stage, variant.cutoff, variant.perturbation)
                yield Finding(name=stage, kind="stage", text=text)
            elif event_logs[0, stage] != event_logs[number, stage]:
                text = audit_text.describe_changed_training(stage, variant.cutoff, variant.perturbation)
                yield Finding(name=stage, kind="stage", text=text)


def _train_datasets(
    unit: str, datasets: list[list[Bars]], fold: Fold, config: RunConfig, emit: Emit, cancel: Cancel | None
) -> dict[int, pd.DataFrame]:
    """Train `fold` on each dataset in a temporary directory, and return the forecasts by dataset index."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        open_local_executor(config, emit) as executor,
    ):
        jobs = (
            FoldJob(
                unit,
                build_feature_table(dataset, config),
                replace(fold, number=index),
                config,
                Path(directory, str(index)),
            )
            for index, dataset in enumerate(datasets)
        )
        forecasts = {}
        for job, future in iterate_completed_jobs(jobs, executor, cancel):
            future.result()
            forecasts[job.fold.number] = job.read_predictions()
        return forecasts


def _select_earlier_forecasts(forecasts: pd.DataFrame, cutoff: pd.Timestamp) -> pd.DataFrame:
    """Return the forecasts made up to `cutoff`, with a column for each pair of forecast column and model."""
    rows = forecasts[forecasts["origin_date"] <= cutoff]
    return rows.pivot(index=_ROW_KEY, columns="model", values=_COMPARED_FORECASTS)


def _find_differing_columns(expected: pd.DataFrame, actual: pd.DataFrame) -> list[Any]:
    """Return the labels of the columns that differ on the rows that both tables have."""
    expected, actual = expected.align(actual, join="inner")
    is_close = np.isclose(
        expected, actual, rtol=_RELATIVE_TOLERANCE, atol=_ABSOLUTE_TOLERANCE, equal_nan=True
    )
    return list(expected.columns[~is_close.all(axis=0)])
