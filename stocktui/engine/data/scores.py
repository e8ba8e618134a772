"""Scores that were made elsewhere: reading them, and aligning them with the members of each session."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stocktui.engine.arrays import BoolArray, DateArray, Floats, Rows, to_date_array
from stocktui.engine.config.data import DataSettings
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.data.files.formats import read_file, read_frame
from stocktui.engine.data.files.score_table import read_score_table
from stocktui.engine.data.panel import Panel
from stocktui.engine.data.symbols import get_symbol_key

type ScoreSource = str | Path | pd.DataFrame | pd.Series

_PICKLE_SUFFIXES = {".pkl", ".pickle", ".joblib"}
_PICKLE_SIGNATURES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
# A smaller fraction of members with a score is reported.
_MIN_COVERAGE = 0.9


class AlignedScores(NamedTuple):
    """Scores as session x symbol matrices, with NaN where there is none.

    `dated` has each score on the last session that it saw. `held` also repeats it until the next scores.
    """

    dated: Floats
    held: Floats
    warnings: list[str]


def load_scores(source: ScoreSource, settings: DataSettings, column: str | None = None) -> pd.DataFrame:
    """Return the `date`, `symbol` and `score` rows of `source`, with one row for each date and symbol."""
    label = f"The scores in {source}" if isinstance(source, str | Path) else "The scores"
    try:
        if isinstance(source, str | Path):
            path = Path(source).expanduser()
            _reject_pickle(path)
            tables = read_file(path, settings.model_copy(update={"columns": ()}))
        elif isinstance(source, pd.Series | pd.DataFrame):
            tables = read_frame(source.to_frame("score") if isinstance(source, pd.Series) else source)
        else:
            raise InputError(f"expected a path, a DataFrame or a Series; got {type(source).__name__}.")
        return _drop_duplicates(read_score_table(tables[0], settings, column), settings)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def _reject_pickle(path: Path) -> None:
    is_pickle = not _PICKLE_SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes[-2:])
    is_pickle &= path.suffix.lower() not in (".csv", ".parquet")
    try:
        with path.open("rb") as file:
            is_pickle |= path.is_file() and file.read(2) in _PICKLE_SIGNATURES
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
    if is_pickle:
        code = f"import pandas as pd; pd.read_pickle({str(path)!r}).to_csv('scores.csv')"
        command = (
            f'python -c "{code}"' if set(code).isdisjoint('"$`!\\') else f"python -c {shlex.quote(code)}"
        )
        raise InputError(
            "it is a pickle, which can run any code when it is read. If you trust it, convert it with the "
            f"Python that wrote it, and import scores.csv:\n{command}"
        )


def _drop_duplicates(rows: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    """Keep one row for each date and symbol, in any spelling. Different scores need `duplicates=last`."""
    symbols = rows["symbol"].cat
    key_codes, _ = pd.factorize(pd.Index([get_symbol_key(symbol) for symbol in symbols.categories]))
    rows = rows.assign(key=key_codes[symbols.codes]).drop_duplicates(["date", "key", "score"], keep="last")
    is_replaced = rows.duplicated(["date", "key"], keep="last")
    if is_replaced.any() and settings.duplicates == "refuse":
        first = rows[is_replaced].iloc[0]
        lines = rows.loc[(rows["date"] == first["date"]) & (rows["key"] == first["key"]), "line"]
        raise InputError(
            f"{first['symbol']} has different scores for {first['date']:%Y-%m-%d}, on lines "
            f"{format_list(lines)}.\nKeep one model's rows, or use the later row with --set duplicates=last."
        )
    return rows.loc[~is_replaced, ["date", "symbol", "score"]].reset_index(drop=True)


def align_scores(rows: pd.DataFrame, panel: Panel) -> AlignedScores:
    """Place the `rows` of `load_scores` on `panel`, which has a row for each member with a bar."""
    sessions, dates, warnings = panel.dates, to_date_array(rows["date"]), []
    symbol_indices = _match_symbols(rows["symbol"], panel.symbols)
    if (is_unknown := symbol_indices < 0).all():
        raise InputError(
            f"No scored symbol is among the members with bars. The scores have "
            f"{format_list(rows['symbol'].unique())}, and the bars have {format_list(panel.symbols)}."
        )
    session_indices = _match_sessions(dates, sessions)
    if (is_outside := session_indices < 0)[~is_unknown].all():
        raise InputError(
            f"The scores ({dates.min()} to {dates.max()}) and the bars ({sessions[0]} to {sessions[-1]}) "
            "share no date. Check the sources, --start, --end and --set date_order."
        )
    is_member = panel.has_bar[session_indices, symbol_indices] & ~is_unknown & ~is_outside
    if is_outside.any():
        warnings.append(f"{_count_scores(is_outside)} outside the bars' dates, and ignored.")
    if (is_unknown := is_unknown & ~is_outside).any():
        symbols = format_list(rows["symbol"][is_unknown].unique())
        warnings.append(f"{_count_scores(is_unknown)} for unknown symbols, and ignored: {symbols}.")
    if (is_absent := ~(is_member | is_unknown | is_outside)).any():
        warnings.append(f"{_count_scores(is_absent)} for halted stocks or non-members, and ignored.")
    if not is_member.any():
        raise InputError("No score is for a date on which its symbol is a member with a bar.")

    cells = pd.DataFrame({"session": session_indices, "symbol": symbol_indices, "score": rows["score"]})
    is_moved = is_member & (dates != sessions[session_indices])
    if is_moved.any():
        warnings.append(
            f"{_count_scores(is_moved)} dated on a day without trading, such as {dates[is_moved][0]}. "
            "Each counts for the previous session, unless that has its own score."
        )
    # A session's own score takes precedence, and then the latest one.
    order = np.lexsort((dates, ~is_moved))
    cells = cells.iloc[order[is_member[order]]].drop_duplicates(["session", "symbol"], keep="last")
    dated = np.full(panel.shape, np.nan)
    dated[cells["session"], cells["symbol"]] = cells["score"]
    held, interval = _hold_scores(dated)
    held[~panel.has_bar] = np.nan
    if interval > 1:
        warnings.append(
            f"The scores are about {interval} sessions apart. Each is held, and evaluated on every session, "
            "until the next scores."
        )
    first_session, last_session = np.flatnonzero(~np.isnan(held).all(axis=1))[[0, -1]]
    coverage = np.count_nonzero(~np.isnan(held)) / panel.has_bar[first_session : last_session + 1].sum()
    if coverage < _MIN_COVERAGE:
        warnings.append(
            f"Only {coverage:.0%} of the members' sessions have a score. The RankIC of the scores and of "
            "the baseline covers only those."
        )
    return AlignedScores(dated, held, warnings)


def _count_scores(mask: BoolArray) -> str:
    count = int(mask.sum())
    return f"{format_count(count, 'score')} {'is' if count == 1 else 'are'}"


def _match_symbols(labels: pd.Series, symbols: Sequence[str]) -> Rows:
    """Return the index of each label among `symbols`, in any spelling, or -1."""
    indices = {get_symbol_key(symbol): index for index, symbol in enumerate(symbols)}
    indices |= {symbol: index for index, symbol in enumerate(symbols)}
    codes, distinct_labels = pd.factorize(labels)
    matches = [indices.get(label, indices.get(get_symbol_key(label), -1)) for label in distinct_labels]
    return np.array(matches, np.intp)[codes]


def _match_sessions(dates: DateArray, sessions: DateArray) -> Rows:
    """Return the index of the last session on or before each date, or -1 for a date outside the sessions."""
    next_weekday = np.busday_offset(sessions[-1], 1, roll="backward")
    return np.where(dates < next_weekday, np.searchsorted(sessions, dates, "right") - 1, -1)


def _hold_scores(dated: Floats) -> tuple[Floats, int]:
    """Repeat each session's scores until the next ones. Also return their median interval, in sessions.

    Scores are held for less than two intervals, and the last ones for one, so daily scores are never held.
    """
    scored_sessions = np.flatnonzero(~np.isnan(dated).all(axis=1))
    interval = int(np.median(np.diff(scored_sessions))) if len(scored_sessions) > 1 else 1
    sessions = np.arange(len(dated))
    latest = scored_sessions[np.maximum(np.searchsorted(scored_sessions, sessions, "right") - 1, 0)]
    max_ages = np.where(latest == scored_sessions[-1], 1, 2) * (interval - 1)
    is_held = (latest <= sessions) & (sessions - latest <= max_ages)
    return np.where(is_held[:, None], dated[latest], np.nan), interval
