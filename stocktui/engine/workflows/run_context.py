"""A finished run with a newer universe or benchmark than it was trained with."""

from copy import copy
from pathlib import Path

from stocktui.engine.core.errors import InputError
from stocktui.engine.storage.run_directory import RunDirectory


def replace_context(
    run: RunDirectory, universe: str | Path | None, benchmark: str | Path | None
) -> RunDirectory:
    """Return a view of `run` that reads newer bars with `universe` and `benchmark`, where given."""
    changes = {name: value for name, value in {"universe": universe, "benchmark": benchmark}.items() if value}
    for name in changes:
        if not getattr(run.config, name):
            raise InputError(f"The run was trained without a {name}. Train a new run with --{name}.")
    view = copy(run)
    view.config = run.config.with_changes(**changes)
    return view
