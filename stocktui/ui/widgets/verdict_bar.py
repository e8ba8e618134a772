"""The content of the verdict bar, which is visible in every pane: the verdicts and the next forecast."""

from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.table import Table as Grid
from rich.text import Text

from stocktui.engine.config.parsing import format_setting_value
from stocktui.engine.core.text import format_count
from stocktui.engine.reporting.result_labels import RESULT_LABELS, SUSPECTED_LEAKAGE_LABEL
from stocktui.engine.reporting.validity_text import format_invalid_label
from stocktui.ui.roles import get_sign_role, get_verdict_role
from stocktui.ui.state.app_state import AppState
from stocktui.ui.state.error_text import replace_options
from stocktui.ui.widgets.wrapped_text import WrappedText

if TYPE_CHECKING:
    from stocktui.engine.storage.summary_schema import ForecastRow, RankingEntry, RunSummary
    from stocktui.ui.state.live_run import LiveRun

LABEL_WIDTH = 7
MAX_LISTED_MEMBERS = 10

type LabelledLine = tuple[str, RenderableType]


def build_pending_verdict(state: AppState) -> RenderableType:
    """Return the bar for a state without results: an error, a key hint or the run's progress."""
    run = state.run
    lines: list[LabelledLine]
    if state.error:
        lines = [("Error", Text(state.error, "error"))]
    elif run is None:
        action = "run the demo"
        if state.draft_config.sources:
            action = f"train on this data, or {state.get_key_label('factor')} to try a factor"
        lines = [("Verdict", Text(f"none yet. Press {state.get_key_label('run')} to {action}.", "muted"))]
    elif run.status == "done":
        lines = [("Verdict", Text("…", "muted")), ("Next", Text("…", "muted"))]
    elif run.is_active:
        lines = _build_progress_lines(run, state.get_key_label("resume"))
    else:
        lines = _build_stopped_lines(run, state.get_key_label("resume"))
    return _build_labelled_grid(lines)


def _build_progress_lines(run: LiveRun, resume_key: str) -> list[LabelledLine]:
    status = "when the run ends"
    if run.planned_fold_count:
        done_count = sum(map(len, run.folds_done.values()))
        status += f": {done_count:,} of {run.planned_fold_count:,} folds done"
    activity = run.progress.activity
    if run.is_queued_elsewhere:
        activity = f"Queued. Press {resume_key} to start it here."
    return [("Verdict", Text(status, "muted")), ("Now", Text(activity, no_wrap=True, overflow="ellipsis"))]


def _build_stopped_lines(run: LiveRun, resume_key: str) -> list[LabelledLine]:
    reason = run.final_message or run.metadata.get("message") or f"The run was {run.status}."
    return [
        ("Stopped", Text(replace_options(reason), "error" if run.status == "failed" else "warning")),
        ("", Text(f"Press {resume_key} to resume. Finished folds are saved.", "muted")),
    ]


def build_final_verdict(state: AppState) -> RenderableType:
    """Return the bar for a finished run. It reads files, so call it in the content worker."""
    from stocktui.engine.reporting.forecast_rows import build_forecast_rows

    results = state.require_results()
    summary = results.summary
    lines: list[LabelledLine] = [("Verdict", _build_verdict_line(summary))]
    forecasts = build_forecast_rows(results.stored.next_forecasts, summary["headline"])
    if state.config.universe and forecasts:
        lines.append(("Next", _build_ranking_line(forecasts)))
    else:
        show_symbol = len(forecasts) > 1 or len(summary["symbols"]) > 1
        lines += [
            ("Next", _build_forecast_line(forecast, show_symbol))
            for forecast in _select_forecasts(forecasts, state.symbol)
        ]
    if changes := results.changed_settings:
        assignments = [
            Text(f"{name}={format_setting_value(value)}", "accent") for name, value in changes.items()
        ]
        lines.append(("Changed", WrappedText(assignments)))
    # With leakage options, the verdict line already says that no result is valid.
    if not summary["shortcuts"]:
        lines += [("Warning", Text(replace_options(warning), "warning")) for warning in summary["warnings"]]
    if state.error:
        lines.append(("Error", Text(state.error, "error")))
    return _build_labelled_grid(lines)


def _build_verdict_line(summary: RunSummary) -> WrappedText:
    items = []
    if len(summary["symbols"]) > 1:
        items.append(Text(format_count(len(summary["symbols"]), "symbol"), "muted"))
    if leakage_options := summary["shortcuts"]:
        items.append(Text(f"none, as leakage options bias this run: {', '.join(leakage_options)}", "error"))
    elif "universe" in summary and (ranking := summary["ranking"]):
        items += _build_universe_items(ranking)
    else:
        if ranking := summary["ranking"]:
            label = _format_ranking_label(ranking)
            items.append(Text.assemble("ranking: ", (label, get_verdict_role(ranking))))
        items += [
            Text.assemble(f"{target}: ", (verdict["short"], get_verdict_role(verdict)))
            for target, verdict in summary["verdicts"].items()
        ]
    items.append(Text(format_count(summary["tries"], "trial"), "muted"))
    return WrappedText(items, " · ", ", ")


def _build_universe_items(ranking: RankingEntry) -> list[Text]:
    """Return the verdict on a universe's ranking, and its RankIC beside the baseline's."""
    items = [Text.assemble("ranking: ", (ranking["short"], get_verdict_role(ranking)))]
    if (rank_ic := ranking["rank_ic"]) is not None:
        items.append(Text.assemble(("RankIC ", "muted"), (f"{rank_ic:+.3f}", "strong")))
        items += [
            Text(f"{entry['model']} {entry['rank_ic']:+.3f}", "muted")
            for entry in ranking["leaderboard"]
            if entry["baseline"] and entry["rank_ic"] is not None
        ]
    return items


def _format_ranking_label(ranking: RankingEntry) -> str:
    if invalid_reason := ranking.get("flaw"):
        return format_invalid_label(invalid_reason)
    if ranking.get("likely_leak"):
        return SUSPECTED_LEAKAGE_LABEL
    return "beats random" if ranking["result"] == "beats_baseline" else RESULT_LABELS[ranking["result"]]


def _select_forecasts(forecasts: list[ForecastRow], symbol: str) -> list[ForecastRow]:
    """Return the forecast of `symbol`, or the top-ranked one if `symbol` is too stale to be ranked."""
    selected = [forecast for forecast in forecasts if forecast["symbol"] == symbol]
    if forecasts and forecasts[0]["rank"] and not any(forecast["rank"] for forecast in selected):
        return forecasts[:1]
    return selected


def _build_ranking_line(forecasts: list[ForecastRow]) -> WrappedText:
    """Return the date of a universe's `forecasts`, which are in rank order, and its highest members."""
    from stocktui.engine.reporting.summary_tables import format_forecast_date

    items = [
        Text(format_forecast_date(forecasts[0]), "strong"),
        Text(f"highest of {len(forecasts):,}:", "muted"),
        *(Text(forecast["symbol"]) for forecast in forecasts[:MAX_LISTED_MEMBERS]),
    ]
    return WrappedText(items, " ", is_single_line=True)


def _build_forecast_line(forecast: ForecastRow, show_symbol: bool) -> WrappedText:
    from stocktui.engine.reporting.metric_definitions import format_metric
    from stocktui.engine.reporting.summary_tables import format_forecast_date

    prefix = f"{forecast['symbol']} " if show_symbol else ""
    point_forecast = Text.assemble(prefix, (format_forecast_date(forecast), "strong"))
    if forecast["pred_close"] is not None:
        predicted_return = forecast["pred_return"]
        point_forecast.append(f" {format_metric('pred_close', forecast['pred_close'])}", "strong")
        point_forecast.append(
            f" {format_metric('pred_return', predicted_return)}", get_sign_role(predicted_return)
        )
    items = [point_forecast]
    if forecast["rank"]:
        items.append(Text.assemble(("rank ", "muted"), format_metric("rank", forecast["rank"])))
    if forecast["close_lo"] is not None:
        lower = format_metric("close_lo", forecast["close_lo"])
        upper = format_metric("close_hi", forecast["close_hi"])
        items.append(Text.assemble(("90% ", "muted"), f"{lower}–{upper}"))
    for label, probability in (("up ", forecast["p_up"]), ("big move ", forecast["p_big_move"])):
        if probability is not None:
            items.append(Text.assemble((label, "muted"), f"{probability:.0%}"))
    return WrappedText(items)


def _build_labelled_grid(lines: list[LabelledLine]) -> Grid:
    grid = Grid.grid(padding=(0, 1), expand=True)
    grid.add_column(style="primary", width=LABEL_WIDTH)
    grid.add_column(ratio=1, overflow="fold")
    for line in lines:
        grid.add_row(*line)
    return grid
