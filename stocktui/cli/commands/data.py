"""The data commands: inspect, fetch, watchlist and token."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

from stocktui.cli import options
from stocktui.cli.output import print_error, print_json, print_line, print_table
from stocktui.engine.config.named_universes import NAMED_UNIVERSES
from stocktui.engine.core.errors import Cancelled, InputError, StocktuiError
from stocktui.engine.core.text import format_count, format_list

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.workflows.fetch import FetchResult
    from stocktui.engine.workflows.inspection import SeriesEntry

_MAX_LISTED_ERRORS = 3
_MAX_LISTED_SYMBOLS = 5


@options.add_setting_options(options.DATA_OPTIONS)
def inspect_sources(config: RunConfig, as_json: options.JsonFlag = False) -> None:
    """Show what is read from a source, what is dropped and why. Nothing is trained."""
    from stocktui.cli.progress import print_loading_event
    from stocktui.engine.workflows.inspection import describe_sources

    result = describe_sources(config.sources, config, print_loading_event)
    if as_json:
        print_json(result)
        return
    for index, series in enumerate(result["series"]):
        if index > 0:
            print_line()
        _print_series(series)


def _print_series(series: SeriesEntry) -> None:
    print_line(f"{series['symbol']}  {series['name']}".strip())
    print_line(f"  Rows     {series['rows']:,}, from {series['first_date']} to {series['last_date']}")
    print_line(f"  Close    {series['first_close']:.10g} first, {series['last_close']:.10g} last")
    print_line(f"  Market   {series['market']}")
    print_line(f"  Columns  {', '.join(series['columns'])}")
    for note in series["notes"]:
        print_line(f"  - {note}")


def fetch_symbols(
    symbols: Annotated[
        list[str] | None,
        options.declare_argument("SYMBOL", "Symbols or @watchlists; by default, the whole cache."),
    ] = None,
    universe: Annotated[
        str | None,
        options.declare_option(
            "--universe INDEX", f"Fetch the members of a universe: {', '.join(NAMED_UNIVERSES)}."
        ),
    ] = None,
    full: Annotated[
        bool, options.declare_option("--full", "Request every history again, and report corrected bars.")
    ] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Download symbols or a universe into the cache, or update them incrementally."""
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.workflows.fetch import fetch_sources

    result = run_with_progress(partial(fetch_sources, symbols or [], universe=universe, full=full))
    if as_json:
        print_json(_describe_fetch(result))
    else:
        _print_fetch(result)
    if result.errors:
        raise _combine_fetch_errors(result.errors)


def _describe_fetch(result: FetchResult) -> dict[str, object]:
    return {
        "fetched": [
            {
                "symbol": symbol,
                "name": update.name,
                "vendor": update.vendor,
                "rows": update.row_count,
                "new_rows": update.new_row_count or 0,
                "last_date": update.last_date,
                "corrected_dates": update.corrected_dates,
                "notes": update.notes,
            }
            for symbol, update in result.updates.items()
        ],
        "failed": [{"source": symbol, "message": str(error)} for symbol, error in result.errors.items()],
        "universes": [
            {
                "name": universe.name,
                "symbols": len(universe.symbols),
                "current_members": universe.member_count,
                "last_date": str(universe.last_date),
                "unavailable": universe.unavailable,
            }
            for universe in result.universes
        ],
    }


def _print_fetch(result: FetchResult) -> None:
    """Print a line for each universe, and a row for each symbol that is not a member of one."""
    updates = dict(result.updates)
    for universe in result.universes:
        new_row_count = sum(result.updates[symbol].new_row_count or 0 for symbol in universe.symbols)
        print_line(
            f"{universe.name}: {len(universe.symbols):,} past and present members, {universe.member_count:,} "
            f"on {universe.last_date}; {format_count(new_row_count, 'new row')}."
        )
        if universe.unavailable:
            print_line(
                f"The vendor has no bars for {format_list(universe.unavailable, _MAX_LISTED_SYMBOLS)}."
            )
        for symbol in universe.symbols:
            updates.pop(symbol, None)
    if updates:
        rows = [
            (symbol, update.name, update.row_count, update.new_row_count or 0, update.last_date)
            for symbol, update in updates.items()
        ]
        print_table(["Symbol", "Name", "Rows", "New rows", "Last date"], rows, text_column_count=2)
    for note in dict.fromkeys(note for update in updates.values() for note in update.notes):
        print_line(note)


def _combine_fetch_errors(errors: dict[str, StocktuiError]) -> StocktuiError:
    """Return one error for all failed symbols. It has the type, and so the exit status, of the first."""
    error_type = type(next(iter(errors.values())))
    distinct_messages = list(dict.fromkeys(map(str, errors.values())))
    causes = "\n".join(distinct_messages[:_MAX_LISTED_ERRORS])
    return error_type(f"Could not fetch {format_list(errors, _MAX_LISTED_SYMBOLS)}. {causes}")


def manage_watchlists(
    name: Annotated[
        str | None, options.declare_argument("WATCHLIST", "Its name. Omit it to list all watchlists.")
    ] = None,
    sources: options.Sources = None,
    add: Annotated[bool, options.declare_option("--add", "Add the sources to the watchlist.")] = False,
    remove: Annotated[
        bool, options.declare_option("--remove", "Remove the sources from the watchlist.")
    ] = False,
    delete: Annotated[bool, options.declare_option("--delete", "Delete the watchlist.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Show, save or change watchlists. Use one as @NAME."""
    from stocktui.engine.data import watchlists

    name = name and name.removeprefix("@")
    if add + remove + delete > 1 or ((add or remove) and not sources) or (delete and (sources or not name)):
        raise InputError("Give a name and sources with --add or --remove, or only a name with --delete.")
    if name and delete:
        watchlists.delete_watchlist(name)
        name = None
    elif name and sources and remove:
        _remove_sources(name, sources)
    elif name and sources:
        _add_sources(name, sources, allow_existing=add)

    members_by_name = {name: watchlists.read_watchlist(name)} if name else watchlists.list_watchlists()
    if as_json:
        print_json({"watchlists": members_by_name})
    elif not members_by_name:
        print_line("There are no watchlists. Create one: stocktui watchlist banks 600036 000001")
    else:
        for watchlist_name, members in members_by_name.items():
            print_line(f"@{watchlist_name} ({len(members)}): {' '.join(members)}")


def _add_sources(name: str, sources: list[str], *, allow_existing: bool) -> None:
    from stocktui.engine.data import watchlists

    members = watchlists.list_watchlists().get(name, [])
    if members and not allow_existing:
        raise InputError(f"The watchlist {name} exists. Use --add or --remove, or --delete it first.")
    watchlists.save_watchlist(name, [*members, *sources])
    for source in watchlists.find_unknown_sources(sources):
        print_error(f"Saved {source}, although no such file or directory exists.")


def _remove_sources(name: str, sources: list[str]) -> None:
    from stocktui.engine.data import watchlists

    members = watchlists.read_watchlist(name)
    removed_sources = {watchlists.resolve_source(source) for source in watchlists.expand_watchlists(sources)}
    if missing_sources := sorted(removed_sources - set(members)):
        raise InputError(f"{', '.join(missing_sources)} is not in the watchlist {name}.")
    watchlists.save_watchlist(name, [member for member in members if member not in removed_sources])


def manage_token(
    status: Annotated[
        bool, options.declare_option("--status", "Show where the token in use is stored.")
    ] = False,
    forget: Annotated[bool, options.declare_option("--forget", "Delete the stored token.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Store a Tushare token, read from a hidden prompt or from stdin."""
    from stocktui.engine.data.vendors.tushare_token import (
        TOKEN_INSTRUCTIONS,
        delete_token,
        locate_token,
        save_token,
    )

    if status and forget:
        raise InputError("Give --status or --forget, but not both.")
    if forget:
        delete_token()
    elif not status:
        import getpass

        try:
            save_token(getpass.getpass("Tushare token: ") if sys.stdin.isatty() else sys.stdin.readline())
        except EOFError:
            raise Cancelled from None
    _, location = locate_token() or (None, None)
    if as_json:
        print_json({"location": location})
        return
    if not (forget or status):
        print_line("The token is stored in a file that only you can read.")
    print_line(
        f"The token in use is from {location}." if location else f"There is no token. {TOKEN_INSTRUCTIONS}"
    )
