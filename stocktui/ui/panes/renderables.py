"""Table columns, Rich renderables and formats that several panes share."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.table import Table as Grid
from rich.text import Text

from stocktui.engine.core.prediction_schema import BASELINES
from stocktui.engine.reporting.result_labels import RESULT_LABELS, SUSPECTED_LEAKAGE_LABEL
from stocktui.ui.actions import SESSION_STEPS
from stocktui.ui.charts.bar_chart import Bar, BarChart
from stocktui.ui.roles import get_result_role, get_sign_role
from stocktui.ui.state.app_state import AppState
from stocktui.ui.state.error_text import replace_options
from stocktui.ui.styles import get_series_role, to_single_line
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column
from stocktui.ui.widgets.wrapped_text import WrappedText

if TYPE_CHECKING:
    import pandas as pd

    from stocktui.engine.config.run_config import RunConfig

# Metrics whose cells are coloured as a gain or a loss.
_SIGNED_METRICS = ("pred_return", "total_return", "hold_return")


@cache
def get_metric_column(key: str) -> Column:
    from stocktui.engine.reporting.metric_definitions import METRICS, format_metric

    metric = METRICS[key]
    return Column(
        metric.label, partial(format_metric, key), metric.description, signed=key in _SIGNED_METRICS
    )


def get_metric_terms(*keys: str) -> list[tuple[str, str]]:
    """Return the label and description of each metric, for the help screen."""
    from stocktui.engine.reporting.metric_definitions import METRICS

    return [(METRICS[key].label, METRICS[key].description) for key in keys]


def get_model_role(model: str, config: RunConfig) -> str:
    """Return the style role of `model`, which is the same in every pane."""
    models = config.forecast_models
    return "baseline" if model in BASELINES or model not in models else get_series_role(models.index(model))


def build_model_cell(model: str, config: RunConfig) -> Cell:
    """Return a cell with the name of `model`, followed by a star if it is the primary model."""
    label = f"{model} ★" if model == config.primary_model else model
    return Cell(model, get_model_role(model, config), label)


def build_result_cell(result: str | None, is_likely_leak: bool = False) -> Cell:
    if is_likely_leak:
        return Cell(result, "error", SUSPECTED_LEAKAGE_LABEL)
    return Cell(result, get_result_role(result), RESULT_LABELS[result]) if result else BLANK_CELL


def build_quantile_bars(returns: Sequence[float | None]) -> BarChart:
    """Return a bar for each quantile's mean return, with the last (top) quantile first."""
    suffixes = {1: " bottom", len(returns): " top"}
    bars = [
        Bar(f"Q{number}{suffixes.get(number, '')}", value, get_sign_role(value))
        for number, value in enumerate(returns, 1)
    ]
    return BarChart(bars[::-1], "+.3%")


def format_date_labels(dates: pd.Index | pd.Series) -> list[str]:
    from stocktui.engine.arrays import to_date_array

    return to_date_array(dates).astype(str).tolist()


def get_price_format(prices: pd.Series) -> str:
    """Return a format spec with two decimals, or four significant digits if the median price is below 1."""
    return ",.2f" if prices.abs().median() >= 1 else "#.4g"


def build_heading(text: str) -> Text:
    return Text(text, "strong")


def build_session_steps(state: AppState) -> WrappedText:
    """Return the keys of a typical session, in order."""
    steps = [
        Text.assemble((state.get_key_label(action_id), "accent"), f" {label}")
        for action_id, label in SESSION_STEPS.items()
    ]
    return WrappedText(steps, " → ", " → ")


def build_definition_list(rows: Iterable[tuple[RenderableType, RenderableType]], role: str = "muted") -> Grid:
    """Return a grid of (term, definition) rows. Terms have the style `role`, and definitions wrap."""
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(style=role, no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


def build_bullet_list(lines: Iterable[str], role: str = "") -> Grid:
    grid = Grid.grid(padding=(0, 1))
    grid.add_column(style="muted")
    grid.add_column(overflow="fold", style=role or None)
    for line in lines:
        grid.add_row("•", replace_options(line))
    return grid


def build_grid(
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], text_column_count: int = 1
) -> Grid:
    """Return a static table whose first `text_column_count` columns are left-aligned."""
    grid = Grid(box=None, pad_edge=False, header_style="muted")
    for index, header in enumerate(headers):
        grid.add_column(
            to_single_line(header), justify="left" if index < text_column_count else "right", overflow="fold"
        )
    for row in rows:
        grid.add_row(*row)
    return grid


def get_values(row: Mapping[str, Any], keys: Iterable[str]) -> list[Any]:
    """Return the value of each key in `row`, with None for a missing key."""
    return [row.get(key) for key in keys]
