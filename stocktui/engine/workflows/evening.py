"""The options of `evening`, which select the daily update or its replay."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.holdings import HoldingsSource, read_holdings
from stocktui.engine.data.loader import Source
from stocktui.engine.events import Emit
from stocktui.engine.reporting.order_result import OrdersResult
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows import daily_update
from stocktui.engine.workflows.replay import DEFAULT_VERIFICATION_INTERVAL, replay_nights


@dataclass(frozen=True, kw_only=True)
class EveningOptions:
    """`cash` requests orders, to which `settings` apply. `replay_start` requests a replay."""

    sources: Sequence[Source]
    holdings: HoldingsSource | None
    cash: float | None
    limit_offset: float | None
    settings: Mapping[str, Any]
    replay_start: date | str | None
    replay_end: date | str | None
    verification_interval: int | None


def run_evening_routine(
    run: RunDirectory,
    options: EveningOptions,
    emit: Emit,
    cancel: Cancel | None = None,
    on_orders: Callable[[OrdersResult], None] | None = None,
) -> daily_update.DailyUpdateResult:
    """Run the daily update or its replay. `on_orders` receives the orders, if they are requested."""
    interval = options.verification_interval
    if options.replay_start is not None:
        if options.cash is not None or options.holdings is not None or options.settings:
            raise InputError(
                "A replay plans no orders. For those of a past day, use `stocktui orders --date`."
            )
        interval = DEFAULT_VERIFICATION_INTERVAL if interval is None else interval
        return replay_nights(
            run, options.replay_start, options.replay_end, options.sources, interval, emit, cancel
        )
    if options.replay_end or interval is not None:
        raise InputError("--end and --verify-every apply to a replay. Give its first night with --replay.")
    request = None
    if options.cash is not None:
        positions = [] if options.holdings is None else read_holdings(options.holdings)
        config = run.config.with_changes(**options.settings)
        request = daily_update.OrderRequest(positions, options.cash, config, options.limit_offset)
    elif options.holdings is not None or options.settings:
        raise InputError("--holdings and --set apply to the orders, which also need --cash. It may be 0.")
    return daily_update.run_daily_update(
        run, options.sources, emit, cancel, order_request=request, on_orders=on_orders
    )
