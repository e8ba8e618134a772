"""Loading of `Bars` from a file, directory, DataFrame, sample, symbol, watchlist or universe."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import islice
from pathlib import Path

import pandas as pd

from stocktui.engine.arrays import to_date_array
from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.demo import DEMO_UNIVERSE
from stocktui.engine.config.named_universes import UNIVERSE_SOURCES
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.concurrency import run_cancellable
from stocktui.engine.core.errors import NO_SOURCE_MESSAGE, Cancelled, InputError, StocktuiError
from stocktui.engine.core.memory import release_free_memory
from stocktui.engine.core.text import format_list, sanitize_text
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.cleaning.pipeline import build_bars
from stocktui.engine.data.context import KnownSymbols, LoadContext
from stocktui.engine.data.files.formats import read_file, read_frame
from stocktui.engine.data.files.reader import read_table
from stocktui.engine.data.industry_column import add_industries
from stocktui.engine.data.membership import Membership
from stocktui.engine.data.qlib import QlibDirectory, find_qlib_directories, is_qlib_directory
from stocktui.engine.data.raw_bars import RawBars, get_date_range_mask
from stocktui.engine.data.samples import DEMO_INDEX, INDEX_SAMPLES, get_sample_path, is_sample
from stocktui.engine.data.simulated_universe import simulate_universe
from stocktui.engine.data.symbols import (
    DATA_FILE_SUFFIXES,
    extract_symbol,
    get_symbol_key,
    normalize_symbol,
    parse_symbol,
)
from stocktui.engine.data.universe import load_membership
from stocktui.engine.data.vendors.cached_bars import CachedBars
from stocktui.engine.data.vendors.downloader import Downloader
from stocktui.engine.data.vendors.universes import (
    download_universe,
    get_first_member_date,
    load_named_membership,
)
from stocktui.engine.data.watchlists import find_existing_path, read_watchlist
from stocktui.engine.events import Emit, Note, UnitFailed, ignore_event

type Source = str | Path | pd.DataFrame

# The other settings describe the format of the user's files, and do not apply to samples and downloads.
_FORMAT_INDEPENDENT_SETTINGS = {"start", "end", "market", "splits", "real_moves"}
# The settings that apply to the benchmark too. The others name the columns or symbols of the sources.
_BENCHMARK_SETTINGS = {"start", "end", "date_order", "decimal", "encoding", "duplicates", "offline"}
# A named universe's bars start this long before its first members, for the factors' longest windows.
_WARM_UP_PERIOD = timedelta(days=400)
_RELEASE_INTERVAL_ROWS = 1_000_000
_HIDDEN_FILE_PREFIX = "."
_EXCEL_LOCK_FILE_PREFIX = "~$"


@dataclass(frozen=True)
class _LoadFailure:
    """The `error` of the symbol or source called `name`."""

    name: str
    error: StocktuiError


type _LoadResults = Iterator[Bars | _LoadFailure]


def load_bars(
    sources: Sequence[Source],
    settings: DataSettings,
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
    known_symbols: KnownSymbols | None = None,
) -> Iterator[Bars]:
    """Yield the bars of each distinct symbol in `sources`, except the benchmark and any non-members.

    A symbol or source that cannot be loaded is emitted as a `UnitFailed` event. If nothing can be loaded, the
    first error is raised. Those of `known_symbols` that have left the universe are skipped.
    """
    return add_industries(
        _load_annotated_bars(sources, settings, emit, cancel, known_symbols), settings, emit, cancel
    )


def _load_annotated_bars(
    sources: Sequence[Source],
    settings: DataSettings,
    emit: Emit,
    cancel: Cancel | None,
    known_symbols: KnownSymbols | None,
) -> Iterator[Bars]:
    sources = _select_sources(sources, settings)
    membership = load_membership(settings, sources, emit, cancel)
    context = LoadContext(membership, load_benchmark(sources, settings, emit, cancel), known_symbols)
    failures: list[_LoadFailure] = []
    has_loaded_bars = False
    emitted_count = 0
    for result in _SourceLoader(settings, membership, context, emit, cancel).load_sources(sources):
        raise_if_cancelled(cancel)
        if isinstance(result, _LoadFailure):
            failures.append(result)
        else:
            has_loaded_bars = True
        # A failure that may be the only result is held back, because it is then raised instead.
        if has_loaded_bars or len(failures) > 1:
            for failure in failures[emitted_count:]:
                emit(UnitFailed(failure.name, str(failure.error)))
            emitted_count = len(failures)
        if isinstance(result, Bars):
            context.record_bars(result)
            yield result
    if failures and not has_loaded_bars:
        raise _combine_failures(failures)
    if not has_loaded_bars:
        raise context.build_empty_error() or InputError(NO_SOURCE_MESSAGE)
    for warning in context.list_warnings(failure.name for failure in failures):
        emit(Note(warning, warning=True))


def _select_sources(sources: Sequence[Source], settings: DataSettings) -> Sequence[Source]:
    """A named universe is its own source, unless DataFrames, which `settings` cannot hold, are given."""
    implied = [source for source in settings.sources if source in UNIVERSE_SOURCES]
    if any(isinstance(source, pd.DataFrame) for source in sources):
        return [source for source in sources if not (isinstance(source, str) and source in implied)]
    return sources or implied


def load_benchmark(
    sources: Sequence[Source], settings: DataSettings, emit: Emit, cancel: Cancel | None
) -> Bars | None:
    """Return the bars of `settings.benchmark`: a source of one symbol, or a symbol in a Qlib source."""
    if not (benchmark := settings.benchmark):
        return None
    source: Source = benchmark
    values = settings.model_dump(include=_BENCHMARK_SETTINGS)
    for directory in find_qlib_directories([*settings.sources, *sources]):
        if get_symbol_key(benchmark) in map(get_symbol_key, directory.symbol_directories):
            source, values["symbol"] = directory.path, benchmark
    try:
        all_bars = list(islice(load_bars([source], DataSettings(**values), emit, cancel), 2))
    except InputError as error:
        raise InputError(f"Cannot read the benchmark. {error}") from None
    if len(all_bars) > 1:
        raise InputError(f"The benchmark {benchmark} has several symbols.\nGive a source of one index.")
    return all_bars[0]


def _combine_failures(failures: Sequence[_LoadFailure]) -> StocktuiError:
    first_error = failures[0].error
    if len(failures) == 1:
        return first_error
    return type(first_error)(f"None of the {len(failures)} sources or symbols could be read. {first_error}")


class _SourceLoader:
    """Loads sources of every type, and skips the sources and symbols that it has already loaded."""

    def __init__(
        self,
        settings: DataSettings,
        membership: Membership | None,
        context: LoadContext,
        emit: Emit,
        cancel: Cancel | None,
    ) -> None:
        self._settings = settings
        self._membership = membership
        self._context = context
        self._format_independent_settings = DataSettings(
            **settings.model_dump(include=_FORMAT_INDEPENDENT_SETTINGS)
        )
        self._cancel = cancel
        self._downloader = Downloader(emit, cancel, offline=settings.offline)
        self._cached_bars = CachedBars(self._downloader, settings.end)
        self._visited_sources: set[str] = set()
        self._downloaded_symbols: set[str] = set()
        self._source_labels_by_symbol: dict[str, str] = {}
        self._frame_count = 0

    def load_sources(self, sources: Sequence[Source]) -> _LoadResults:
        self._cached_bars.update_symbols(filter(self._context.should_load, _list_symbol_sources(sources)))
        for source in sources:
            try:
                if isinstance(source, pd.DataFrame):
                    source_name = self._assign_frame_symbol(source)
                    yield from self._load_table(source, "The DataFrame", source_name, self._settings)
                elif (source_name := str(source)) not in self._visited_sources:
                    self._visited_sources.add(source_name)
                    yield from self._load_named_source(source_name)
            except Cancelled:
                raise
            except StocktuiError as error:
                yield _LoadFailure(sanitize_text(Path(source_name).name or source_name), error)

    def _assign_frame_symbol(self, frame: pd.DataFrame) -> str:
        """Return the frame's `symbol` attribute, or else DATA, DATA2 and so on, by the frame's position."""
        self._frame_count += 1
        default_symbol = "DATA" if self._frame_count == 1 else f"DATA{self._frame_count}"
        return str(frame.attrs.get("symbol") or default_symbol)

    def _load_named_source(self, source: str) -> _LoadResults:
        if is_sample(source):
            yield from self._load_sample(source)
        elif source in UNIVERSE_SOURCES:
            yield from self._load_named_universe(UNIVERSE_SOURCES[source])
        elif source.startswith("@"):
            yield from self.load_sources(read_watchlist(source))
        elif (path := find_existing_path(source)) and is_qlib_directory(path):
            yield from self._load_qlib_directory(QlibDirectory(path), source)
        elif path and path.is_dir():
            yield from self.load_sources(_list_data_files(path, self._settings))
        elif path:
            yield from self._load_table(path, source, _infer_symbol_from_path(path), self._settings)
        elif symbol := parse_symbol(source):
            yield from self._load_download(symbol, self._format_independent_settings)
        else:
            raise InputError(
                f"There is no file or directory {source}.\n"
                "Check the path, or give a symbol like 601318.SH or AAPL (in capitals), or demo."
            )

    def _load_sample(self, source: str) -> _LoadResults:
        if source in (DEMO_UNIVERSE, DEMO_INDEX):
            simulation = simulate_universe()
            table = simulation.bars if source == DEMO_UNIVERSE else simulation.index
            return self._load_table(table, source, source, self._format_independent_settings, "Simulated")
        sample = INDEX_SAMPLES.get(source)
        symbol, name = (sample.symbol, sample.name) if sample else (source, "Simulated")
        return self._load_table(
            get_sample_path(source), source, symbol, self._format_independent_settings, name
        )

    def _load_named_universe(self, name: str) -> _LoadResults:
        start, end = self._settings.start, self._settings.end
        membership = self._membership if name == self._settings.universe else None
        membership = membership or load_named_membership(name, self._downloader, end)
        download = download_universe(name, membership, self._downloader, start, end)
        self._cached_bars.mark_updated(download.symbols)
        date_range = {
            "start": start or get_first_member_date(membership) - _WARM_UP_PERIOD,
            "end": min(end or download.last_date, download.last_date),
        }
        settings = self._format_independent_settings.model_copy(update=date_range)
        for symbol in download.symbols:
            try:
                yield from self._load_download(symbol, settings)
            except InputError as error:
                yield _LoadFailure(symbol, error)

    def _load_download(self, symbol: str, settings: DataSettings) -> _LoadResults:
        current_symbol = self._downloader.beijing_codes.get_current_symbol(symbol)
        if current_symbol in self._downloaded_symbols or not self._context.should_load(symbol):
            return
        self._downloaded_symbols.add(current_symbol)
        download, origin_note = self._cached_bars.read_download(symbol)
        if settings.market == "auto" and download.market:
            settings = settings.model_copy(update={"market": download.market})
        notes = (origin_note, *download.notes)
        yield from self._load_table(download.table, symbol, symbol, settings, download.name, notes)

    def _load_table(
        self,
        source: Path | pd.DataFrame,
        label: str,
        default_symbol: str,
        settings: DataSettings,
        name: str = "",
        notes: tuple[str, ...] = (),
    ) -> _LoadResults:
        """Yield a result for each symbol in `source`, with the security's `name` and the leading `notes`.

        `label` prefixes error messages, as in "prices.csv: it has no close column". `default_symbol` is used
        if the table has no symbol of its own.
        """
        try:
            symbol_rows = run_cancellable(
                lambda: _read_raw_bars(source, default_symbol, settings), self._cancel
            )
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        has_several_symbols, cleaned_row_count = len(symbol_rows) > 1, 0
        while symbol_rows:
            rows = symbol_rows.popleft()
            try:
                rows = replace(rows, name=name or rows.name, notes=notes + rows.notes)
                yield from self._load_rows(rows, label, settings)
            except InputError as error:
                prefix = f"{label} ({rows.symbol})" if has_several_symbols else label
                yield _LoadFailure(rows.symbol, InputError(f"{prefix}: {error}"))
            # The rows were allocated by the reading thread, whose heap this thread does not reuse.
            if (cleaned_row_count := cleaned_row_count + len(rows)) > _RELEASE_INTERVAL_ROWS:
                release_free_memory(cleaned_row_count)
                cleaned_row_count = 0

    def _load_qlib_directory(self, directory: QlibDirectory, label: str) -> _LoadResults:
        try:
            calendar = directory.read_calendar()
            symbols = _select_symbols(list(directory.symbol_directories), self._settings)
            if not symbols:
                raise InputError("it has no daily data, such as features/sh600000/close.day.bin.")
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
        for symbol in filter(self._context.should_load, symbols):
            try:
                rows = directory.read_symbol(symbol, calendar)
                yield from self._load_rows(rows, label, self._format_independent_settings)
            except InputError as error:
                yield _LoadFailure(normalize_symbol(symbol), InputError(f"{label} ({symbol}): {error}"))

    def _load_rows(self, rows: RawBars, label: str, settings: DataSettings) -> _LoadResults:
        """Yield the bars of `rows`, unless the context excludes them before or after they are cleaned."""
        if self._context.should_load(rows.symbol, rows.dates[get_date_range_mask(rows, settings)]):
            bars = build_bars(rows, settings, self._context)
            if self._context.should_load(bars.symbol, to_date_array(bars.frame.index)):
                yield self._register_symbol(bars, label)

    def _register_symbol(self, bars: Bars, label: str) -> Bars | _LoadFailure:
        """Return `bars`, or a failure if an earlier source had the same symbol."""
        key = get_symbol_key(bars.symbol) if bars.market == "cn" else bars.symbol
        if first_label := self._source_labels_by_symbol.get(key):
            message = f"{label}: {bars.symbol} is in more than one source; only {first_label} is used."
            return _LoadFailure(f"{bars.symbol} (again)", InputError(message))
        self._source_labels_by_symbol[key] = label
        return bars


def _list_symbol_sources(sources: Sequence[Source]) -> list[str]:
    """Return the symbols of the `sources` that are downloaded."""
    names = [str(source) for source in sources if not isinstance(source, pd.DataFrame)]
    return [symbol for name in names if (symbol := parse_symbol(name)) and not find_existing_path(name)]


def _read_raw_bars(
    source: Path | pd.DataFrame, default_symbol: str, settings: DataSettings
) -> deque[RawBars]:
    """Return the rows of each symbol in `source`, or only those of `settings.symbol` if it is set."""
    tables = read_file(source, settings) if isinstance(source, Path) else read_frame(source)
    symbol_rows = [rows for table in tables for rows in read_table(table, settings, default_symbol)]
    selected = set(_select_symbols([rows.symbol for rows in symbol_rows], settings))
    return deque(rows for rows in symbol_rows if rows.symbol in selected)


def _select_symbols(symbols: list[str], settings: DataSettings) -> list[str]:
    """Return the spellings of `settings.symbol` among `symbols`, or all `symbols` if it is not set."""
    if not settings.symbol:
        return symbols
    selected = [symbol for symbol in symbols if get_symbol_key(symbol) == get_symbol_key(settings.symbol)]
    if not selected:
        available = format_list(symbols, max_items=8)
        raise InputError(f"it has no {settings.symbol}, only {available}.\nChange --set symbol.")
    return selected


def _infer_symbol_from_path(path: Path) -> str:
    """Return the mainland code in the file name, or else the name without its data file suffixes."""
    stem = path.name
    while stem.lower().endswith(DATA_FILE_SUFFIXES) and "." in stem[1:]:
        stem = stem.rpartition(".")[0]
    return extract_symbol(stem)[0] or sanitize_text(stem)


def _list_data_files(directory: Path, settings: DataSettings) -> list[Path]:
    """Return the data files in `directory`, except the file of `settings.universe`."""
    universe_path = find_existing_path(settings.universe or "")
    try:
        paths = [
            path
            for path in sorted(directory.iterdir())
            if path.suffix.lower() in DATA_FILE_SUFFIXES
            and not path.name.startswith((_HIDDEN_FILE_PREFIX, _EXCEL_LOCK_FILE_PREFIX))
            and path.is_file()
            and not (universe_path and path.samefile(universe_path))
        ]
    except OSError as error:
        raise InputError(f"Cannot read {directory}: {error.strerror}.") from None
    if not paths:
        raise InputError(f"The directory {directory} contains no CSV, text, Excel or Parquet file.")
    return paths
