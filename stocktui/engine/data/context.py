"""`LoadContext`: the universe and the benchmark, which select symbols and fill `CONTEXT_COLUMNS`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stocktui.engine.arrays import DateArray, Floats, to_date_array
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count, format_list
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.membership import MAX_DATE, MIN_DATE, Membership, get_member_key

# Fewer members than this fraction with a bar on the last session suggest a partly updated source.
_MIN_LAST_SESSION_FRACTION = 0.5


class _DateSet:
    """A flag for each calendar day. Setting flags is much faster than merging each symbol's sorted dates."""

    def __init__(self) -> None:
        self._flags = np.zeros((MAX_DATE - MIN_DATE).astype(int) + 1, bool)

    def add_dates(self, dates: DateArray) -> None:
        self._flags.put(dates.view(np.int64) - MIN_DATE.astype(int), True, mode="clip")

    def list_dates(self) -> DateArray:
        return MIN_DATE + np.flatnonzero(self._flags).astype("timedelta64[D]")


class KnownSymbols(NamedTuple):
    """`symbols` whose bars the caller has, and needs again only if they are members from `start_date` on."""

    symbols: Collection[str]
    start_date: np.datetime64


class LoadContext:
    """Selects and annotates the bars of one load, and reports what `membership` or `benchmark` lacks."""

    def __init__(
        self, membership: Membership | None, benchmark: Bars | None, known_symbols: KnownSymbols | None = None
    ) -> None:
        self._omitted_keys: set[str] = set()
        if membership and known_symbols and (members := membership.list_members(known_symbols.start_date)):
            self._omitted_keys = {*map(get_member_key, known_symbols.symbols)} - {
                *map(get_member_key, members)
            }
        self._membership = membership
        self._benchmark = benchmark
        self._benchmark_returns = benchmark.returns.to_numpy() if benchmark else np.empty(0)
        self._skipped_symbols: list[str] = []
        self._loaded_symbols: list[str] = []
        self._bar_dates, self._sessions = _DateSet(), _DateSet()
        self._last_member_dates: Counter[np.datetime64] = Counter()

    def should_load(self, symbol: str, dates: DateArray | None = None) -> bool:
        """Return whether `symbol` is not the benchmark and is a member on any of `dates`, by default ever."""
        if self._benchmark and get_member_key(symbol) == get_member_key(self._benchmark.symbol):
            is_selected = False
        elif not self._membership:
            is_selected = True
        elif get_member_key(symbol) in self._omitted_keys:
            is_selected = False
        elif dates is None:
            is_selected = symbol in self._membership
        else:
            is_selected = bool(self._membership.get_mask(symbol, dates).any())
        if not is_selected:
            self._skipped_symbols.append(symbol)
        return is_selected

    def compute_columns(self, symbol: str, dates: DateArray) -> dict[str, Floats]:
        """Return those of `CONTEXT_COLUMNS` that are known, on the `dates` of `symbol`."""
        columns = {}
        if self._membership:
            columns["is_member"] = self._membership.get_mask(symbol, dates).astype(float)
        if self._benchmark:
            indices = self._benchmark.dates.view(np.int64).searchsorted(dates.view(np.int64))
            has_bar = self._benchmark.dates.take(indices, mode="clip") == dates
            columns["benchmark_return"] = np.where(
                has_bar, self._benchmark_returns.take(indices, mode="clip"), np.nan
            )
        return columns

    def record_bars(self, bars: Bars) -> None:
        """Count `bars`, for which `should_load` is true, as loaded."""
        if not (self._membership or self._benchmark):
            return
        dates = to_date_array(bars.frame.index)
        member_dates = dates[self._membership.get_mask(bars.symbol, dates)] if self._membership else dates
        self._last_member_dates[member_dates[-1]] += 1
        self._loaded_symbols.append(bars.symbol)
        self._bar_dates.add_dates(dates)
        self._sessions.add_dates(member_dates)

    def build_empty_error(self) -> InputError | None:
        """Return the error of a load whose symbols were all skipped, or None if none was skipped."""
        if not self._skipped_symbols:
            return None
        symbols = format_list(self._skipped_symbols)
        if not self._membership:
            return InputError(f"{symbols} is the benchmark, which is not forecast.\nName another source.")
        return InputError(
            f"No symbol of the source ({symbols}) has a bar on a date on which it is in the universe "
            f"({format_list(self._membership.list_members())}).\n"
            "Check the symbols, and the dates of the spells."
        )

    def list_warnings(self, failed_symbols: Iterable[str]) -> list[str]:
        """Return the warnings of the finished load. `failed_symbols` have been reported already."""
        return [*self._check_members(failed_symbols), *self._check_benchmark()]

    def _check_members(self, failed_symbols: Iterable[str]) -> Iterator[str]:
        if not self._membership:
            return
        first_date, last_date = self._bar_dates.list_dates()[[0, -1]]
        known_keys = set(map(get_member_key, [*self._loaded_symbols, *failed_symbols])) | self._omitted_keys
        members = self._membership.list_members(first_date, last_date)
        if self._benchmark:
            known_keys.add(get_member_key(self._benchmark.symbol))
        if missing := [symbol for symbol in members if get_member_key(symbol) not in known_keys]:
            yield (
                f"The source has no bars within the spells of {len(missing):,} of the universe's "
                f"{format_count(len(members), 'member')}: {format_list(missing)}."
            )
        last_session = max(self._last_member_dates)
        bar_count = self._last_member_dates[last_session]
        member_count = len(self._membership.list_members(last_session, last_session))
        if last_session < last_date:
            yield (
                f"No member has a bar after {last_session}, so the bars up to {last_date} are not ranked. "
                "Leave the end_date of a current member empty."
            )
        elif bar_count < _MIN_LAST_SESSION_FRACTION * (member_count - len(missing)):
            yield (
                f"Only {bar_count:,} of {member_count:,} members have a bar on {last_session}, so the next "
                "forecast ranks only those. Update the source, or give an earlier --end."
            )

    def _check_benchmark(self) -> Iterator[str]:
        if not self._benchmark:
            return
        sessions = self._sessions.list_dates()
        missing_dates = np.setdiff1d(sessions, self._benchmark.dates)
        if len(missing_dates) == len(sessions):
            raise InputError(
                f"The benchmark {self._benchmark.symbol} has no bar from {missing_dates[0]} to "
                f"{missing_dates[-1]}, the dates of the source.\nGive --benchmark a source with those dates."
            )
        if len(missing_dates):
            yield (
                f"The benchmark {self._benchmark.symbol} has no bar on {len(missing_dates):,} of the "
                f"{len(sessions):,} sessions: {format_list(missing_dates)}."
            )
