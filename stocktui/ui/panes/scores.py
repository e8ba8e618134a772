"""The Scores pane: the leaderboard, the verdicts in full and the classification metrics."""

from functools import partial
from typing import TYPE_CHECKING

from rich.columns import Columns
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.text import Text

from stocktui.engine.reporting import summary_tables
from stocktui.engine.reporting.metric_definitions import METRICS, PRICE_FORMAT
from stocktui.engine.reporting.result_labels import TARGET_LABELS
from stocktui.ui.charts.bar_chart import Bar, BarChart
from stocktui.ui.panes import ranking
from stocktui.ui.panes.base import PanelSpec, PaneSpec, ViewSet
from stocktui.ui.panes.renderables import (
    build_bullet_list,
    build_definition_list,
    build_grid,
    build_model_cell,
    build_result_cell,
    get_metric_column,
    get_metric_terms,
    get_model_role,
    get_values,
)
from stocktui.ui.panes.watchlist import MEMBERS_PANEL
from stocktui.ui.roles import get_verdict_role
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.styles import get_shade_role
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import Column, TableModel

if TYPE_CHECKING:
    from stocktui.engine.storage.summary_schema import RunSummary

BAR_CHART_METRICS = ("r2", "log_loss_saved", "qlike_saved", "accuracy", "rmse", "mape_pct")
VERDICT_METRICS = ("r2", "accuracy", "log_loss_saved", "qlike_saved", "tries")
CLASS_COUNT_LABELS = {"direction": "two", "classes": "four"}
BAR_CHART_WIDTH = 36


def _get_summary(state: AppState) -> RunSummary:
    return state.require_results().summary


def _format_test_dates(summary: RunSummary) -> str:
    """Return the first clause of the test period's description: the day count and the date range."""
    return summary_tables.describe_test_period(summary).partition(";")[0]


def build_leaderboard_table(state: AppState) -> TableModel:
    summary = _get_summary(state)
    keys = (*summary_tables.LEADERBOARD_METRICS, *summary_tables.EXTRA_METRICS)
    columns = [
        Column("Model", description="★ marks the primary model. Enter shows a model in the other panes"),
        *map(get_metric_column, keys),
        *(
            Column(target.capitalize(), description=f"The test on {label}; Holm-adjusted except for ★")
            for target, label in TARGET_LABELS.items()
        ),
    ]
    suspected_tests = {
        (verdict["model"], target)
        for target, verdict in summary["verdicts"].items()
        if verdict["likely_leak"]
    }
    rows = [
        [
            build_model_cell(entry["model"], state.config),
            *get_values(entry, keys),
            *(
                build_result_cell(entry["results"].get(target), (entry["model"], target) in suspected_tests)
                for target in TARGET_LABELS
            ),
        ]
        for entry in summary["leaderboard"]
    ]
    models = [entry["model"] for entry in summary["leaderboard"]]
    return TableModel(columns, rows, models, title=_format_test_dates(summary))


def build_metric_bars_document(state: AppState) -> Document:
    leaderboard = _get_summary(state)["leaderboard"]
    charts = []
    for key in BAR_CHART_METRICS:
        metric = METRICS[key]
        bars = [
            Bar(model, value, get_model_role(model, state.config))
            for model, value in (get_values(entry, ("model", key)) for entry in leaderboard)
            if value is not None
        ]
        if bars:
            direction = "higher" if metric.preferred_sign > 0 else "lower"
            title = Text.assemble((metric.label, "strong"), (f"  {direction} is better", "muted"))
            chart = BarChart(bars, "#.5g" if metric.format_spec == PRICE_FORMAT else metric.format_spec)
            charts.append(Constrain(Group(title, chart, ""), BAR_CHART_WIDTH))
    columns = Columns(charts, padding=(0, 2), width=BAR_CHART_WIDTH)
    return Document([columns], terms=get_metric_terms(*BAR_CHART_METRICS))


def build_verdicts_document(state: AppState) -> Document:
    summary = _get_summary(state)
    rows = [
        (Text(target, get_verdict_role(verdict)), verdict["text"])
        for target, verdict in summary["verdicts"].items()
    ]
    if verdict := summary["ranking"]:
        row = (Text("ranking", get_verdict_role(verdict)), verdict["text"])
        rows.insert(0 if state.is_universe_run else len(rows), row)
    return Document(
        [build_definition_list(rows), build_bullet_list(summary_tables.list_warnings(summary), "warning")],
        _format_test_dates(summary),
        terms=get_metric_terms(*VERDICT_METRICS),
    )


def build_yearly_table(state: AppState) -> TableModel:
    summary = _get_summary(state)
    keys = (*summary_tables.YEARLY_METRICS, *summary_tables.YEARLY_RISK_METRICS)
    rows = [[str(entry["year"]), *get_values(entry, keys)] for entry in summary["by_year"]]
    return TableModel([Column("Year"), *map(get_metric_column, keys)], rows, title=summary["headline"])


def build_confusion_document(target: str, state: AppState) -> Document:
    """Return the displayed model's confusion matrix and class metrics for "direction" or "classes"."""
    summary, model = _get_summary(state), state.displayed_model
    classification = summary["classification"].get(model, {}).get(target)
    if not classification:
        raise NoContentError(
            f"{model} does not predict {TARGET_LABELS[target]}. "
            f"Press {state.get_key_label('model')} to show the next model."
        )
    class_labels = [name.replace("_", " ") for name in classification["per_class"]]
    rows: list[list[str | Text]] = [
        [label, *(Text(f"{count:>7,} ", get_shade_role(count / max(sum(counts), 1))) for count in counts)]
        for label, counts in zip(class_labels, classification["confusion"], strict=True)
    ]
    class_table = summary_tables.build_class_table(summary, model, target)
    blocks: list[RenderableType] = [
        build_grid(["actual ↓ predicted →", *class_labels], rows),
        "",
        build_grid(class_table.headers, class_table.rows),
    ]
    title = f"{model} · accuracy {classification['accuracy']:.1%}"
    return Document(blocks, title, terms=get_metric_terms(*summary_tables.CLASS_METRICS))


def build_class_metrics_table(state: AppState) -> TableModel:
    rows = []
    for target, class_count in CLASS_COUNT_LABELS.items():
        for model, classifications in _get_summary(state)["classification"].items():
            if classification := classifications.get(target):
                model_cell = build_model_cell(model, state.config)
                scores_by_class = {"average": classification["average"], **classification["per_class"]}
                rows += [
                    [
                        model_cell,
                        class_count,
                        name.replace("_", " "),
                        *get_values(scores, summary_tables.CLASS_METRICS),
                    ]
                    for name, scores in scores_by_class.items()
                ]
    columns = [
        Column("Model"),
        Column("Classes"),
        Column("Class"),
        *map(get_metric_column, summary_tables.CLASS_METRICS),
    ]
    return TableModel(columns, rows)


_CONFUSION_DESCRIPTION = (
    "The confusion matrix of actual against predicted classes, shaded by the fraction of each row, "
    "and the metrics of each class."
)

_WIDE_VIEWS = {
    "Leaderboard": [*["leaderboard"] * 4, *["verdicts"] * 3],
    "Bars and years": [*["bars"] * 5, *["years"] * 2],
    "Classes": [*["direction direction classes classes classes"] * 5, *["by_class " * 5] * 4],
}

PANE_SPEC = PaneSpec(
    description="Models and baselines are scored on the same test days.",
    panels={
        "leaderboard": PanelSpec(
            Table,
            "Leaderboard",
            "Each model's metrics on the test days.",
            build_leaderboard_table,
            on_select="navigation:select_model",
            select_label="selects",
        ),
        "verdicts": PanelSpec(
            DocumentView,
            "Verdicts",
            "One significance test of the primary model for each target.",
            build_verdicts_document,
        ),
        "bars": PanelSpec(
            DocumentView,
            "Scores compared",
            "The leaderboard as bar charts. Every bar starts at zero.",
            build_metric_bars_document,
        ),
        "years": PanelSpec(
            Table,
            "Year by year",
            "The primary model's metrics by year. Real skill appears in most years.",
            build_yearly_table,
        ),
        "direction": PanelSpec(
            DocumentView, "Up or down", _CONFUSION_DESCRIPTION, partial(build_confusion_document, "direction")
        ),
        "classes": PanelSpec(
            DocumentView, "Four classes", _CONFUSION_DESCRIPTION, partial(build_confusion_document, "classes")
        ),
        "by_class": PanelSpec(
            Table,
            "All models by class",
            "Precision, recall and F1 of every model.",
            build_class_metrics_table,
        ),
        **ranking.PANELS,
        "members": MEMBERS_PANEL,
    },
    narrow={
        "Leaderboard": ["leaderboard"],
        "Verdicts": ["verdicts"],
        "Bars": ["bars"],
        "Years": ["years"],
        "2 classes": ["direction"],
        "4 classes": ["classes"],
        "By class": ["by_class"],
    },
    wide=_WIDE_VIEWS,
    universe=ViewSet(
        narrow={
            "RankIC": ["cumulative_ic"],
            "Verdicts": ["verdicts"],
            "Models": ["ranking_models"],
            "Years": ["ranking_years"],
            "Horizons": ["horizons"],
            "Quantiles": ["quantiles"],
            "Forecasts": ["leaderboard"],
            "Classes": ["classes"],
        },
        wide={
            "Ranking": [
                *["cumulative_ic " * 4 + "members " * 3] * 3,
                *["ranking_models " * 4 + "quantiles " * 3] * 2,
            ],
            "Years and horizons": ["ranking_years", "horizons"],
            **_WIDE_VIEWS,
        },
        large={
            "Ranking": [
                *["cumulative_ic " * 3 + "members members"] * 3,
                *["ranking_models " * 3 + "quantiles quantiles"] * 2,
                *["horizons " * 3 + "ranking_years ranking_years"] * 2,
            ],
            **_WIDE_VIEWS,
        },
    ),
)
