"""The Watchlist pane's panels for the forward test: its state, the paper portfolio and the decay."""

from functools import partial

from rich.console import RenderableType
from rich.text import Text

from stocktui.engine.core.text import format_list
from stocktui.engine.reporting import forward_tables, summary_tables
from stocktui.engine.storage.forward_report import ForwardReport, get_record_directory, read_report
from stocktui.ui.charts.figure import Band, Figure, Series
from stocktui.ui.panes.base import PanelSpec
from stocktui.ui.panes.renderables import build_bullet_list, build_grid, build_heading
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView

_ALARM_ROLES = {"firing": "error", "quiet": "success", "unarmed": "muted"}


def _require_report(state: AppState) -> ForwardReport:
    """Return the report on the live forward test, or that on a replay until a live forecast is scored."""
    run = state.require_results().run_directory
    report = read_report(run)
    if not (report and report["record"]["scored"]):
        report = read_report(run, is_replay=True) or report
    if not report:
        raise NoContentError(
            f"No forward test yet. Run `stocktui evening {run.id}` after each session, "
            "or try past nights with --replay DATE."
        )
    return report


def _get_title(report: ForwardReport) -> str:
    return f"{'replayed' if report['replayed'] else 'live'} to {report['session']}"


def build_status_document(state: AppState) -> Document:
    report = _require_report(state)
    decay, summary = report["decay"], report["record"]["summary"]
    blocks: list[RenderableType] = [
        Text(decay["alarm"]["text"], _ALARM_ROLES[decay["alarm"]["state"]]),
        Text(forward_tables.describe_record(report)),
    ]
    if (table := forward_tables.build_decay_table(decay)).rows:
        rows: list[list[str | Text]] = [
            [label, Text(range_state, "warning" if range_state in ("below", "above") else "muted"), *values]
            for label, range_state, *values in table.rows
        ]
        blocks += ["", build_grid(table.headers, rows, table.text_column_count)]
    if names := forward_tables.list_drifted_features(decay):
        blocks.append(Text(f"Drifted most: {format_list(names)}.", "warning"))
    if portfolio := report["portfolio"]:
        blocks += [
            "",
            build_heading("Paper portfolio"),
            *map(Text, forward_tables.describe_portfolio(portfolio)),
        ]
    if summary:
        verdicts = summary_tables.list_verdicts(summary)
        blocks += ["", build_heading("Verdicts"), build_bullet_list(verdict["text"] for verdict in verdicts)]
        blocks += [Text(warning, "warning") for warning in summary_tables.list_warnings(summary)]
    return Document(blocks, _get_title(report))


def build_portfolio_figure(state: AppState) -> Figure:
    report = _require_report(state)
    if not (portfolio := report["portfolio"]):
        raise NoContentError("The paper portfolio starts when the first forecast is scored.")
    curves = forward_tables.get_portfolio_curves(portfolio)
    series = [
        Series(curves.benchmark_label, curves.benchmark, "muted"),
        Series("strategy", curves.strategy, "primary"),
    ]
    return Figure(curves.dates, series, format="+.1%", reference_level=0, title=_get_title(report))


def build_rolling_figure(key: str, state: AppState) -> Figure:
    report = _require_report(state)
    _, number_format = forward_tables.SERIES_LABELS[key]
    if not (entry := forward_tables.get_series(report["decay"]).get(key)):
        is_missing = key == "rank_ic" and not state.config.pooled
        raise NoContentError("Only a pooled run has a RankIC." if is_missing else "No day is scored yet.")
    band = None if entry["state"] == "unknown" else Band("95% range", entry["lo"], entry["hi"])
    # The first means cover few days, and their wide range would flatten the rest of the chart.
    visible_count = max(len(entry["dates"]) - entry["window"] // 3, entry["window"] // 3)
    series = [Series(f"{entry['window']} days", entry["values"], "primary")]
    return Figure(
        entry["dates"], series, band, format=number_format, window=visible_count, title=_get_title(report)
    )


def build_alarm_figure(state: AppState) -> Figure:
    report = _require_report(state)
    alarm, rank_ic = report["decay"]["alarm"], report["decay"]["rank_ic"]
    if not (alarm["threshold"] and rank_ic):
        raise NoContentError(alarm["text"])
    fractions = [value / alarm["threshold"] for value in alarm["values"]]
    series = [Series("threshold", [1] * len(fractions), "error"), Series("CUSUM", fractions, "primary")]
    return Figure(rank_ic["dates"], series, format=".0%", title=_get_title(report))


PANELS = {
    "forward_status": PanelSpec(
        DocumentView,
        "Forward test",
        "The forecasts that `stocktui evening` recorded before their outcomes, or else its last replay.",
        build_status_document,
    ),
    "paper_portfolio": PanelSpec(
        Chart,
        "Paper portfolio",
        "The return of the run's strategy on the recorded forecasts, after costs, beside its benchmark.",
        build_portfolio_figure,
    ),
    "rolling_rank_ic": PanelSpec(
        Chart,
        "Rolling RankIC",
        "The mean daily RankIC, and the range that the test period predicts for it.",
        partial(build_rolling_figure, "rank_ic"),
    ),
    "decay_alarm": PanelSpec(
        Chart,
        "Decay alarm",
        "The RankIC's accumulated shortfall below half that of the test period. The alarm fires at 100%.",
        build_alarm_figure,
    ),
    "rolling_coverage": PanelSpec(
        Chart,
        "Interval coverage",
        "The fraction of closes within their 90% interval, and the range that the test period predicts.",
        partial(build_rolling_figure, "coverage"),
    ),
    "feature_drift": PanelSpec(
        Chart,
        "Feature drift",
        "The features' mean population stability index against the test period, and its usual range.",
        partial(build_rolling_figure, "drift"),
    ),
}
VIEW_CONDITIONS = dict.fromkeys(
    ("Paper", "Decay", "Drift"),
    lambda state: state.results and get_record_directory(state.results.run_directory).exists(),
)
NARROW_VIEWS = {
    "Forward": ["forward_status"],
    "Paper": ["paper_portfolio"],
    "Decay": ["rolling_rank_ic", "decay_alarm"],
    "Drift": ["rolling_coverage", "feature_drift"],
}
WIDE_VIEWS = {
    "Forward": ["forward_status paper_portfolio"],
    "Decay": ["rolling_rank_ic decay_alarm", "rolling_coverage feature_drift"],
}
