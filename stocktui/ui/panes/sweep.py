"""The Experiments pane's panels for a sweep: a table of its runs, and heat maps over its grid."""

from itertools import batched
from typing import TYPE_CHECKING

from rich.columns import Columns
from rich.console import Group
from rich.text import Text

from stocktui.engine.reporting.comparison_tables import format_sweep_title
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric
from stocktui.engine.reporting.result_labels import INVALID_REASON_LABELS
from stocktui.ui.panes.renderables import (
    build_grid,
    build_heading,
    get_metric_column,
    get_metric_terms,
    get_values,
)
from stocktui.ui.roles import STATUS_ROLES
from stocktui.ui.state.app_state import AppState, NoContentError, SweepState
from stocktui.ui.styles import get_shade_role
from stocktui.ui.widgets.document_view import Document
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column, TableModel

if TYPE_CHECKING:
    from stocktui.engine.reporting.comparison_result import ComparedRun, Comparison


def _require_sweep(state: AppState) -> SweepState:
    if state.sweep is None:
        raise NoContentError(
            f"Press {state.get_key_label('sweep')} to try several values of one or two settings."
        )
    return state.sweep


def _sort_score_keys(comparison: Comparison) -> list[str]:
    """Return the metric keys, with those whose values differ between runs first."""

    def is_constant(key: str) -> bool:
        return len({run.scores.get(key) for run in comparison.runs} - {None}) < 2

    return sorted(comparison.score_keys, key=is_constant)


def _build_status_cell(run: ComparedRun) -> Cell:
    label = f"{run.status}, {INVALID_REASON_LABELS[run.invalid_reason]}" if run.invalid_reason else run.status
    return Cell(label, STATUS_ROLES[run.status])


def build_sweep_table(state: AppState) -> TableModel:
    sweep = _require_sweep(state)
    comparison = sweep.get_scores()
    keys = _sort_score_keys(comparison)
    rows = [
        [
            # A setting's cell sorts by the index of its value in the grid.
            *(Cell(index, "", value) for index, value in combination),
            _build_status_cell(run),
            *(get_values(run.scores, keys) if run.scores else [BLANK_CELL] * len(keys)),
        ]
        for combination, run in zip(sweep.combinations, comparison.runs, strict=True)
    ]
    return TableModel(
        [*map(Column, sweep.grid), Column("Status"), *map(get_metric_column, keys)],
        rows,
        keys=[str(run_directory.path) for run_directory in sweep.run_directories],
        title=format_sweep_title(comparison),
    )


def _build_heat_cells(key: str, values: list[float | None]) -> list[Text]:
    """Return a cell for each value of the metric `key`, shaded from the worst value to the best."""
    sign = METRICS[key].preferred_sign
    signed_values = [value * sign for value in values if value is not None]
    worst = min(signed_values)
    value_range = (max(signed_values) - worst) or 1
    return [
        Text("·", "muted")
        if value is None
        else Text(f" {format_metric(key, value)} ", get_shade_role((value * sign - worst) / value_range))
        for value in values
    ]


def build_heat_maps_document(state: AppState) -> Document:
    """Return one heat map per metric. The last setting of the grid varies across the columns."""
    sweep = _require_sweep(state)
    comparison = sweep.get_scores()
    # The raw hit rate is omitted: it rises with the horizon for a model that always predicts a rise.
    keys = [key for key in _sort_score_keys(comparison) if METRICS[key].preferred_sign and key != "accuracy"]
    if not keys:
        raise NoContentError("This appears as the runs finish.")
    *row_settings, (column_setting, column_labels) = sweep.grid.items()
    corner_label, row_labels = f"{column_setting} →", [""]
    if row_settings:
        row_setting, row_labels = row_settings[0]
        corner_label = f"{row_setting} ↓ {corner_label}"
    heat_maps = []
    for key in keys:
        cells = _build_heat_cells(key, [run.scores.get(key) for run in comparison.runs])
        cell_rows = batched(cells, len(column_labels), strict=True)
        rows: list[list[str | Text]] = [
            [label, *row] for label, row in zip(row_labels, cell_rows, strict=True)
        ]
        grid = build_grid([corner_label, *column_labels], rows)
        heat_maps.append(Group(build_heading(METRICS[key].label), grid, ""))
    columns = Columns(heat_maps, padding=(0, 4))
    return Document([columns], "a stronger shade is better", terms=get_metric_terms(*keys))
