"""Read, describe and download bars."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stocktui.api.context import build_config, list_source_paths, open_call_context, to_source_list
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.data import watchlists
from stocktui.engine.events import Emit, UnitFailed, ignore_event

if TYPE_CHECKING:
    from stocktui.engine.data.bars import Bars
    from stocktui.engine.data.loader import Source
    from stocktui.engine.workflows.fetch import FetchResult
    from stocktui.engine.workflows.inspection import InspectionResult


def load(source: Source | Sequence[Source] = (), **settings: Any) -> list[Bars]:
    """Return the bars of each symbol in a path, a symbol, a DataFrame, `demo`, or a list of these."""
    with open_call_context() as emit:
        from stocktui.engine.data.loader import load_bars

        sources = to_source_list(source)
        config = build_config(sources, settings)
        return list(load_bars(sources or config.sources, config, emit))


def inspect(source: Source | Sequence[Source] = (), **settings: Any) -> InspectionResult:
    """Describe what is read from `source`, what is dropped and why."""
    with open_call_context() as emit:
        from stocktui.engine.workflows.inspection import describe_sources

        sources = to_source_list(source)
        config = build_config(sources, settings)
        return describe_sources(sources or config.sources, config, emit)


def fetch(
    symbols: str | Sequence[str] = (),
    *,
    universe: str | None = None,
    full: bool = False,
    on_event: Emit = ignore_event,
    cancel: Cancel | None = None,
) -> FetchResult:
    """Download or update `symbols` and `universe`, or else the whole cache. `full` requests all bars again.

    A symbol that fails is a warning, unless every symbol fails.
    """
    with open_call_context(on_event) as emit:
        from stocktui.engine.workflows.fetch import fetch_sources

        names = [symbols] if isinstance(symbols, str) else list(symbols)
        result = fetch_sources(names, emit, cancel, universe=universe, full=full)
        for symbol, error in result.errors.items():
            if not result.updates:
                raise error
            emit(UnitFailed(symbol, str(error)))
        return result


def save_watchlist(name: str, source: str | Path | Sequence[str | Path]) -> None:
    """Store `source` as the watchlist `@name`, replacing any earlier one."""
    watchlists.save_watchlist(name, list_source_paths(source))
