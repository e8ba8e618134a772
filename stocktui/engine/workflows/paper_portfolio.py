"""The run's strategy, traded by the backtest's own code on the forecasts of a forward test."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from stocktui.engine.backtest.backtester import BACKTEST_COLUMNS
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import Bars
from stocktui.engine.events import Emit, Note
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.training.refit import list_session_dates
from stocktui.engine.workflows.backtest import build_backtester, compute_backtest


def trade_on_paper(
    run: RunDirectory,
    forecasts: pd.DataFrame,
    earlier_tables: Sequence[pd.DataFrame],
    missed_dates: pd.DatetimeIndex,
    bars: Mapping[str, Bars],
    emit: Emit,
) -> dict[str, Any] | None:
    """Return a backtest's JSON, without its trades, for an account that starts with the first of `forecasts`.

    The run's test and `earlier_tables` supply the earlier scores that the optimizer needs. On each of
    `missed_dates`, the strategy sees the last of `forecasts` again.
    """
    model = run.config.trade_model or run.config.primary_model
    forecasts = forecasts.loc[forecasts["model"] == model, BACKTEST_COLUMNS]
    first_date = forecasts["origin_date"].min()
    tables = [run.predictions(models=[model], columns=BACKTEST_COLUMNS)]
    tables += [table.loc[table["model"] == model, BACKTEST_COLUMNS] for table in earlier_tables]
    tables = [table[table["origin_date"] < first_date] for table in tables]
    sessions = list_session_dates(bars)
    tables += [
        forecasts,
        *(_repeat_last_forecasts(forecasts, date) for date in missed_dates[missed_dates > first_date]),
    ]
    table = pd.concat(tables, ignore_index=True).drop_duplicates(["symbol", "origin_date"])
    table = table[table["symbol"].isin(bars)]
    # The account trades in the session after each origin, also where the target date is later or unknown.
    next_sessions = sessions.searchsorted(table["origin_date"], "right")
    is_traded = next_sessions < len(sessions)
    traded = table[is_traded].assign(date=sessions[next_sessions[is_traded]])
    config = run.config.with_changes(score_start=(first_date + pd.Timedelta(days=1)).date(), score_end=None)
    symbol_bars = [bars[symbol] for symbol in sorted(table["symbol"].unique())]
    try:
        result = compute_backtest(build_backtester(run, traded, symbol_bars, table[~is_traded]), config)
    except InputError as error:
        emit(Note(f"There is no paper portfolio. {error}", warning=True))
        return None
    return {key: value for key, value in result.to_json().items() if key != "trades"}


def _repeat_last_forecasts(forecasts: pd.DataFrame, date: pd.Timestamp) -> pd.DataFrame:
    origin_dates = forecasts["origin_date"]
    return forecasts[origin_dates == origin_dates[origin_dates < date].max()].assign(origin_date=date)
