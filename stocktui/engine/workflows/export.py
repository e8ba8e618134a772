"""Export a run as CSV, JSON and HTML files."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.config.trading import TradingSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.paths import open_atomic_writer, write_atomically
from stocktui.engine.core.serialization import EXPORT_FORMATS, format_csv, write_predictions_csv
from stocktui.engine.data.holdings import HoldingsSource, read_holdings
from stocktui.engine.evaluation.validity import assess_validity
from stocktui.engine.reporting.html_report import render_html_report
from stocktui.engine.reporting.order_result import OrdersResult
from stocktui.engine.reporting.result_labels import SURVIVORSHIP_LABEL
from stocktui.engine.reporting.run_document import build_run_json
from stocktui.engine.reporting.trading_sections import TradingReport
from stocktui.engine.storage.forward_test import ForwardTestLog
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import RankingEntry, RunSummary
from stocktui.engine.storage.trials import record_trial
from stocktui.engine.workflows.backtest import (
    RunBacktests,
    get_trained_benchmark_config,
    resolve_benchmark,
    run_backtest,
)
from stocktui.engine.workflows.orders import compute_orders
from stocktui.engine.workflows.reevaluation import get_current_summary
from stocktui.engine.workflows.risk import get_backtest_risk

# Names the run and the changed settings of the export in a directory.
_MARKER_FILE = "stocktui-export.txt"
# One file from each group of files that are always written together and that depend on instant settings.
_SETTING_DEPENDENT_FILES = ("report.html", "results.json", "verdicts.csv", "equity.csv", "orders.csv")
# The files that only some exports have. They are deleted if an export with other settings lacks them.
_OPTIONAL_FILES = ("capacity.csv", "start_days.csv", "positions.csv", "risk_positions.csv", "risk_daily.csv")
_VERDICT_COLUMNS = ("result", "short", "text", "estimate", "lo", "hi", "p_value", "days", "baseline", "flaw")

# The content of a file, or a function that writes a file that is too large to hold in memory.
type _Content = str | bytes | Callable[[BinaryIO], None]


def export_run(
    run: RunDirectory,
    output_directory: Path | str | None,
    formats: Iterable[str] = EXPORT_FORMATS,
    config: RunConfig | None = None,
    *,
    orders: OrdersResult | None = None,
    with_capacity: bool = True,
) -> list[Path]:
    """Write `run` in each of `formats`, and return the paths of the files.

    `output_directory` defaults to `stocktui-ID` in the working directory.
    `config` may change the run's score period, trading settings and benchmark, which counts as a trial.
    `with_capacity` applies only to a universe. Only an earlier export of the same run is ever overwritten.
    """
    formats = {name.lower() for name in formats}
    config = resolve_benchmark(config or run.config)
    if not formats or not formats <= set(EXPORT_FORMATS):
        raise InputError(
            f"Cannot export as {', '.join(sorted(formats))!r}. Choose from {', '.join(EXPORT_FORMATS)}."
        )
    get_trained_benchmark_config(run, config).require_instant_changes(run.config)
    predictions = run.predictions()
    trading = _build_trading_report(run, config, orders, with_capacity and bool(config.universe))
    backtest = trading.backtest
    record_trial(run, config)
    summary = get_current_summary(run, config)
    invalid_reason = assess_validity(predictions, config, run.distorted).invalid_reason
    contents: dict[str, _Content] = {}
    if "csv" in formats:
        caveats: dict[str, str] = {"flaw": invalid_reason} if invalid_reason else {}
        if "universe" in summary and summary["universe"]["survivorship_bias"]:
            caveats["warning"] = SURVIVORSHIP_LABEL
        contents["predictions.csv"] = partial(
            write_predictions_csv, _add_columns(predictions, caveats), leakage_options=config.leakage_options
        )
        for name, table in chain(_build_tables(run, summary), _build_trading_tables(trading)):
            contents[name] = format_csv(_add_columns(table, caveats), config.leakage_options)
        if orders:
            contents["orders.csv"] = orders.to_csv()
    if "json" in formats:
        document = {
            **build_run_json(run, summary),
            "flaw": invalid_reason,
            "config": config.model_dump(mode="json"),
            "backtest": backtest.to_summary_json() if backtest else None,
            "backtest_error": trading.backtest_error,
            "risk": trading.risk.to_summary_json() if trading.risk else None,
            "orders": orders.to_json() if orders else None,
        }
        contents["results.json"] = json.dumps(document, allow_nan=False, indent=1)
    if "html" in formats:
        contents["report.html"] = render_html_report(run, config, summary, predictions, trading)
    changes = "".join(f"{name}={value}\n" for name, value in config.get_differences(run.config).items())
    directory = Path(output_directory or f"stocktui-{run.id}")
    return _write_files(directory, contents, f"Exported from stocktui run {run.id}\n", changes)


def plan_exported_orders(
    run: RunDirectory,
    config: RunConfig,
    cash: float | None,
    holdings: HoldingsSource | None,
    signal_date: date | str | None,
) -> OrdersResult | None:
    """Return the `orders` argument of `export_run` for an account with `cash`, or None without `cash`."""
    if cash is None:
        if holdings is not None or signal_date:
            raise InputError("--holdings and --date apply to orders, which also need --cash.")
        return None
    positions = [] if holdings is None else read_holdings(holdings)
    config = get_trained_benchmark_config(run, config)
    return compute_orders(run, positions, cash, config=config, signal_date=signal_date)


def _build_trading_report(
    run: RunDirectory, config: RunConfig, orders: OrdersResult | None, with_capacity: bool
) -> TradingReport:
    """A backtest that fails is reported in the result, unless `config` changes a trading setting."""
    risk = orders.risk if orders else None
    try:
        backtest = run_backtest(run, config, with_capacity=with_capacity)
    except InputError as error:
        if config.get_differences(run.config).keys() & {"benchmark", *TradingSettings.model_fields}:
            raise
        return TradingReport(None, str(error), risk, orders)
    if risk is None:
        risk = get_backtest_risk(RunBacktests(run), config)
    return TradingReport(backtest, "", risk, orders)


def _add_columns(table: pd.DataFrame, values: Mapping[str, str]) -> pd.DataFrame:
    """Add a constant column for each of `values`, unless `table` already has the column."""
    return table.assign(**{name: value for name, value in values.items() if name not in table})


def _build_tables(run: RunDirectory, summary: RunSummary) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the file name and table of each CSV file of scores and next forecasts."""
    ranking = summary["ranking"] if "universe" in summary else None
    if ranking:
        yield from _build_ranking_tables(ranking)
    yield "next.csv", run.next()
    yield "leaderboard.csv", pd.json_normalize(summary["leaderboard"], sep="_")
    yield "by_year.csv", pd.DataFrame(summary["by_year"])
    yield "verdicts.csv", _build_verdict_table(summary)
    forward_test = ForwardTestLog(run).read_table()
    if len(forward_test):
        timestamps = forward_test["made_at"].dt.strftime("%Y-%m-%dT%H:%M:%SZ")
        yield "record.csv", forward_test.assign(made_at=timestamps)


def _build_trading_tables(trading: TradingReport) -> Iterator[tuple[str, pd.DataFrame]]:
    optional_tables: dict[str, pd.DataFrame] = {}
    if risk := trading.risk:
        optional_tables |= {"risk_positions.csv": risk.positions, "risk_daily.csv": risk.daily}
    if backtest := trading.backtest:
        document = backtest.to_summary_json()
        optional_tables |= {f"{key}.csv": pd.DataFrame(document[key]) for key in ("capacity", "start_days")}
        optional_tables["positions.csv"] = backtest.holdings
    yield from ((name, table) for name, table in optional_tables.items() if len(table))
    if backtest:
        yield "turnover.csv", backtest.activity.reset_index()
        yield "relative.csv", backtest.relative_curves.reset_index()
        yield "relative_by_year.csv", pd.json_normalize(backtest.relative["by_year"], sep="_")
        yield "equity.csv", backtest.curves.reset_index()
        yield "trades.csv", backtest.trades


def _build_verdict_table(summary: RunSummary) -> pd.DataFrame:
    """Return each symbol's verdicts or, for a universe, the overall ones with an empty symbol."""
    if "universe" not in summary:
        return pd.DataFrame(
            {"symbol": symbol, "target": target, **verdict}
            for symbol, verdicts in summary["symbols"].items()
            for target, verdict in verdicts.items()
        )
    rows = [{"target": target, **verdict} for target, verdict in summary["verdicts"].items()]
    if ranking := summary["ranking"]:
        primary = ranking["leaderboard"][0]
        rows.insert(0, {"target": "ranking", "estimate": primary["rank_ic"], **primary, **ranking})
    return pd.DataFrame(rows).reindex(columns=["symbol", "target", *_VERDICT_COLUMNS])


def _build_ranking_tables(ranking: RankingEntry) -> Iterator[tuple[str, pd.DataFrame]]:
    entries = ranking["leaderboard"]
    scalar_entries = [
        {key: value for key, value in entry.items() if not isinstance(value, list)} for entry in entries
    ]
    yield (
        "ranking.csv",
        pd.json_normalize(scalar_entries, sep="_").drop(columns="over_baseline", errors="ignore"),
    )
    yield (
        "ranking_by_year.csv",
        pd.DataFrame({"model": entry["model"], **row} for entry in entries for row in entry["by_year"]),
    )
    yield (
        "ranking_by_horizon.csv",
        pd.DataFrame({"model": entry["model"], **row} for entry in entries for row in entry["by_horizon"]),
    )
    quantile_rows = [
        {"model": entry["model"], "quantile": quantile, "return": value}
        for entry in entries
        for quantile, value in enumerate(entry["quantile_returns"], 1)
    ]
    yield "ranking_by_quantile.csv", pd.DataFrame(quantile_rows)
    yield (
        "ranking_daily.csv",
        pd.DataFrame({"date": ranking["dates"], **{entry["model"]: entry["daily"] for entry in entries}}),
    )


def _write_files(directory: Path, contents: Mapping[str, _Content], header: str, changes: str) -> list[Path]:
    """Write `contents` by file name, and a marker file with the run's `header` and setting `changes`."""
    marker = (header + changes).encode()
    marker_path = directory / _MARKER_FILE
    try:
        previous_marker = marker_path.read_bytes() if marker_path.is_file() else b""
        if not previous_marker.startswith(header.encode()):
            _require_absent(directory, [*reversed(list(contents)), _MARKER_FILE], "exists already")
        elif previous_marker != marker:
            stale_names = [name for name in _SETTING_DEPENDENT_FILES if name not in contents]
            problem = "was exported with other settings, and would contradict the new files"
            _require_absent(
                directory, stale_names, problem, "Choose another directory, or export its format too."
            )
            for name in set(_OPTIONAL_FILES) - contents.keys():
                (directory / name).unlink(missing_ok=True)
        for name, content in {_MARKER_FILE: marker, **contents}.items():
            if callable(content):
                with open_atomic_writer(directory / name) as file:
                    content(file)
            else:
                write_atomically(directory / name, content)
    except OSError as error:
        raise InputError(
            f"Cannot write to {directory}: {error.strerror}. Choose another directory."
        ) from None
    return [directory / name for name in contents]


def _require_absent(
    directory: Path, names: Iterable[str], problem: str, fix: str = "Choose another directory."
) -> None:
    for name in names:
        if (directory / name).exists():
            raise InputError(f"{directory / name} {problem}. {fix}")
