"""The arguments of a search, which are validated and stored before it starts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.training import NetworkSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.models.validation import validate_models
from stocktui.engine.storage.experiment_directory import ExperimentDirectory
from stocktui.engine.storage.search_log import Objective
from stocktui.engine.workflows.tuning.ranges import SearchRange, format_range, parse_range
from stocktui.engine.workflows.tuning.search_space import SearchSpace, build_search_space, select_objective

DEFAULT_TRIAL_COUNT = 20
_MAX_TRIAL_COUNT = 1000
_MAX_DEFAULT_BATCH_SIZE = 4


@dataclass(frozen=True)
class SearchDefinition:
    """`trial_count` includes trial 0. `batch_size` trials are sampled together and trained concurrently."""

    objective: Objective
    space: SearchSpace
    trial_count: int
    minutes: float | None
    batch_size: int

    @property
    def ranges(self) -> dict[str, SearchRange]:
        """The range of every searched setting, whatever its group."""
        return {name: item for ranges in self.space.values() for name, item in ranges.items()}

    @property
    def is_screened(self) -> bool:
        """Whether the first fold trains networks briefly, and then only selects the trials that continue."""
        return self.objective != "trading" and bool(
            self.ranges.keys() & {"window", *NetworkSettings.model_fields}
        )

    @classmethod
    def from_experiment(cls, experiment: ExperimentDirectory) -> Self:
        arguments = experiment.definition["arguments"]
        space = {
            group: {name: parse_range(experiment.config, name, text) for name, text in ranges.items()}
            for group, ranges in arguments["space"].items()
        }
        return cls(**{**arguments, "space": space})


def parse_requests(arguments: Iterable[str]) -> dict[str, str | None]:
    """Parse `NAME=RANGE` and `NAME` strings into the `requests` of `create_search`."""
    parts = (argument.partition("=") for argument in arguments)
    return {name.strip(): text.strip() if separator else None for name, separator, text in parts}


def create_search(
    config: RunConfig,
    requests: Mapping[str, str | None] | None = None,
    *,
    objective: str | None = None,
    trial_count: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    output_directory: Path | None = None,
) -> ExperimentDirectory:
    """Validate the arguments, and create a queued search whose winner is trained in `output_directory`.

    `requests` is as in `build_search_space`. The search ends after `trial_count` trials or `minutes`.
    """
    for name, count in (("trials", trial_count), ("parallel", batch_size)):
        if count is not None and not (isinstance(count, int) and 1 <= count <= _MAX_TRIAL_COUNT):
            raise InputError(f"{name} must be a whole number from 1 to {_MAX_TRIAL_COUNT:,}; got {count!r}.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"minutes must be a number above 0; got {minutes}.")
    if config.leakage_options:
        raise InputError(
            f"A search cannot use {', '.join(config.leakage_options)}: a leakage option rewards the settings "
            "that leak most. Remove it."
        )
    validate_models(config)
    selected_objective = select_objective(config, requests or {}, objective)
    space = build_search_space(config, requests or {}, selected_objective)
    trial_count = trial_count or (_MAX_TRIAL_COUNT if minutes else DEFAULT_TRIAL_COUNT)
    if batch_size is None:
        # The time is checked between batches, and every group should get a batch.
        max_size = 1 if minutes and not config.scheduler else _MAX_DEFAULT_BATCH_SIZE
        batch_size = max(1, min((trial_count - 1) // len(space), max_size))
    arguments = {
        "objective": selected_objective,
        "space": {
            group: {name: format_range(search_range) for name, search_range in ranges.items()}
            for group, ranges in space.items()
        },
        "trial_count": trial_count,
        "minutes": minutes,
        "batch_size": batch_size,
    }
    return ExperimentDirectory.create_experiment("tune", config, arguments, output_directory)
