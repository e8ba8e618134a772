"""A summary as text tables and labels, for the commands, the app and the report. It imports no pandas."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.evaluation.result_types import TARGETS, VerdictResult
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric
from stocktui.engine.reporting.result_labels import (
    RESULT_LABELS,
    SURVIVORSHIP_LABEL,
    SUSPECTED_LEAKAGE_LABEL,
    TARGET_LABELS,
)
from stocktui.engine.reporting.validity_text import format_invalid_label
from stocktui.engine.storage.summary_schema import ForecastRow, RankingEntry, RunSummary, VerdictEntry

LEADERBOARD_METRICS = ("rmse", "rmse_ratio", "mape_pct", "accuracy", "log_loss_saved", "qlike_saved")
EXTRA_METRICS = ("r2", "return_rmse", "direction_log_loss", "accuracy_4", "log_loss", "qlike", "coverage")
YEARLY_METRICS = ("days", "r2", "accuracy", "frequency_accuracy", "log_loss_saved", "har_log_loss_saved")
YEARLY_RISK_METRICS = ("qlike_saved", "har_qlike_saved", "coverage")
FORECAST_METRICS = ("pred_return", "pred_close", "close_lo", "close_hi", "p_up", "p_big_move", "sigma")
_RANKED_FORECAST_METRICS = ("rank", "pred_return", "pred_close", "p_up", "p_big_move", "sigma")
_MEMBER_FORECAST_METRICS = ("rank", "score", "pred_return", "p_up", "p_big_move", "sigma")
# A longer ranked table shows only this many rows from each of its ends.
_RANKED_END_ROW_COUNT = 10
CLASS_METRICS = ("precision", "recall", "f1", "support")


class TextTable(NamedTuple):
    """The first `text_column_count` columns hold text, and the others hold numbers."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    text_column_count: int = 1


def build_metric_table(
    title: str, text_keys: Sequence[str], metric_keys: Sequence[str], rows: Iterable[Mapping[str, object]]
) -> TextTable:
    """Return a table of `rows` with columns for `text_keys` and for `metric_keys`, keys of `METRICS`."""
    headers = [*(key.capitalize() for key in text_keys), *(METRICS[key].label for key in metric_keys)]
    cells = [
        [*(str(row[key]) for key in text_keys), *(format_metric(key, row.get(key)) for key in metric_keys)]
        for row in rows
    ]
    return TextTable(title, headers, cells, text_column_count=len(text_keys))


def build_leaderboard_table(summary: RunSummary, keys: Sequence[str] = LEADERBOARD_METRICS) -> TextTable:
    return build_metric_table("Scores", ["model"], keys, summary["leaderboard"])


def build_tests_table(summary: RunSummary) -> TextTable:
    rows = [
        [entry["model"], *(RESULT_LABELS[entry["results"][target]] for target in TARGETS)]
        for entry in summary["leaderboard"]
        if entry["results"]
    ]
    return _build_target_table(
        "Each model against the baselines (all but the first Holm-adjusted)", "Model", rows
    )


def build_symbols_table(summary: RunSummary) -> TextTable:
    rows = [
        [symbol, *(verdicts[target]["short"] for target in TARGETS)]
        for symbol, verdicts in summary["symbols"].items()
    ]
    return _build_target_table("Each symbol against the baselines (Holm-adjusted)", "Symbol", rows)


def _build_target_table(title: str, first_header: str, rows: list[list[str]]) -> TextTable:
    headers = [first_header, *(target.capitalize() for target in TARGETS)]
    return TextTable(title, headers, rows, text_column_count=len(headers))


def build_year_table(
    summary: RunSummary, keys: Sequence[str] = (*YEARLY_METRICS, *YEARLY_RISK_METRICS)
) -> TextTable:
    return build_metric_table(f"{summary['headline']} by year", ["year"], keys, summary["by_year"])


def build_class_table(summary: RunSummary, model: str, target: str) -> TextTable:
    """Return precision, recall and F1 on "direction" or "classes", with no rows if `model` predicts none."""
    rows: list[Mapping[str, object]] = []
    if report := summary["classification"].get(model, {}).get(target):
        per_class = report["per_class"]
        rows += [{"class": _format_class_name(name), **scores} for name, scores in per_class.items()]
        total_support = sum(scores["support"] for scores in per_class.values())
        rows.append({"class": "average", "support": total_support, **report["average"]})
    return build_metric_table(f"{model} on {TARGET_LABELS[target]}", ["class"], CLASS_METRICS, rows)


def build_confusion_table(summary: RunSummary, model: str, target: str) -> TextTable:
    class_names, rows = [], []
    if report := summary["classification"].get(model, {}).get(target):
        class_names = [_format_class_name(name) for name in report["per_class"]]
        rows = [
            [name, *(f"{count:,}" for count in counts)]
            for name, counts in zip(class_names, report["confusion"], strict=True)
        ]
    title = f"{model} on {TARGET_LABELS[target]}: confusion matrix"
    return TextTable(title, ["Actual \\ predicted", *class_names], rows)


def _format_class_name(name: str) -> str:
    return name.replace("_", " ")


def format_forecast_date(row: ForecastRow) -> str:
    return f"{row['date']} (provisional)" if row.get("provisional") else row["date"]


def build_forecast_table(
    rows: Sequence[ForecastRow], ranked_keys: Sequence[str] = _RANKED_FORECAST_METRICS
) -> TextTable:
    """Return the table of `rows`. If they all have the same date, it is in the title and has no column."""
    title = f"Next forecast by {rows[0]['model']}" if rows else "No forecast"
    unranked_count = sum(not row["rank"] for row in rows)
    is_ranked = unranked_count < len(rows)
    if is_ranked and unranked_count:
        title += f"; not ranked: {format_count(unranked_count, 'symbol')} whose bars end earlier"
    metric_keys = ranked_keys if is_ranked else FORECAST_METRICS
    dates = [format_forecast_date(row) for row in rows]
    if len(set(dates)) == 1:
        return build_metric_table(f"{title} for {dates[0]}", ["symbol"], metric_keys, rows)
    dated_rows = [{**row, "date": date} for row, date in zip(rows, dates, strict=True)]
    return build_metric_table(title, ["symbol", "date"], metric_keys, dated_rows)


def build_member_forecast_table(rows: Sequence[ForecastRow]) -> TextTable:
    """Return the forecasts of a universe with their scores: only the top and the bottom if there are many."""
    table = build_forecast_table(rows, _MEMBER_FORECAST_METRICS)
    ranked_count = sum(bool(row["rank"]) for row in rows)
    omitted_count = ranked_count - 2 * _RANKED_END_ROW_COUNT
    if omitted_count <= 1:
        return table
    separator = [f"… {omitted_count:,} more", *[""] * (len(table.headers) - 1)]
    lowest_rows = table.rows[ranked_count - _RANKED_END_ROW_COUNT : ranked_count]
    return table._replace(rows=[*table.rows[:_RANKED_END_ROW_COUNT], separator, *lowest_rows])


def describe_test_period(summary: RunSummary) -> str:
    """Return one line with the test dates, the symbol count, the horizon and the trial count."""
    parts = [format_count(summary["days"], "test day")]
    if summary["days"]:
        parts[0] += f", {summary['first_date']} to {summary['last_date']}"
    if universe := summary.get("universe"):
        member_count = format_count(round(universe["mean_member_count"] or 0), "member")
        parts.append(f"{member_count} of {universe['name']} a day, {universe['symbol_count']:,} in all")
    elif len(summary["symbols"]) > 1:
        parts.append(format_count(len(summary["symbols"]), "symbol"))
    if summary["horizon"] > 1:
        parts.append(f"{summary['horizon']} days ahead")
    parts.append(f"{format_count(summary['tries'], 'trial')} on these days")
    return "; ".join(parts)


def is_suspected_leakage(summary: RunSummary) -> bool:
    """Return whether the primary model's hit rate or tradable RankIC is implausibly high."""
    ranking = summary["ranking"]
    return summary["verdicts"]["direction"]["likely_leak"] or bool(ranking and ranking.get("likely_leak"))


def get_overall_result(summary: RunSummary) -> tuple[VerdictResult, str]:
    """Return a run's overall result and a short label for it, as lists of runs show them."""
    if summary["flaw"]:
        return "no_evidence", format_invalid_label(summary["flaw"])
    if is_suspected_leakage(summary):
        return "no_evidence", SUSPECTED_LEAKAGE_LABEL
    if (universe := summary.get("universe")) and (ranking := summary["ranking"]):
        label = f"RankIC {format_metric('reachable_rank_ic', ranking['rank_ic'])}: {ranking['short']}"
        if universe["survivorship_bias"]:
            label += f" ({SURVIVORSHIP_LABEL})"
        return ranking["result"], label
    results = {target: verdict["result"] for target, verdict in summary["verdicts"].items()}
    if summary["ranking"]:
        results["ranking"] = summary["ranking"]["result"]
    if wins := [target for target, result in results.items() if result == "beats_baseline"]:
        return "beats_baseline", f"skill: {', '.join(wins)}"
    if results["close"] == "too_little_data":
        return "too_little_data", RESULT_LABELS["too_little_data"]
    return "no_evidence", "no skill shown"


def list_verdicts(summary: RunSummary) -> list[VerdictEntry | RankingEntry]:
    """Return the verdict on each target and on the ranking, which is first in a universe and else last."""
    verdicts: list[VerdictEntry | RankingEntry] = list(summary["verdicts"].values())
    if summary["ranking"]:
        verdicts.insert(0 if "universe" in summary else len(verdicts), summary["ranking"])
    return verdicts


def list_warnings(summary: RunSummary) -> list[str]:
    """Return the summary's warnings, followed by one that names the failed symbols if there are any."""
    warnings = list(summary["warnings"])
    if failed := summary.get("failed"):
        warnings.append(f"Excluded as unusable: {format_list(failed)}.")
    return warnings
