"""The continuation of a run's walk-forward schedule on newer bars."""

from collections.abc import Mapping

import pandas as pd

from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.concurrency import resolve_thread_count
from stocktui.engine.core.paths import write_atomically
from stocktui.engine.core.process_state import isolate_process_state
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.calendars import get_next_trading_day
from stocktui.engine.events import Emit, FoldDone, Note, Planned
from stocktui.engine.features.feature_table import build_feature_table
from stocktui.engine.features.tradable_returns import find_sessions
from stocktui.engine.model_selection.pool import truncate_bars
from stocktui.engine.model_selection.pretraining import assign_network
from stocktui.engine.model_selection.walk_forward import Fold, list_later_cutoffs
from stocktui.engine.storage.checkpoints import trim_cache
from stocktui.engine.storage.pretrained import read_base, store_base
from stocktui.engine.storage.refits import Refits
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.training.fold_job import FoldJob
from stocktui.engine.training.prediction_table import select_next_forecasts
from stocktui.engine.training.stage_graph import get_stage_names


def list_session_dates(bars_by_symbol: Mapping[str, Bars]) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(find_sessions(bars_by_symbol.values())).as_unit("us")


def list_cutoffs(run: RunDirectory, unit: str, unit_bars: Mapping[str, Bars]) -> list[pd.Timestamp]:
    """Return the cutoff of each fold of `unit`: the run's own, and the later ones that `unit_bars` reach."""
    sessions = list_session_dates(unit_bars)
    market = next(iter(unit_bars.values())).market
    # A fold starts with the first target date of its period, which is not a session yet on its cutoff.
    offsets = range(1, run.config.days_ahead + 1)
    targets = pd.DatetimeIndex([get_next_trading_day(market, sessions[-1], offset) for offset in offsets])
    cutoffs = [pd.Timestamp(text) for text in run.metadata["cutoffs"][unit]]
    return cutoffs + list_later_cutoffs(sessions.append(targets), cutoffs[-1], run.config)


def truncate_unit(unit_bars: Mapping[str, Bars], last_date: pd.Timestamp) -> dict[str, Bars]:
    """Return the bars up to `last_date`, without the symbols that have not been members by then."""
    truncated = (truncate_bars(bars, last_date) for bars in unit_bars.values())
    return {bars.symbol: bars for bars in truncated if bars.member_mask.any()}


def fit_fold(
    run: RunDirectory,
    refits: Refits,
    unit: str,
    unit_bars: Mapping[str, Bars],
    cutoffs: list[pd.Timestamp],
    emit: Emit,
    cancel: Cancel,
) -> None:
    """Fit the fold of the last of `cutoffs` on the bars up to that date, and store it among `refits`."""
    config, cutoff = run.config, cutoffs[-1]
    emit(Note(f"{unit}: fitting the models on the bars up to {cutoff:%Y-%m-%d} (refit={config.refit})."))
    emit(Planned(unit, [f"{cutoff:%Y-%m-%d}"], get_stage_names(config)))
    if config.pooled and not config.universe:
        # A symbol that the sources lack keeps its stored bars.
        unit_bars = {symbol: unit_bars.get(symbol) or run.bars(symbol) for symbol in run.metadata["markets"]}
    unit_bars = truncate_unit(unit_bars, cutoff)
    refit = refits.create_refit(unit, cutoff)
    for bars in unit_bars.values():
        refit.save_bars(bars)
    fold = Fold(number=len(cutoffs) - 1, start=cutoff, cutoff=cutoff, next_cutoff=None)
    if base := read_base(run):
        fold = assign_network(fold, base, unit_bars[unit], config)
        store_base(refit, base)
    table = build_feature_table(unit_bars.values(), config)
    directory = refit.get_fold_directory(unit, fold.number)
    job = FoldJob(unit, table, fold, config, directory, resolve_thread_count(config.threads), is_refit=True)
    with isolate_process_state():
        job.run(emit, cancel)
    markets = {symbol: bars.market for symbol, bars in unit_bars.items()}
    next_forecasts = select_next_forecasts(job.read_predictions(), markets, config)
    write_atomically(refit.path / "next.parquet", next_forecasts.to_parquet(index=False))
    refit.update_metadata(
        status="done",
        symbols=list(markets),
        markets=markets,
        cutoffs={unit: [f"{date:%Y-%m-%d}" for date in cutoffs]},
    )
    emit(FoldDone(unit, fold.number))
    if config.cache_mb:
        trim_cache(config.cache_mb)
