"""Fills `INDUSTRY_COLUMN` of the bars from the `groups` setting, for the factors that read `$industry`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from stocktui.engine.arrays import to_date_array
from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.factors import needs_industries
from stocktui.engine.config.named_universes import UNIVERSE_SOURCES
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.bars import INDUSTRY_COLUMN, Bars, build_frame, encode_industry
from stocktui.engine.data.groups import load_groups
from stocktui.engine.data.membership import get_member_key
from stocktui.engine.data.watchlists import find_existing_path
from stocktui.engine.events import Emit, Note


def describe_undated_groups(config: RunConfig) -> str:
    """Return the warning for factors that read industries from a file without dates, or "" if none does."""
    if not (needs_industries(config) and config.groups and find_existing_path(config.groups)):
        return ""
    return (
        f"$industry comes from {config.groups}, which has no dates. If it was compiled after the first bar, "
        "it reveals later reclassifications, and its omissions reveal delistings."
    )


def add_industries(
    symbol_bars: Iterable[Bars], settings: DataSettings, emit: Emit, cancel: Cancel | None
) -> Iterator[Bars]:
    """Yield `symbol_bars`, with the industries of `groups` or of a named universe if a factor reads them."""
    if not (isinstance(settings, RunConfig) and needs_industries(settings)):
        yield from symbol_bars
        return
    is_named_universe = any(source in UNIVERSE_SOURCES for source in settings.sources)
    if not (groups := settings.groups or ("industry" if is_named_universe else None)):
        yield from symbol_bars
        return
    table = load_groups(settings.with_changes(groups=groups), emit, cancel)
    spells_by_key = {key: rows for key, rows in table.groupby(table["symbol"].map(get_member_key))}  # noqa: C416
    symbols = []
    for bars in symbol_bars:
        symbols.append(bars.symbol)
        yield _fill_column(bars, spells_by_key.get(get_member_key(bars.symbol), table[:0]))
    if spells_by_key.keys().isdisjoint(map(get_member_key, symbols)):
        raise InputError(
            f"groups: none of its symbols ({format_list(table['symbol'])}) is in the source "
            f"({format_list(symbols)}). Check the symbols."
        )
    if warning := describe_undated_groups(settings):
        emit(Note(warning, warning=True))


def _fill_column(bars: Bars, spells: pd.DataFrame) -> Bars:
    """Bars outside `spells` share one code, because omitting unclassified stocks would omit delistings."""
    dates = bars.dates
    codes = np.full(len(dates), encode_industry(""))
    start_dates, end_dates = to_date_array(spells["start_date"]), to_date_array(spells["end_date"])
    for name, start_date, end_date in zip(spells["group"], start_dates, end_dates, strict=True):
        codes[~(dates < start_date) & ~(dates > end_date)] = encode_industry(name)
    columns = dict(zip(bars.frame.columns.tolist(), bars.frame.to_numpy().T, strict=True))
    return replace(bars, frame=build_frame(dates, columns | {INDUSTRY_COLUMN: codes}))
