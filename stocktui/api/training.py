"""Train, resume, audit and reproduce runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stocktui.api.context import (
    RunReference,
    build_config,
    list_frames,
    list_source_paths,
    open_call_context,
    open_run,
    parse_settings,
    to_source_list,
)
from stocktui.api.own_models import ModelList, resolve_models
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.events import Emit, ignore_event
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.run import Run

if TYPE_CHECKING:
    from stocktui.engine.data.loader import Source
    from stocktui.engine.reporting.paper_result import PaperResult
    from stocktui.engine.workflows.audit import AuditResult


def run(
    source: Source | Sequence[Source] = (),
    *,
    out: str | Path | None = None,
    on_event: Emit = ignore_event,
    cancel: Cancel | None = None,
    **settings: Any,
) -> Run:
    """Train, score and return a run. `out` is its directory. `on_event` is called from worker threads."""
    sources = to_source_list(source)
    config = build_config(sources, settings)
    with (
        RunDirectory.create(config, Path(out) if out else None).discard_on_input_error() as directory,
        open_call_context(on_event) as emit,
    ):
        from stocktui.engine.workflows import train

        return train.train_run(config, emit, cancel, directory, list_frames(sources))


def allow_models(models: ModelList) -> None:
    """Let this process use `models`, given as in `run`, to resume stored runs and to predict from them."""
    resolve_models(models)


def resume(run: RunReference, *, on_event: Emit = ignore_event, cancel: Cancel | None = None) -> Run:
    """Rebuild a run's damaged files, and finish the run from its checkpoints."""
    with open_call_context(on_event) as emit:
        from stocktui.engine.workflows.repair import resume_run

        return resume_run(open_run(run), emit, cancel)


def audit(source: str | Path | Sequence[str | Path] = (), **settings: Any) -> AuditResult:
    """Test for look-ahead: perturb and remove later rows, and report each earlier value that changes."""
    with open_call_context() as emit:
        from stocktui.engine.workflows.audit import run_audit

        sources = list_source_paths(source)
        return run_audit(build_config(sources, settings), emit)


def reproduce(
    paper: str,
    source: str | Path | None = None,
    *,
    as_written: bool = False,
    ablate: bool = False,
    **settings: Any,
) -> PaperResult:
    """Run `paper`, `lstm-tcn` or `lstm-rf-df`, as written and, unless `as_written`, leak-free too."""
    with open_call_context() as emit:
        from stocktui.engine.workflows.reproduce import reproduce_paper

        sources = list_source_paths(() if source is None else source)
        return reproduce_paper(paper, sources, parse_settings(settings), as_written, ablate, emit)
