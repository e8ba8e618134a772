"""The report on a forward test as sentences and tables, for the command and the app."""

from typing import Any, NamedTuple

from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.reporting.metric_definitions import NOT_AVAILABLE, format_number
from stocktui.engine.reporting.summary_tables import TextTable
from stocktui.engine.storage.forward_report import DecayEntry, ForwardReport, RollingEntry

#: The label and the number format of each rolling series, by its key in `DecayEntry`.
SERIES_LABELS = {
    "rank_ic": ("RankIC", "+.3f"),
    "coverage": ("Interval coverage", ".1%"),
    "drift": ("Feature drift (PSI)", ".3f"),
}


class PortfolioCurves(NamedTuple):
    """The cumulative returns on each of `dates`."""

    dates: list[str]
    strategy: list[float]
    benchmark: list[float]
    benchmark_label: str


def get_portfolio_curves(portfolio: dict[str, Any]) -> PortfolioCurves:
    """Return the paper portfolio beside its index with dividends, or else the backtest's benchmark."""
    rows = portfolio["relative_curves"]
    strategy, benchmark = (
        [row[key] / rows[0][key] - 1 for row in rows] for key in ("equity", "benchmark_with_dividends")
    )
    return PortfolioCurves(
        [row["date"] for row in rows], strategy, benchmark, portfolio["relative"]["benchmark"]
    )


def describe_portfolio(portfolio: dict[str, Any]) -> list[str]:
    """Compare with the backtest's benchmark, and then with the run's index if it has one."""
    relative = portfolio["relative"]
    has_index = relative["benchmark"] != portfolio["benchmark"]
    return [portfolio["text"], relative["text"]] if has_index else [portfolio["text"]]


def get_series(decay: DecayEntry) -> dict[str, RollingEntry]:
    """Return the series that have a day, by their keys in `SERIES_LABELS`."""
    series = {"rank_ic": decay["rank_ic"], "coverage": decay["coverage"], "drift": decay["drift"]}
    return {key: entry for key, entry in series.items() if entry}


def describe_record(report: ForwardReport) -> str:
    record, missed_dates = report["record"], report["missed"]
    counts = f"{record['scored']:,} scored, {record['waiting']:,} pending"
    if report["replayed"]:
        return f"Replay to {report['session']}, not a live record: {counts}."
    text = f"Forward test: {counts}, {record['late']:,} made too late to count."
    if missed_dates:
        text += (
            f" No live forecast on {format_count(len(missed_dates), 'night')}: {format_list(missed_dates)}."
        )
    return text


def build_decay_table(decay: DecayEntry) -> TextTable:
    rows = []
    for key, entry in get_series(decay).items():
        label, number_format = SERIES_LABELS[key]
        value, low, high = (
            format_number(values[-1], number_format) for values in (entry["values"], entry["lo"], entry["hi"])
        )
        day_count = entry["window"] if key == "drift" else min(entry["window"], len(entry["dates"]))
        expected = NOT_AVAILABLE if entry["state"] == "unknown" else f"{low} to {high}"
        rows.append([label, entry["state"], f"{day_count}", value, expected])
    return TextTable("Decay", ["Measure", "State", "Days", "Now", "95% range"], rows, 2)


def list_drifted_features(decay: DecayEntry) -> list[str]:
    """Return the features above their range if the mean PSI is too. A few exceed theirs by chance."""
    if not decay["drift"] or decay["drift"]["state"] != "above":
        return []
    return [entry["name"] for entry in decay["features"] if (entry["psi"] or 0) > (entry["hi"] or 0)]
