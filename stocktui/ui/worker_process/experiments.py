"""Creating experiments from typed text, in the worker process, because validating them imports models."""

from collections.abc import Callable

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.storage.experiment_directory import ExperimentDirectory
from stocktui.engine.workflows.sweep import create_sweep, parse_grid
from stocktui.engine.workflows.tuning.definition import create_search, parse_requests


def create_typed_sweep(config: RunConfig, parent_id: str, input_text: str) -> ExperimentDirectory:
    """Create the sweep of `config` over the grid in `input_text`."""
    return create_sweep(config, parse_grid(_split_assignments(input_text)), parent_id)


def create_typed_search(config: RunConfig, input_text: str) -> ExperimentDirectory:
    """Create the search from `config` with the budget and ranges in `input_text`."""
    requests = parse_requests(_split_assignments(input_text))
    trial_count = _pop_number(requests, "trials", int)
    minutes = _pop_number(requests, "minutes", float)
    batch_size = _pop_number(requests, "parallel", int)
    objective = requests.pop("objective", None)
    return create_search(
        config, requests, objective=objective, trial_count=trial_count, minutes=minutes, batch_size=batch_size
    )


def _split_assignments(input_text: str) -> list[str]:
    return input_text.replace(", ", ",").split()


def _pop_number[T](requests: dict[str, str | None], name: str, parse: Callable[[str], T]) -> T | None:
    if name not in requests:
        return None
    text = requests.pop(name) or ""
    try:
        return parse(text)
    except ValueError:
        raise InputError(f"{name} must be a number, as in {name}=20; got {text!r}.") from None
