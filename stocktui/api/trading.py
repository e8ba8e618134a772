"""Plan orders, assess risk, and run the daily update."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stocktui.api.context import (
    RunReference,
    open_call_context,
    open_run,
    open_with_warnings,
    parse_settings,
    to_source_list,
)

if TYPE_CHECKING:
    from stocktui.engine.data.holdings import HoldingsSource
    from stocktui.engine.data.loader import Source
    from stocktui.engine.reporting.order_result import OrdersResult
    from stocktui.engine.reporting.risk_result import RiskResult
    from stocktui.engine.workflows.daily_update import DailyUpdateResult


def orders(
    run: RunReference,
    holdings: HoldingsSource | None,
    cash: float,
    *,
    source: Source | Sequence[Source] = (),
    date: date | str | None = None,
    symbol: str | None = None,
    limit_offset: float | str | None = None,
    universe: str | Path | None = None,
    benchmark: str | Path | None = None,
    **settings: Any,
) -> OrdersResult:
    """Return the orders that the run's strategy gives for `holdings` and `cash`. Nothing is sent to a broker.

    `holdings` is a file, a DataFrame or a mapping of symbols to shares. `source` has newer bars, `date`
    selects a past signal day, and `settings` override the run's trading settings.
    """
    with open_call_context() as emit:
        from stocktui.engine.data.holdings import read_holdings
        from stocktui.engine.workflows.order_prices import parse_limit_offset
        from stocktui.engine.workflows.orders import compute_orders
        from stocktui.engine.workflows.run_context import replace_context

        stored_run = replace_context(open_with_warnings(run, emit), universe, benchmark)
        return compute_orders(
            stored_run,
            [] if holdings is None else read_holdings(holdings),
            cash,
            symbol=symbol,
            config=stored_run.config.with_changes(**parse_settings(settings)),
            sources=to_source_list(source),
            signal_date=date,
            limit_offset=parse_limit_offset(limit_offset, "fraction"),
            emit=emit,
        )


def risk(
    run: RunReference,
    holdings: HoldingsSource | None = None,
    *,
    symbol: str | None = None,
    source: Source | Sequence[Source] = (),
    date: date | str | None = None,
    universe: str | Path | None = None,
    benchmark: str | Path | None = None,
    **settings: Any,
) -> RiskResult:
    """Return the VaR and expected shortfall of `holdings`, of `symbol`, or else of the run's strategy.

    `holdings` is a file, a DataFrame or a mapping of symbols to shares. `source` has newer bars, `date`
    selects a past close, and `settings` override the run's trading settings.
    """
    with open_call_context() as emit:
        from stocktui.engine.data.holdings import read_holdings
        from stocktui.engine.workflows.risk import compute_risk
        from stocktui.engine.workflows.run_context import replace_context

        stored_run = replace_context(open_run(run), universe, benchmark)
        return compute_risk(
            stored_run,
            None if holdings is None else read_holdings(holdings),
            symbol=symbol,
            config=stored_run.config.with_changes(**parse_settings(settings)),
            sources=to_source_list(source),
            signal_date=date,
            emit=emit,
        )


def evening(
    run: RunReference,
    source: Source | Sequence[Source] = (),
    *,
    universe: str | Path | None = None,
    benchmark: str | Path | None = None,
    holdings: HoldingsSource | None = None,
    cash: float | None = None,
    limit_offset: float | str | None = None,
    replay: date | str | None = None,
    end: date | str | None = None,
    verify_every: int | None = None,
    **settings: Any,
) -> DailyUpdateResult:
    """Run the daily update: refit if that is due, forecast, and extend and score the run's forward test.

    With `cash`, it plans the orders for `holdings` under the trading `settings`. With `replay`, it runs the
    nights from that date to `end` instead, apart from the live record. Late bars raise `LateDataError`.
    """
    with open_call_context() as emit:
        from stocktui.engine.workflows.evening import EveningOptions, run_evening_routine
        from stocktui.engine.workflows.order_prices import parse_limit_offset
        from stocktui.engine.workflows.run_context import replace_context

        options = EveningOptions(
            sources=to_source_list(source),
            holdings=holdings,
            cash=cash,
            limit_offset=parse_limit_offset(limit_offset, "fraction"),
            settings=parse_settings(settings),
            replay_start=replay,
            replay_end=end,
            verification_interval=verify_every,
        )
        return run_evening_routine(
            replace_context(open_with_warnings(run, emit), universe, benchmark), options, emit
        )
