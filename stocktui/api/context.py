"""Argument conversion and process isolation that the API functions share."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stocktui.api.own_models import resolve_models
from stocktui.engine.config.fractions import parse_fraction_setting
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.process_state import isolate_process_state
from stocktui.engine.events import Emit, Event, Note, ignore_event
from stocktui.engine.reporting.progress import get_warning_text
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.run_index import find_run
from stocktui.engine.workflows.run import Run

if TYPE_CHECKING:
    from stocktui.engine.data.loader import Source

type RunReference = RunDirectory | str | Path


def to_source_list(source: Source | Sequence[Source]) -> list[Source]:
    if isinstance(source, str) or hasattr(source, "columns") or not isinstance(source, Iterable):
        return [source]
    return list(source)


def list_frames(sources: Iterable[Source]) -> list[Source]:
    """Return the `sources` that the `sources` setting cannot name, which are DataFrames."""
    return [item for item in sources if not isinstance(item, str | Path)]


def list_source_paths(source: str | Path | Sequence[str | Path]) -> list[str]:
    """Return `source` as text, for a function that stores it and so cannot accept a DataFrame."""
    sources = to_source_list(source)
    if list_frames(sources):
        raise InputError("This function cannot read a DataFrame. Save it to a file, and pass the path.")
    return list(map(str, sources))


def build_config(sources: Sequence[Source], settings: dict[str, Any]) -> RunConfig:
    """Return the config of an API call. `settings` may come from a run's TOML file, and so have `sources`."""
    names = [str(source) for source in sources if isinstance(source, str | Path)]
    return RunConfig.from_settings(**parse_settings(settings) | ({"sources": names} if sources else {}))


@contextmanager
def open_call_context(on_event: Emit = ignore_event) -> Iterator[Emit]:
    """Yield an event listener that calls `on_event`.

    On exit, restore the process state, and issue the events' warnings in the caller's thread.
    """
    messages: list[str] = []

    def handle_event(event: Event) -> None:
        if message := get_warning_text(event):
            messages.append(message)
        on_event(event)

    with isolate_process_state():
        yield handle_event
    for message in messages:
        # Skips this generator, contextlib and the API function.
        warnings.warn(message, stacklevel=4)


def parse_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of an API call, whose `models` may hold classes and estimators."""
    if isinstance(base_run := settings.get("pretrained"), RunDirectory):
        settings = {**settings, "pretrained": base_run.path}
    values = {name: parse_fraction_setting(name, value) for name, value in settings.items()}
    return values if values.get("models") is None else values | resolve_models(values["models"])


def open_run(run: RunReference) -> Run:
    """Return a stored run by its id, name or directory, or the newest for `last`."""
    if isinstance(run, Run):
        return run
    return Run((run if isinstance(run, RunDirectory) else find_run(run)).path)


def open_with_warnings(run: RunReference, emit: Emit) -> Run:
    """Open `run`, and warn if its results are invalid, as a forecast table has no column for that."""
    stored_run = open_run(run)
    if (summary := stored_run.summary())["flaw"]:
        for text in summary["warnings"]:
            emit(Note(text, warning=True))
    return stored_run
