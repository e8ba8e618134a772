"""The History pane: the list of stored runs."""

from pathlib import Path
from typing import TYPE_CHECKING

from stocktui.engine.core.text import format_count
from stocktui.ui.panes.base import PanelSpec, PaneSpec
from stocktui.ui.panes.renderables import get_metric_column, get_values
from stocktui.ui.roles import STATUS_ROLES, get_result_role
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column, TableModel, truncate_text

if TYPE_CHECKING:
    from stocktui.engine.workflows.run_listing import RunEntry

MAX_SETTINGS_LENGTH = 24
SCORE_METRICS = ("rmse_ratio", "log_loss_saved", "qlike_saved")
COLUMNS = [
    # The indent aligns the header with labels that follow a two-character marker.
    Column("  Run"),
    Column("Data"),
    Column("Outcome", description="The targets on which the run shows skill, or why there are none"),
    Column("Settings", description="The settings that differ from the parent run, or else from the preset"),
    *map(get_metric_column, SCORE_METRICS),
]


def build_runs_table(state: AppState) -> TableModel:
    from stocktui.engine.workflows.run_listing import list_run_entries

    query = state.history_filter
    entries = list_run_entries(query.split())
    if not entries and query:
        raise NoContentError(
            f"No run matches {query!r}. Press {state.get_key_label('filter')} to change the filter."
        )
    if not entries:
        raise NoContentError(f"No runs yet. Press {state.get_key_label('run')} to start one.")
    title = format_count(len(entries), "run")
    return TableModel(
        COLUMNS,
        rows=[_build_row(state, entry) for entry in entries],
        keys=[str(entry.path) for entry in entries],
        notes=[f"{entry.id}, {entry.status}: {entry.error or entry.settings}" for entry in entries],
        title=f"{title} matching {query!r}" if query else title,
    )


def _build_row(state: AppState, entry: RunEntry) -> list[object]:
    scores = (
        get_values(entry.scores, SCORE_METRICS)
        if entry.status == "done"
        else [BLANK_CELL] * len(SCORE_METRICS)
    )
    return [
        _build_name_cell(state, entry),
        _describe_data(entry),
        _build_outcome_cell(entry),
        Cell(entry.varied_settings, "muted", truncate_text(entry.varied_settings, MAX_SETTINGS_LENGTH)),
        *scores,
    ]


def _build_name_cell(state: AppState, entry: RunEntry) -> Cell:
    """Return the run's name or creation time, after its mark number or a bullet if it is displayed."""
    label = entry.name or entry.created[len("YYYY-") : len("YYYY-MM-DDThh:mm")].replace("T", " ")
    if (path := str(entry.path)) in state.marked_runs:
        return Cell(label, "accent", f"{state.marked_runs.index(path) + 1} {label}")
    if state.run is not None and state.run.run_directory.path == entry.path:
        return Cell(label, "primary", f"• {label}")
    return Cell(label, "", f"  {label}")


def _describe_data(entry: RunEntry) -> str:
    if entry.config and entry.config.universe:
        return Path(entry.config.universe).name
    sources = entry.config.sources if entry.config else ()
    symbols = entry.symbols or [Path(source).name for source in sources]
    return format_count(len(symbols), "symbol") if len(symbols) > 1 else "".join(symbols)


def _build_outcome_cell(entry: RunEntry) -> Cell:
    if entry.status == "damaged":
        return Cell(entry.status, "error")
    if entry.leakage_options:
        return Cell(f"{entry.status}, LEAKAGE", "error")
    if entry.status != "done":
        return Cell(entry.status, STATUS_ROLES[entry.status])
    return Cell(entry.outcome, "error" if entry.invalid_reason else get_result_role(entry.result))


PANE_SPEC = PaneSpec(
    description="Every run, newest first. Mark several to compare them.",
    panels={
        "runs": PanelSpec(
            Table,
            "History",
            "Enter reopens a run, or attaches to a running one.",
            build_runs_table,
            on_select="history:reopen_run",
            select_label="opens",
        )
    },
    narrow={"Runs": ["runs"]},
    wide={"Runs": ["runs"]},
    depends_on_run=False,
)
