"""The steps from one symbol's `RawBars` to its `Bars`: cleaning, market detection and adjustment."""

import re
from dataclasses import replace

from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.text import format_list
from stocktui.engine.data.adjustment.decision import decide_returns
from stocktui.engine.data.adjustment.distortion import measure_distortion
from stocktui.engine.data.bars import BAR_COLUMNS, DIVIDENDS_SUBTRACTED, INDUSTRY_COLUMN, Bars, build_frame
from stocktui.engine.data.cleaning.negative_prices import unsign_midpoints
from stocktui.engine.data.cleaning.validation import clean_rows, normalize_dates
from stocktui.engine.data.cleaning.volume_units import unify_volume_units
from stocktui.engine.data.context import LoadContext
from stocktui.engine.data.market_detection import detect_market
from stocktui.engine.data.price_limits import get_board
from stocktui.engine.data.raw_bars import RawBars, get_date_range_mask
from stocktui.engine.data.symbols import is_simulated, normalize_symbol

# Words in the names of Shanghai's indices, whose codes are also those of Shenzhen stocks.
_INDEX_NAME_PATTERN = "指数|沪深|上证|中证|科创"


def build_bars(rows: RawBars, settings: DataSettings, context: LoadContext) -> Bars:
    """Return the cleaned and adjusted `rows` from `settings.start` to `settings.end`, in `context`."""
    rows = unsign_midpoints(replace(rows, symbol=normalize_symbol(rows.symbol)))
    rows = normalize_dates(rows)
    # Cleaning drops these rows, but they distinguish a trading halt from missing data.
    suspension_dates = rows.dates[rows["volume"] == 0]
    rows = clean_rows(rows, settings)
    market = detect_market(rows) if settings.market == "auto" else settings.market
    if market == "cn":
        rows = replace(rows, symbol=_complete_mainland_code(rows))
    in_range = get_date_range_mask(rows, settings)
    rows = unify_volume_units(rows, in_range)
    rows = decide_returns(rows, market, settings, suspension_dates)
    if not in_range.all():
        rows = rows.select_rows(in_range)
    is_distorted = DIVIDENDS_SUBTRACTED in rows.notes
    if not is_distorted and (scale := measure_distortion(rows)):
        is_distorted = True
        rows = rows.with_notes(
            f"Returns are up to {scale:.2f} times those of amount / volume, so dividends were subtracted or "
            "added. Use an export that is unadjusted or adjusted by ratio."
        )
    columns = {role: values for role, values in rows.values.items() if role in BAR_COLUMNS}
    columns |= context.compute_columns(rows.symbol, rows.dates) | rows.extra_columns
    return Bars(
        symbol=rows.symbol,
        frame=build_frame(rows.dates, columns),
        name=rows.name,
        market=market,
        simulated=is_simulated(rows.symbol),
        notes=(*rows.notes, *_describe_assumptions(rows, market)),
        distorted=is_distorted,
    )


def _complete_mainland_code(rows: RawBars) -> str:
    """Return the symbol with the leading zeros that a spreadsheet removed, and with .SH if it is an index."""
    code = rows.symbol.zfill(6) if re.fullmatch(r"[1-9]\d{0,3}", rows.symbol) else rows.symbol
    is_shanghai_index = re.fullmatch(r"000\d{3}", code) and re.search(_INDEX_NAME_PATTERN, rows.name)
    return f"{code}.SH" if is_shanghai_index else code


def _describe_assumptions(rows: RawBars, market: str) -> list[str]:
    notes = []
    if is_simulated(rows.symbol):
        notes.append("Simulated data: these are not real prices.")
    if missing_roles := [role for role in ("open", "high", "low", "volume") if role not in rows.values]:
        notes.append(f"There is no {', '.join(missing_roles)}, so there are fewer features.")
    if extra_names := [name for name in rows.extra_columns if name != INDUSTRY_COLUMN]:
        notes.append(f"Extra columns, used as candidate features: {format_list(extra_names, 12)}.")
    if market == "other":
        notes.append(
            "The exchange is unknown, so every weekday counts as a trading day. Specify it with --set market."
        )
    elif market == "cn" and get_board(rows.symbol) is None and not re.search(r"\d{6}", rows.symbol):
        notes.append(
            "Assumed to be a mainland listing with the widest price limit. "
            "Use --set symbol=CODE to apply its board's limit."
        )
    return notes
