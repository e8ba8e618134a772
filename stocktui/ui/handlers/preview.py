"""Reading sources for display in the Data pane, without training."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_list
from stocktui.engine.data.watchlists import expand_watchlists, find_unknown_sources
from stocktui.ui.app import StockApp
from stocktui.ui.handlers.tasks import launch_task
from stocktui.ui.worker_process.messages import WorkerCall
from stocktui.ui.workers.tasks import BackgroundTask

if TYPE_CHECKING:
    from stocktui.engine.data.bars import Bars

# The limit applies to the preview only. A run reads every symbol.
MAX_PREVIEW_SYMBOLS = 200


def require_known_source(sources: Sequence[str]) -> None:
    """Raise `InputError` if none of `sources` exists, without waiting for the readers to be imported."""
    unknown_sources = find_unknown_sources(sources)
    if unknown_sources and unknown_sources == list(expand_watchlists(sources)):
        raise InputError(
            f"There is no file or directory {format_list(unknown_sources)}.\n"
            "Check the path, or give a symbol like 601318.SH or AAPL (in capitals), or demo."
        )


def preview_sources(app: StockApp, config: RunConfig) -> None:
    """Close the displayed run, make `config` the draft config and read its sources in the background."""
    require_known_source(config.sources)
    task = BackgroundTask("Reading")

    async def show_preview(all_bars: list[Bars]) -> None:
        is_superseded = app.state.draft_config.sources != config.sources or app.state.run is not None
        if is_superseded:
            return
        bars_by_symbol = {bars.symbol: bars for bars in all_bars}
        app.update_state(preview=bars_by_symbol, symbol=all_bars[0].symbol, load_warnings=task.warnings)
        # A factor that was typed while the sources were read stays on the screen.
        if not (app.state.factor_session and app.main_screen.pane.name == "features"):
            await app.main_screen.open_pane("data", "summary" if task.warnings else "candles")
        if len(bars_by_symbol) == MAX_PREVIEW_SYMBOLS:
            app.show_message(f"These are the first {MAX_PREVIEW_SYMBOLS} symbols. A run reads all of them.")

    app.journal_poller.is_following = False
    app.update_state(draft_config=config, run=None, results=None, preview={}, symbol="", model="", fold=None)
    call = WorkerCall("ui.worker_process.sources:load_first_bars", config, MAX_PREVIEW_SYMBOLS)
    launch_task(app, task, call, show_preview, retry=partial(preview_sources, app, config))
