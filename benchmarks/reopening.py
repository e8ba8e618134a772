"""Measure the time to reopen a finished run and each of its views, in the app, as commands and in the API.

Usage: .venv/bin/python benchmarks/reopening.py RUN_DIRECTORY

The backtests and the risk are first computed and stored, as they are after a run, and that time is printed.
"""

import argparse
import asyncio
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

_SLOWEST_VIEW_COUNT = 8
_POLL_INTERVAL_SECONDS = 0.005


def get_times() -> tuple[float, float]:
    """Return the wall time, and the CPU time of this process and of its living and finished children."""
    process = psutil.Process()
    cpu_seconds = sum(sum(item.cpu_times()[:4]) for item in (process, *process.children()))
    return time.perf_counter(), cpu_seconds


def get_elapsed_times(start_times: tuple[float, float]) -> tuple[float, float]:
    wall_seconds, cpu_seconds = get_times()
    return wall_seconds - start_times[0], cpu_seconds - start_times[1]


def print_times(label: str, times: tuple[float, float]) -> None:
    print(f"{label:<50} {times[0]:6.2f} s, {times[1]:6.2f} s of CPU", flush=True)


def measure_call(label: str, function: Callable[..., object], *arguments: object) -> None:
    start_times = get_times()
    function(*arguments)
    print_times(label, get_elapsed_times(start_times))


def run_command(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "stocktui", *arguments], check=True, capture_output=True)


def measure_commands(run_path: str) -> None:
    for command in ("attach", "backtest", "risk"):
        measure_call(f"stocktui {command}", run_command, command, run_path)


def measure_api(run_path: str) -> None:
    """Each call includes the imports that the earlier calls have not made."""
    import stocktui

    start_times = get_times()
    run = stocktui.open_run(run_path)
    print_times("open_run", get_elapsed_times(start_times))
    calls = {
        "summary": run.summary,
        "next": run.next,
        "predictions of one symbol": lambda: run.predictions(run.symbols[0]),
        "predictions of one model": lambda: run.predictions(models=[run.config.primary_model]),
        "backtest": lambda: stocktui.backtest(run),
        "risk": lambda: stocktui.risk(run),
    }
    for label, function in calls.items():
        measure_call(label, function)


async def measure_app(run_path: str) -> None:
    """Open the run in a headless app, and print the time until its verdict and its slowest views."""
    from stocktui.engine.core.interpreter import tune_interpreter
    from stocktui.engine.storage.run_directory import RunDirectory
    from stocktui.ui.actions import PANES
    from stocktui.ui.app import StockApp
    from stocktui.ui.runtime.process_tuning import enable_short_collections

    tune_interpreter()
    run = RunDirectory(Path(run_path))
    app = StockApp(run.config.with_changes(sources=(), universe=None), None, enable_short_collections)
    workers, screen = app.worker_manager, app.main_screen
    queues = workers.content_worker, workers.slow_content_worker, workers.render_worker

    async def wait_until_displayed() -> None:
        # Two rounds, because new content can request a chart rendering.
        for _ in range(2):
            await pilot.pause(0)
            while app.journal_poller.is_following or any(queue.is_busy for queue in queues):
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async with app.run_test(size=(160, 48)) as pilot:
        await asyncio.sleep(2)
        start_times = get_times()
        app.journal_poller.show_run(run)
        await wait_until_displayed()
        print_times("app: opening, until the verdict and the first view", get_elapsed_times(start_times))
        times_by_view = {}
        for pane_id in PANES:
            start_times = get_times()
            await screen.open_pane(pane_id)
            for view in screen.pane.views:
                screen.pane.action_view(view)
                await wait_until_displayed()
                times_by_view[f"app: {pane_id}, {view}"] = get_elapsed_times(start_times)
                start_times = get_times()
        workers.stop_tasks(0)
    for label, times in sorted(times_by_view.items(), key=lambda item: -item[1][0])[:_SLOWEST_VIEW_COUNT]:
        print_times(label, times)


BENCHMARKS = {
    "commands": measure_commands,
    "app": lambda run_path: asyncio.run(measure_app(run_path)),
    "api": measure_api,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run_directory")
    parser.add_argument(
        "--only", choices=BENCHMARKS, help="Measure this alone, with the present STOCKTUI_HOME"
    )
    options = parser.parse_args()
    if options.only:
        BENCHMARKS[options.only](options.run_directory)
        return
    with tempfile.TemporaryDirectory() as home_directory:
        os.environ["STOCKTUI_HOME"] = home_directory
        for command, *flags in (["backtest"], ["risk"], ["backtest", "--capacity"]):
            label = " ".join(["first stocktui", command, *flags])
            measure_call(label, run_command, command, options.run_directory, *flags)
        # Each runs in a new interpreter, so that it pays for its own imports.
        for name in BENCHMARKS:
            subprocess.run([sys.executable, __file__, options.run_directory, "--only", name], check=True)


if __name__ == "__main__":
    main()
