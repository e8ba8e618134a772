"""Optuna's sampler, pruner and importances, as functions of the stored trials.

Each call builds a study in memory, so a resumed search makes the choices of an uninterrupted one.
"""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from stocktui.engine.storage.search_log import SettingValue, TrialRecord
from stocktui.engine.workflows.tuning.ranges import Choices, SearchRange
from stocktui.engine.workflows.tuning.search_space import SearchSpace

_RANDOM_TRIAL_COUNT = 4
_MAX_REPEATED_SAMPLES = 30
_SIGNIFICANT_DIGITS = 3
# A trial continues if its gain is in this top percentage of its rivals' on the first fold.
_KEPT_PERCENTILE = 25
_MIN_TRIALS_FOR_IMPORTANCE = 4
_TOP_QUANTILE = 0.3
# Each combination of these is a new TensorFlow graph, whose trace takes longer than a screening fit.
_ARCHITECTURE_SETTINGS = frozenset({
    "window", "lstm_units", "tcn_filters", "tcn_kernel", "tcn_dropout", "deep_layers", "deep_units",
    "deep_dropout", "sequence_units",
})  # fmt: skip
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


def sample_settings(
    trials: Sequence[TrialRecord],
    parent: TrialRecord,
    group: str,
    ranges: Mapping[str, SearchRange],
    count: int,
    seed: int,
) -> list[dict[str, SettingValue]]:
    """Return up to `count` untried settings, each those of `parent` with new values for `ranges`.

    If `ranges` has training settings too, the second half repeats the architectures of the first.
    """
    shared_names = ranges.keys() & _ARCHITECTURE_SETTINGS if ranges.keys() - _ARCHITECTURE_SETTINGS else ()
    half_count = math.ceil(count / 2)
    distributions = _build_distributions(ranges)
    batch_seed = zlib.crc32(f"{seed} {len(trials)} {group}".encode())
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIAL_COUNT, seed=batch_seed)
    tried_settings = [trial["settings"] for trial in trials]
    samples: list[dict[str, SettingValue]] = []
    with _open_study(sampler=sampler) as study:
        for trial in trials:
            if trial["group"] == group and trial["state"] in _STATES:
                study.add_trial(_to_frozen_trial(trial, distributions))
        for attempt in range(count + _MAX_REPEATED_SAMPLES):
            if attempt == 2 * count:
                # TPE keeps proposing the best of a few discrete values.
                study.sampler = optuna.samplers.RandomSampler(batch_seed)
            params = study.ask(distributions).params
            values = {name: _round_value(value, distributions[name]) for name, value in params.items()}
            if half_count <= len(samples) and attempt < 2 * count:
                values |= {name: samples[len(samples) - half_count][name] for name in shared_names}
            if (settings := parent["settings"] | values) not in (*tried_settings, *samples):
                samples.append(settings)
            if len(samples) == count:
                break
    return samples


def find_pruned_trials(
    batch: Sequence[TrialRecord], earlier_trials: Sequence[TrialRecord]
) -> list[TrialRecord]:
    """Return the trials of `batch` that trail its best or the complete `earlier_trials` on fold 1."""
    complete_trials = [trial for trial in earlier_trials if trial["state"] == "complete"]
    return [trial for trial in batch if _is_behind(trial, batch) or _is_behind(trial, complete_trials)]


def _is_behind(trial: TrialRecord, rivals: Sequence[TrialRecord]) -> bool:
    with _open_study(pruner=optuna.pruners.PercentilePruner(_KEPT_PERCENTILE, n_startup_trials=1)) as study:
        for rival in rivals:
            gain = rival["step_gains"][0]
            study.add_trial(create_trial(value=gain, intermediate_values={0: gain}))
        candidate = study.ask()
        candidate.report(trial["step_gains"][0], 0)
        return candidate.should_prune()


def compute_importances(trials: Sequence[TrialRecord], space: SearchSpace) -> dict[str, float]:
    """Return each setting's share of the effects on the first step's gain, which pruned trials have too.

    A group's share is proportional to the mean squared change from its trials' parents. PED-ANOVA divides it
    among the group's settings, and a group with too few trials for that is listed under its own name.
    """
    weights: dict[str, float] = {}
    for group, ranges in space.items():
        members = [trial for trial in trials if trial["group"] == group and trial["step_gains"]]
        effects = [trial["step_gains"][0] - trials[trial["parent"]]["step_gains"][0] for trial in members]
        if members:
            shares = _compute_shares(group, members, _build_distributions(ranges))
            weights |= {name: share * float(np.mean(np.square(effects))) for name, share in shares.items()}
    total = sum(weights.values())
    names = sorted(weights, key=weights.__getitem__, reverse=True) if total else []
    return {name: weights[name] / total for name in names}


def _compute_shares(
    group: str, trials: Sequence[TrialRecord], distributions: dict[str, BaseDistribution]
) -> dict[str, float]:
    if len(distributions) == 1:
        return dict.fromkeys(distributions, 1)
    if len(trials) < _MIN_TRIALS_FOR_IMPORTANCE:
        return {f"{group} (all settings)": 1}
    with _open_study() as study:
        for trial in trials:
            params = {name: trial["settings"][name] for name in distributions}
            value = trial["step_gains"][0]
            study.add_trial(create_trial(params=params, distributions=distributions, value=value))
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_TOP_QUANTILE)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


@contextmanager
def _open_study(
    sampler: optuna.samplers.BaseSampler | None = None, pruner: optuna.pruners.BasePruner | None = None
) -> Iterator[optuna.Study]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _to_frozen_trial(
    trial: TrialRecord, distributions: dict[str, BaseDistribution]
) -> optuna.trial.FrozenTrial:
    return create_trial(
        state=_STATES[trial["state"]],
        value=trial["gain"],
        params={name: trial["settings"][name] for name in distributions},
        distributions=distributions,
        intermediate_values=dict(enumerate(trial["step_gains"])),
    )


def _build_distributions(ranges: Mapping[str, SearchRange]) -> dict[str, BaseDistribution]:
    return {name: _build_distribution(search_range) for name, search_range in ranges.items()}


def _build_distribution(search_range: SearchRange) -> BaseDistribution:
    if isinstance(search_range, Choices):
        return CategoricalDistribution(search_range.values)
    low, high = search_range.low, search_range.high
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, search_range.is_log)
    return FloatDistribution(low, high, search_range.is_log)


def _round_value(value: SettingValue, distribution: BaseDistribution) -> SettingValue:
    """Round a sampled float, so that the settings that are displayed are those that were tried."""
    if not isinstance(distribution, FloatDistribution):
        return value
    return min(max(float(f"{value:.{_SIGNIFICANT_DIGITS}g}"), distribution.low), distribution.high)
