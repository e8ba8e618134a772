"""Reading sources for a preview, in the worker process."""

from itertools import islice

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.loader import load_bars
from stocktui.engine.events import Emit


def load_first_bars(config: RunConfig, symbol_count: int, emit: Emit, cancel: Cancel) -> list[Bars]:
    """Return the bars of the first `symbol_count` symbols of `config.sources`."""
    return list(islice(load_bars(config.sources, config, emit, cancel), symbol_count))
