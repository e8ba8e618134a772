"""Score a run's forward test, trade it on paper, and compare it with the test period."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stocktui.engine.data.bars import Bars
from stocktui.engine.events import Emit
from stocktui.engine.storage.forward_history import ForwardHistory
from stocktui.engine.storage.forward_report import ForwardReport, ForwardTestScores, write_report
from stocktui.engine.storage.forward_test import FORECAST_KEY, ForwardTestLog
from stocktui.engine.storage.refits import Refits
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.training.inference import get_last_fold
from stocktui.engine.training.refit import list_session_dates
from stocktui.engine.workflows.decay import measure_decay
from stocktui.engine.workflows.paper_portfolio import trade_on_paper
from stocktui.engine.workflows.summary import summarize_predictions

_PRICE_COLUMNS = ("pred_close", "close_lo", "close_hi")


def report_forward_test(
    run: RunDirectory, log: ForwardTestLog, bars: Mapping[str, Bars], emit: Emit
) -> ForwardReport:
    """Record the outcomes that `bars` have, and write and return the report on `log`."""
    refits, history = Refits(run, log.directory), ForwardHistory(log.directory)
    if len(table := log.read_table()):
        bars = history.restore_bars(run, bars)
        history.write_bars(
            [bars[name] for name in table["symbol"].unique() if name in bars], table["origin_date"].min()
        )
        log.record_outcomes(bars.values())
        table = log.read_table()
    scores, scored_rows = score_forecast_table(run, log, table)
    counted_rows = table if log.is_replay else table[table["live"]]
    sessions = list_session_dates(bars)
    missed = sessions[sessions >= table["origin_date"].min()].difference(counted_rows["origin_date"].unique())
    symbols_by_unit = {run.config.get_training_unit(symbol): symbol for symbol in bars}
    portfolio: dict[str, Any] | None = None
    if len(scored_rows):
        earlier_tables = [run.next(), *history.read_backfill()]
        portfolio = trade_on_paper(run, counted_rows, earlier_tables, missed, bars, emit)
    # A replay may start within the test period, and must not be compared with its own days.
    reference_end = table["origin_date"].min() if len(table) else sessions[-1]
    report = ForwardReport(
        replayed=log.is_replay,
        session=f"{sessions[-1]:%Y-%m-%d}",
        missed=missed.strftime("%Y-%m-%d").tolist(),
        cutoffs={
            unit: f"{get_last_fold(refits.find_models(unit, sessions[-1]), symbol).cutoff:%Y-%m-%d}"
            for unit, symbol in symbols_by_unit.items()
        },
        record=scores,
        portfolio=portfolio,
        decay=measure_decay(
            run,
            list(symbols_by_unit.values()),
            scored_rows,
            scores["summary"],
            history.read_feature_counts(),
            reference_end,
        ),
    )
    if len(table):
        write_report(run, report)
    return report


def score_forecast_table(
    run: RunDirectory, log: ForwardTestLog, table: pd.DataFrame
) -> tuple[ForwardTestScores, pd.DataFrame]:
    """Return the scores of the `table` of `log`, and the rows that they cover."""
    is_counted = table["live"] | log.is_replay
    is_due = has_outcome = table["actual_close"].notna()
    if run.config.pooled:
        # A symbol that was halted on its target session never gets an outcome.
        is_due = table["date"] <= table.loc[has_outcome, "date"].max()
    is_first = ~table.duplicated(FORECAST_KEY)
    scored_count = int((is_first & is_counted & has_outcome).sum())
    scored_rows, summary = table.iloc[:0], None
    if scored_count:
        scored_rows = rescale_prices(table[is_counted & is_due])
        config = run.config.with_changes(score_start=None, score_end=None)
        distorted_symbols = sorted({*run.distorted, *log.list_distorted_symbols()})
        # Live forecasts precede their outcomes, so earlier trials cannot have selected them.
        trial_count = run.metadata.get("tries", 1) if log.is_replay else 1
        summary = summarize_predictions(
            scored_rows, config, trial_count, distorted_symbols, log.read_tradable_table()
        )
    scores = ForwardTestScores(
        kept=int(is_first.sum()),
        late=int((is_first & ~is_counted).sum()),
        waiting=int((is_first & is_counted & ~is_due).sum()),
        scored=scored_count,
        summary=summary,
    )
    return scores, scored_rows


def rescale_prices(rows: pd.DataFrame) -> pd.DataFrame:
    """Rebase the forecast prices, as a dividend or a new adjustment may have changed the origin price."""
    origin_price = rows["actual_close"] / (1 + rows["actual_return"])
    scale = np.nan_to_num(origin_price * (1 + rows["pred_return"]) / rows["pred_close"], nan=1)
    return rows.assign(**{name: rows[name] * scale for name in _PRICE_COLUMNS})
