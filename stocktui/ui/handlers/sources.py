"""Handlers that open data sources and save them as a watchlist."""

import os
from functools import partial

from stocktui.engine.config.named_universes import UNIVERSE_SOURCES
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.data import watchlists
from stocktui.engine.data.samples import SAMPLES
from stocktui.engine.storage.pretrained import apply_default_base
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import InputDialog
from stocktui.ui.dialogs.picker import PickerDialog
from stocktui.ui.dialogs.source_catalog import build_source_catalog, split_sources
from stocktui.ui.handlers.preview import preview_sources
from stocktui.ui.handlers.runs import start_run

MAX_SOURCE_LIST_LENGTH = 200


def choose_source(app: StockApp, initial_text: str = "") -> None:
    placeholder = "A file, a directory, symbols or a sample. Tab completes"
    picker = PickerDialog("Open", build_source_catalog, placeholder, initial_text)
    app.show_dialog(picker, partial(_open_sources, app))


def _build_source_config(app: StockApp, sources: tuple[str, ...]) -> RunConfig:
    """Return the user's settings for `sources`.

    A sample or a named universe inherits no universe, and no source inherits a downloaded one. The chosen
    base run, or else the default one, applies unless a setting excludes it.
    """
    config = app.state.base_config
    has_own_universe = all(source in SAMPLES or source in UNIVERSE_SOURCES for source in sources)
    is_downloaded = any(source in UNIVERSE_SOURCES for source in config.sources)
    cleared = ("universe", "benchmark") if config.universe and (has_own_universe or is_downloaded) else ()
    source_config = config.with_changes(sources=sources, pretrained=None, **dict.fromkeys(cleared))
    if config.pretrained and not source_config.pretraining_conflicts:
        return source_config.with_changes(pretrained=config.pretrained)
    return apply_default_base(source_config)


def _open_sources(app: StockApp, input_text: str) -> None:
    preview_sources(app, _build_source_config(app, split_sources(input_text)))


def run_source(app: StockApp, source: str) -> None:
    """Train on `source`, or browse it if it is a directory."""
    if source.endswith(os.sep):
        choose_source(app, source)
    else:
        start_run(app, _build_source_config(app, (source,)))


def require_sources(app: StockApp) -> tuple[str, ...]:
    """Return the sources of the draft config, or raise `InputError` if it has none."""
    if not app.state.draft_config.sources:
        raise InputError(f"No source is open. Press {app.state.get_key_label('open')} to open one.")
    return app.state.draft_config.sources


def save_watchlist(app: StockApp) -> None:
    sources = require_sources(app)

    def submit_name(name: str) -> str:
        watchlists.save_watchlist(name, sources)
        return name.removeprefix("@")

    prompt = f"A name for {', '.join(sources)[:MAX_SOURCE_LIST_LENGTH]}"
    app.show_dialog(
        InputDialog("Save a watchlist", prompt, submit_name),
        lambda name: app.show_message(f"Saved. Open it as @{name}."),
    )
