"""The sources that can be opened: samples, universes, watchlists, cached symbols, files and directories."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from stocktui.engine.config.demo import DEMO_UNIVERSE
from stocktui.engine.config.named_universes import NAMED_UNIVERSES, UNIVERSE_SOURCES
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count
from stocktui.engine.data.samples import SAMPLES
from stocktui.engine.data.symbols import DATA_FILE_SUFFIXES
from stocktui.engine.data.vendors.cache import list_cached_symbols
from stocktui.engine.data.watchlists import find_existing_path, list_watchlists
from stocktui.ui.widgets.table_model import Cell, Column, TableModel

COLUMNS = (Column("Source"), Column("Description"))
MAX_DIRECTORY_ENTRIES = 500
# These are listed before the user's own sources, and the other built-in sources after them.
_LEADING_SOURCES = ("demo", DEMO_UNIVERSE, "universe:csi300")
# A longer description is truncated at 80 columns, so it is repeated below the table.
_MAX_DESCRIPTION_LENGTH = 56
# A quote at the start of a word, or an escaped space.
_SHELL_QUOTING_PATTERN = re.compile(r"""(^|\s)['"]|\\ """)


def build_source_catalog(query: str = "") -> TableModel:
    """Return the sources that start with `query`, and `query` itself.

    `query` is the first row if it is a listed source or a directory path, and otherwise the last.
    """
    descriptions = {
        source: description
        for source, description in _list_sources(query).items()
        if any(
            name.lower().startswith(query.lower()) for name in (source, UNIVERSE_SOURCES.get(source, source))
        )
    }
    if query:
        query_entry = {query: descriptions.get(query, "As typed")}
        is_exact_match = query in descriptions or query.endswith(os.sep)
        descriptions = query_entry | descriptions if is_exact_match else descriptions | query_entry
    rows = [
        [_strip_parent_directory(source, query), Cell(description, "muted")]
        for source, description in descriptions.items()
    ]
    notes = [text if len(text) > _MAX_DESCRIPTION_LENGTH else "" for text in descriptions.values()]
    return TableModel(COLUMNS, rows, keys=list(descriptions), notes=notes)


def split_sources(input_text: str) -> tuple[str, ...]:
    """Split `input_text` into sources, by shell quoting, or else at commas, or else at whitespace.

    An existing path or watchlist is one source, even if its name contains spaces.
    """
    if find_existing_path(input_text) or (input_text.startswith("@") and input_text[1:] in list_watchlists()):
        return (input_text,)
    if _SHELL_QUOTING_PATTERN.search(input_text):
        # Terminals insert the path of a dropped file with shell quoting.
        with suppress(ValueError):
            return tuple(token.strip(",") for token in shlex.split(input_text))
    tokens = input_text.split("," if "," in input_text else None)
    return tuple(filter(None, map(str.strip, tokens)))


def _strip_parent_directory(source: str, query: str) -> str:
    """Return `source` without the parent directory of `query`, which is a prefix of it."""
    return source[query.rstrip(os.sep).rfind(os.sep) + 1 :]


def _list_sources(query: str) -> dict[str, str]:
    """Return the description of each named source, and of each path that starts with `query`."""
    built_in = {
        source: f"{NAMED_UNIVERSES[name].description}, with past members; downloaded"
        for source, name in UNIVERSE_SOURCES.items()
    } | SAMPLES
    files, directories = _list_paths(query)
    return {
        **{source: built_in[source] for source in _LEADING_SOURCES},
        **dict.fromkeys(files, "File"),
        **dict(_iterate_saved_sources()),
        **built_in,
        **dict.fromkeys(directories, "Directory, opened as a watchlist"),
    }


def _iterate_saved_sources() -> Iterator[tuple[str, str]]:
    """Yield (source, description) for each watchlist and cached symbol."""
    with suppress(InputError):
        for name, members in list_watchlists().items():
            yield f"@{name}", f"Watchlist of {format_count(len(members), 'source')}"
    for symbol in list_cached_symbols():
        yield symbol, "Cached download"


def _list_paths(query: str) -> tuple[list[str], list[str]]:
    """Return the data files and the directories whose paths start with `query`."""
    directory, name_prefix = os.path.split(query)
    path_prefix = query.removesuffix(name_prefix)
    files, directories = [], []
    with suppress(OSError, RuntimeError, ValueError), os.scandir(Path(directory).expanduser()) as entries:
        matching_entries = (entry for entry in entries if entry.name.lower().startswith(name_prefix.lower()))
        for entry in islice(matching_entries, MAX_DIRECTORY_ENTRIES):
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                directories.append(f"{path_prefix}{entry.name}{os.sep}")
            elif entry.name.lower().endswith(DATA_FILE_SUFFIXES):
                files.append(f"{path_prefix}{entry.name}")
    return sorted(files), sorted(directories)
