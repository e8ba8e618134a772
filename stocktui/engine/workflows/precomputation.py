"""Fill the result cache for a large run that has just finished, so that its first views are immediate.

The backtest takes seconds, so a background process computes it and the run itself does not wait.
"""

import os
import sys
import threading
from pathlib import Path

from stocktui.engine.core.interpreter import tune_interpreter
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows.background import start_background_process

# With fewer symbols, a backtest takes about as long as starting a process.
_MIN_SYMBOL_COUNT = 100
# The capacity curve is five backtests, which would keep a core busy for minutes with more symbols.
_MAX_CAPACITY_SYMBOL_COUNT = 1000
_LOWEST_PRIORITY = 19


def start_precomputation(run: RunDirectory) -> None:
    """Start a process that runs `precompute_results`, if the run is large."""
    if len(run.symbols) >= _MIN_SYMBOL_COUNT:
        process = start_background_process(__name__, str(run.path))
        threading.Thread(target=process.wait, daemon=True).start()


def precompute_results(run: RunDirectory) -> None:
    """Cache the backtest, the risk and the capacity under the run's own settings, which are no new trial."""
    from stocktui.engine.workflows.backtest import RunBacktests
    from stocktui.engine.workflows.risk import get_backtest_risk

    backtests = RunBacktests(run)
    backtests.get_backtest(run.config)
    get_backtest_risk(backtests, run.config)
    if len(run.symbols) <= _MAX_CAPACITY_SYMBOL_COUNT:
        backtests.get_backtest(run.config, with_capacity=True)


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(_LOWEST_PRIORITY)
    tune_interpreter()
    precompute_results(RunDirectory(Path(sys.argv[1])))
