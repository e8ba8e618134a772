"""The only module that uses Textual's private names. Textual has no public API for either need."""

import logging
from contextlib import suppress

from textual._styles_cache import StylesCache
from textual.app import App


class CrashLoggingApp[ResultType](App[ResultType]):
    """An app that writes the traceback of an unhandled exception to the log instead of the terminal."""

    def _fatal_error(self) -> None:
        # Textual's crash report prints local variables, which may include an API token.
        logging.getLogger(__name__).exception("Unhandled exception in the app")
        self.panic()


def clear_styles_cache() -> None:
    """Clear Textual's global LRU cache, whose keys keep the rendered lines of removed widgets alive."""
    with suppress(AttributeError):
        StylesCache.get_inner_outer.cache_clear()
