"""The Training pane's panel for a pretrained run: its base run, and each fold's fine-tuning."""

from rich.text import Text

from stocktui.engine.core.text import format_count
from stocktui.engine.events import FineTuned
from stocktui.ui.panes.base import PanelSpec
from stocktui.ui.panes.renderables import build_grid
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.document_view import Document, DocumentView

_HEADERS = ("Fold", "Test from", "Pretrained to", "Fine-tuning", "Validation loss")


def _format_outcome(event: FineTuned) -> list[str | Text]:
    """Return whether the fine-tuned weights were kept, and their change in the validation loss."""
    if event.gain is None:
        return [Text("not tried", "muted"), ""]
    return [Text("kept", "success") if event.kept else Text("discarded", "muted"), f"{-event.gain:+z.4f}"]


def build_pretraining_document(state: AppState) -> Document:
    from stocktui.engine.storage.pretrained import read_base

    run = state.require_run()
    plan = run.get_plan(state.symbol)
    if plan is None or (base := read_base(run.run_directory)) is None:
        # Raises with a more specific reason if the run has stopped.
        if not run.is_active:
            state.require_results()
        raise NoContentError("This appears when the first fold ends.")
    # The UI thread may add events meanwhile, and a dictionary is copied atomically.
    fine_tunings = state.require_training_history().fine_tunings.copy()
    events_by_fold = sorted({key.fold: event for key, event in fine_tunings.items()}.items())
    rows = [
        [str(fold + 1), plan.fold_starts[fold], event.cutoff, *_format_outcome(event)]
        for fold, event in events_by_fold
    ]
    summary = Text.assemble(
        "Started from run ", (base.run_id, "strong"), f", on {format_count(base.symbol_count, 'symbol')}."
    )
    if rows:
        kept_count = sum(event.kept for _, event in events_by_fold)
        summary.append(f"\nFine-tuning was kept in {kept_count} of {format_count(len(rows), 'fold')}.")
    return Document([summary, "", build_grid(_HEADERS, rows, text_column_count=4)], state.symbol)


PANEL = PanelSpec(
    DocumentView,
    "Pretraining",
    "Each fold starts from the newest network that has seen no later return. Fine-tuning on this stock is "
    "kept only if it clearly lowers the validation loss.",
    build_pretraining_document,
)
