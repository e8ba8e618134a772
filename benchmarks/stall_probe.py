"""Run stocktui, and append each stall of the app's event loop to `stalls.txt` in the working directory.

A line has the wall time and the process's CPU time between two turns of the loop, in seconds. The lesser of
the two is the stall without the time that other processes took, so it is meaningful on a busy machine.
"""

import asyncio
import time
from pathlib import Path

from stocktui.cli.process import program
from stocktui.ui.app import StockApp

_TICK_SECONDS = 0.005
_MIN_STALL_SECONDS = 0.01


def record_turn(previous_time: float, previous_cpu_time: float) -> None:
    wall_seconds = time.perf_counter() - previous_time - _TICK_SECONDS
    cpu_seconds = time.process_time() - previous_cpu_time
    if wall_seconds > _MIN_STALL_SECONDS:
        with Path("stalls.txt").open("a") as file:
            print(wall_seconds, cpu_seconds, file=file)
    asyncio.get_running_loop().call_later(
        _TICK_SECONDS, record_turn, time.perf_counter(), time.process_time()
    )


def main() -> None:
    on_ready = StockApp.on_ready

    def start_recording(app: StockApp) -> None:
        record_turn(time.perf_counter(), time.process_time())
        on_ready(app)

    StockApp.on_ready = start_recording
    program()


if __name__ == "__main__":
    main()
