"""The daily update: read newer bars, refit if that is due, forecast, score, and plan the orders."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from threading import Event as ThreadEvent
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import pandas as pd

from stocktui.engine.config.demo import DEMO_UNIVERSE
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.concurrency import POLL_INTERVAL_SECONDS
from stocktui.engine.core.errors import InputError, LateDataError, StocktuiError
from stocktui.engine.core.full_disk import build_disk_full_error
from stocktui.engine.core.paths import delete_partial_files, write_if_changed
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.calendars import is_provisional
from stocktui.engine.data.holdings import Position
from stocktui.engine.data.loader import Source
from stocktui.engine.data.samples import SIMULATED
from stocktui.engine.data.universe import find_last_session
from stocktui.engine.events import Emit, Event, Note, UnitFailed, ignore_event
from stocktui.engine.reporting.forecast_rows import build_forecast_rows
from stocktui.engine.reporting.order_result import OrdersResult
from stocktui.engine.storage.forward_history import ForwardHistory
from stocktui.engine.storage.forward_report import ForwardReport
from stocktui.engine.storage.forward_test import ForwardTestLog
from stocktui.engine.storage.refits import Refits
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import ForecastRow
from stocktui.engine.training.inference import group_by_unit, predict_from_saved_models
from stocktui.engine.workflows.forward_test import report_forward_test
from stocktui.engine.workflows.inspection import SourceFailure
from stocktui.engine.workflows.nightly_bars import DayStatus, get_day_status, validate_bars
from stocktui.engine.workflows.orders import plan_signal_day, validate_account
from stocktui.engine.workflows.predict import list_forecast_symbols, load_current_bars
from stocktui.engine.workflows.reevaluation import read_summary
from stocktui.engine.workflows.scheduled_forecasts import (
    ScheduledForecaster,
    find_previous_origin,
    read_stored_forecasts,
)
from stocktui.engine.workflows.signal_day import SignalDay


class LiveForecastRow(ForecastRow):
    # Whether the forecast was made before its deadline, and so counts in the forward test.
    live: bool


class ReplayEntry(TypedDict):
    first_night: str
    nights: int
    # The nights that were computed again from only their own past.
    verified_nights: list[str]
    # The cutoffs of the folds that the replay fitted.
    refits: list[str]
    predictions_file: str


class DailyUpdateResult(ForwardReport):
    """The JSON of `stocktui evening`."""

    status: DayStatus | Literal["replayed"]
    run_dir: str
    # The primary model.
    headline: str
    # The leakage options that are enabled.
    shortcuts: list[str]
    # The invalid reason and the warnings of the run's summary.
    flaw: str
    warnings: list[str]
    next: list[LiveForecastRow]
    failed: list[SourceFailure]
    # The messages of the failed downloads, in whose place the cache was used.
    download_failures: list[str]
    # The JSON of `stocktui orders`, and in `file` the path of its CSV file.
    orders: NotRequired[dict[str, Any]]
    replay: NotRequired[ReplayEntry]


class OrderRequest(NamedTuple):
    """The account to plan orders for. `config` may change the run's instant settings."""

    positions: Sequence[Position]
    cash: float
    config: RunConfig
    limit_offset: float | None = None


class FailureCollector:
    """An `Emit` that forwards events to `emit`, and remembers the failed symbols and downloads."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.failures: list[SourceFailure] = []
        self.download_failures: list[str] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, UnitFailed):
            self.failures.append(SourceFailure(source=event.unit, message=event.message))
        elif isinstance(event, Note) and event.is_download_failure:
            self.download_failures.append(event.text)
        self._emit(event)


def run_daily_update(
    run: RunDirectory,
    sources: Sequence[Source] = (),
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
    now: datetime | None = None,
    order_request: OrderRequest | None = None,
    on_orders: Callable[[OrdersResult], None] | None = None,
) -> DailyUpdateResult:
    """Forecast each symbol that has current, complete bars. Raise `LateDataError` if no symbol has them.

    Each step writes its own files atomically, and the next call continues after the last finished one.
    `on_orders` receives the orders for `order_request`.
    """
    if order_request:
        validate_account(run, order_request.config, order_request.cash)
    cancel, collector, log = cancel or ThreadEvent(), FailureCollector(emit), ForwardTestLog(run)
    # With explicit sources, `load_current_bars` ignores the run's end date and raises on a read error.
    sources = sources or run.config.sources
    with acquire_update_lock(run, log, emit, cancel):
        start_time = pd.Timestamp(now or datetime.now(UTC))
        held_symbols = [position.symbol for position in order_request.positions] if order_request else []
        bars = load_current_bars(run, sources, collector, cancel, held_symbols=held_symbols)
        status: DayStatus
        if all(isinstance(source, str) and source in (*SIMULATED, DEMO_UNIVERSE) for source in sources):
            text = "The simulated samples have no current date, so nothing is recorded. Try --replay."
            emit(Note(text, warning=True))
            symbols, status = list_forecast_symbols(run, bars), "done"
            since = find_previous_origin(run.next(), find_last_session(bars.values()))
            forecasts = predict_from_saved_models(run, bars, emit, cancel, since=since).assign(live=False)
            signal_forecasts = pd.concat([forecasts, run.next()])
        else:
            bars, symbols, status = _validate_update(run, bars, start_time, collector)
            _extend_forward_test(run, log, bars, symbols, collector, cancel, now)
            for unit in group_by_unit(run.config, bars):
                Refits(run).delete_replaced(unit)
            forecasts = log.read_table()
            signal_forecasts = read_stored_forecasts(run, log) if order_request else forecasts
        orders = None
        if order_request:
            orders = _plan_orders(run, bars, signal_forecasts, order_request, now)
            orders_path = log.directory / "orders" / f"{orders.execution_date}.csv"
            write_if_changed(orders_path, orders.to_csv().encode())
            if on_orders:
                on_orders(orders)
        report = report_forward_test(run, log, bars, emit)
    result = build_update_result(
        run, report, status, forecasts, {name: bars[name] for name in symbols}, collector
    )
    if orders:
        result["orders"] = {**orders.to_json(), "file": str(orders_path)}
    return result


@contextmanager
def acquire_update_lock(run: RunDirectory, log: ForwardTestLog, emit: Emit, cancel: Cancel) -> Iterator[None]:
    """Wait for any other process that updates `log`. In the block, a full disk raises `DiskFullError`."""
    lock = run.get_lock("replay" if log.is_replay else "evening")
    for attempt in count():
        with suppress(TimeoutError):
            lock.acquire(timeout=POLL_INTERVAL_SECONDS)
            break
        if not attempt:
            emit(Note("Waiting for another `stocktui evening` of this run to finish."))
        raise_if_cancelled(cancel)
    try:
        delete_partial_files(log.directory, (".", "history", "orders", "refits/**"))
        yield
    except OSError as error:
        if disk_full_error := build_disk_full_error(error, "stocktui evening"):
            raise disk_full_error from error
        raise
    finally:
        lock.release()


def build_update_result(
    run: RunDirectory,
    report: ForwardReport,
    status: DayStatus | Literal["replayed"],
    forecasts: pd.DataFrame,
    usable_bars: Mapping[str, Bars],
    collector: FailureCollector,
) -> DailyUpdateResult:
    """Return the result whose `next` has those of `forecasts` that are from the last of `usable_bars`."""
    config = run.config
    forecasts = forecasts[
        _is_from_last_bar(forecasts, usable_bars) & (forecasts["model"] == config.primary_model)
    ]
    keys = zip(forecasts["symbol"], forecasts["date"], strict=True)
    forecasts = forecasts.assign(
        provisional=[is_provisional(usable_bars[name].market, date) for name, date in keys]
    )
    live_symbols = set(forecasts.loc[forecasts["live"], "symbol"])
    # A pool is ranked without its failed symbols, but not if its sources lack some of the run's.
    pool = None if config.universe else run.next()
    if pool is not None:
        pool = pool[~pool["symbol"].isin([failure["source"] for failure in collector.failures])]
    # `run` may be a view with another universe, which must not affect the run's summary.
    summary = read_summary(RunDirectory(run.path))
    return DailyUpdateResult(
        status=status,
        run_dir=str(run.path),
        headline=config.primary_model,
        shortcuts=config.leakage_options,
        flaw=summary["flaw"],
        warnings=summary["warnings"],
        next=[
            {**row, "live": row["symbol"] in live_symbols}
            for row in build_forecast_rows(forecasts, config.primary_model, pool=pool)
        ],
        failed=collector.failures,
        download_failures=collector.download_failures,
        replayed=report["replayed"],
        session=report["session"],
        missed=report["missed"],
        cutoffs=report["cutoffs"],
        record=report["record"],
        portfolio=report["portfolio"],
        decay=report["decay"],
    )


def _validate_update(
    run: RunDirectory, bars: Mapping[str, Bars], now: pd.Timestamp, collector: FailureCollector
) -> tuple[dict[str, Bars], list[str], DayStatus]:
    """Return the result of `validate_bars`, and the day's status.

    A session that is missing after a failed download is a failure, and neither late data nor a holiday.
    """
    try:
        closed_bars, symbols = validate_bars(run, bars, now, collector)
        status = get_day_status([closed_bars[symbol] for symbol in symbols], now)
        if status != "no_new_bar" or not collector.download_failures:
            return closed_bars, symbols, status
    except LateDataError:
        if not collector.download_failures:
            raise
    raise StocktuiError(
        f"Nothing was recorded, because the download failed. {collector.download_failures[-1]}"
    )


def _extend_forward_test(
    run: RunDirectory,
    log: ForwardTestLog,
    bars: Mapping[str, Bars],
    symbols: list[str],
    emit: Emit,
    cancel: Cancel,
    now: datetime | None,
) -> None:
    """Record a forecast from the last bar of each of `symbols`, unless `log` has it."""
    usable_bars, recorded = {symbol: bars[symbol] for symbol in symbols}, log.read_table()
    if set(symbols) <= set(recorded.loc[_is_from_last_bar(recorded, usable_bars), "symbol"]):
        return
    last_session = find_last_session(usable_bars.values())
    since = find_previous_origin(read_stored_forecasts(run, log), last_session)
    forecaster, tables = ScheduledForecaster(run, Refits(run), emit, cancel), []
    # A pool's features need the earlier rows of its omitted symbols too.
    units = group_by_unit(run.config, bars if run.config.pooled else usable_bars)
    for unit, unit_bars in units.items():
        try:
            tables.append(forecaster.forecast_unit(unit, unit_bars, since))
        except InputError as error:
            if len(units) == 1:
                raise
            emit(UnitFailed(unit, str(error)))
    if not tables:
        raise StocktuiError(f"Nothing was recorded. None of the {len(units):,} symbols could be forecast.")
    forecasts, history = pd.concat(tables, ignore_index=True), ForwardHistory(log.directory)
    is_next = _is_from_last_bar(forecasts, usable_bars)
    is_missed = ~is_next & (forecasts["origin_date"] > since) & (forecasts["origin_date"] < last_session)
    if forecaster.feature_counts is not None and len(forecaster.feature_counts):
        history.write_feature_counts(forecaster.feature_counts)
    history.write_backfill(forecasts[is_missed])
    log.record_forecasts(forecasts[is_next], {symbol: bars[symbol].market for symbol in symbols}, now)


def _is_from_last_bar(forecasts: pd.DataFrame, bars: Mapping[str, Bars]) -> pd.Series:
    last_dates = pd.Series({symbol: item.frame.index[-1] for symbol, item in bars.items()})
    return forecasts["origin_date"] == last_dates.reindex(forecasts["symbol"]).to_numpy()


def _plan_orders(
    run: RunDirectory,
    bars: Mapping[str, Bars],
    forecasts: pd.DataFrame,
    request: OrderRequest,
    now: datetime | None,
) -> OrdersResult:
    config = request.config
    # A symbol that the sources lack keeps its stored bars, and counts as halted.
    stored = run.iterate_bars(symbol for symbol in run.metadata["markets"] if symbol not in bars)
    all_bars = {**{item.symbol: item for item in stored}, **bars}
    predictions = run.predictions(models=[config.trade_model or config.primary_model])
    day = SignalDay(
        find_last_session(bars.values()), all_bars, predictions, forecasts[forecasts["symbol"].isin(all_bars)]
    )
    return plan_signal_day(run, day, request.positions, request.cash, config, None, request.limit_offset, now)
