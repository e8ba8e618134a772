"""Turn scores that were made elsewhere into a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stocktui.api.context import build_config, list_frames, open_call_context, to_source_list
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.events import Emit, Note, ignore_event
from stocktui.engine.workflows.run import Run

if TYPE_CHECKING:
    from stocktui.engine.data.loader import Source
    from stocktui.engine.data.scores import ScoreSource


def import_scores(
    scores: ScoreSource,
    source: Source | Sequence[Source] = (),
    *,
    column: str | None = None,
    out: str | Path | None = None,
    on_event: Emit = ignore_event,
    cancel: Cancel | None = None,
    **settings: Any,
) -> Run:
    """Return a run of `scores`: a file, DataFrame or Series with a score for each date and symbol.

    The date is the last day that the score saw. `source` has the bars, and `out` is the run's directory.
    """
    sources = to_source_list(source)
    config = build_config(sources, settings)
    with open_call_context(on_event) as emit:
        from stocktui.engine.workflows import score_import

        run = score_import.import_scores(
            scores,
            config,
            column=column,
            output_directory=Path(out) if out else None,
            frames=list_frames(sources),
            emit=emit,
            cancel=cancel,
        )
        for text in filter(None, [run.config.scores_leakage, *run.metadata["score_warnings"]]):
            emit(Note(text, warning=True))
        return run
