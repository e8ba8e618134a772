"""Search and sweep settings, and resume experiments."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stocktui.api.context import (
    build_config,
    list_frames,
    list_source_paths,
    open_call_context,
    to_source_list,
)
from stocktui.engine.config.parsing import format_setting_value
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.events import Emit, ignore_event
from stocktui.engine.storage.experiment_directory import require_experiment
from stocktui.engine.workflows.experiments import read_experiment_result, run_experiment

if TYPE_CHECKING:
    from stocktui.engine.data.loader import Source
    from stocktui.engine.reporting.comparison_result import Comparison
    from stocktui.engine.reporting.tuning_result import TuningResult

type SearchRequests = str | Sequence[str] | Mapping[str, str | Sequence[object] | None]


def tune(
    source: Source | Sequence[Source] = (),
    *,
    trials: int | None = None,
    minutes: float | None = None,
    over: SearchRequests = (),
    objective: str | None = None,
    parallel: int | None = None,
    out: str | Path | None = None,
    on_event: Emit = ignore_event,
    cancel: Cancel | None = None,
    **settings: Any,
) -> TuningResult:
    """Search settings on the rows before the test, and then test the best once, beside the defaults.

    `over` has the texts of `--over`, or maps each setting to the text of a range or to a list of values.
    """
    sources = to_source_list(source)
    config = build_config(sources, settings)
    with open_call_context(on_event) as emit:
        from stocktui.engine.workflows.tuning.definition import create_search, parse_requests

        if isinstance(over, Mapping):
            requests = {name: _format_request(values) for name, values in over.items()}
        else:
            requests = parse_requests([over] if isinstance(over, str) else over)
        experiment = create_search(
            config,
            requests,
            objective=objective,
            trial_count=trials,
            minutes=minutes,
            batch_size=parallel,
            output_directory=Path(out) if out else None,
        )
        with experiment.discard_on_input_error():
            run_experiment(experiment, emit, cancel, frames=list_frames(sources))
        return experiment.read_result()


def sweep(
    source: str | Path | Sequence[str | Path] = (),
    *,
    over: str | Sequence[str] | Mapping[str, str | Sequence[object]],
    on_event: Emit = ignore_event,
    cancel: Cancel | None = None,
    **settings: Any,
) -> Comparison:
    """Train a run for each combination of values, and return their scores. Each run is a trial.

    `over` has the texts of `--over`, or maps each of one or two settings to its values.
    """
    config = build_config(list_source_paths(source), settings)
    if isinstance(over, Mapping):
        over = [f"{name}={_format_request(values)}" for name, values in over.items()]
    with open_call_context(on_event) as emit:
        from stocktui.engine.workflows.compare import score_runs
        from stocktui.engine.workflows.sweep import create_sweep, list_sweep_runs, parse_grid

        experiment = create_sweep(config, parse_grid([over] if isinstance(over, str) else over))
        with experiment.discard_on_input_error():
            run_experiment(experiment, emit, cancel)
        return score_runs(list_sweep_runs(experiment))


def _format_request(values: str | Sequence[object] | None) -> str | None:
    if values is None or isinstance(values, str):
        return values
    return ",".join(
        "+".join(map(str, value)) if isinstance(value, list | tuple) else format_setting_value(value)
        for value in values
    )


def resume_experiment(
    experiment: str | Path, *, on_event: Emit = ignore_event, cancel: Cancel | None = None
) -> dict[str, Any]:
    """Finish a search, a sweep or a reproduction, and return what its command prints with `--json`."""
    directory = require_experiment(experiment)
    with open_call_context(on_event) as emit:
        run_experiment(directory, emit, cancel)
        return read_experiment_result(directory)
