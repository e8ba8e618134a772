"""A driver that runs a Python program on a pseudo-terminal, sends it keys and times its output."""

import fcntl
import math
import os
import pty
import select
import struct
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil


class TerminalSize(NamedTuple):
    columns: int
    rows: int


DEFAULT_TERMINAL_SIZE = TerminalSize(120, 36)
APP_ARGUMENTS = ("-m", "stocktui")
# Runs the app with a timer that records the stalls of its event loop.
PROBED_APP_ARGUMENTS = (str(Path(__file__).resolve().with_name("stall_probe.py")),)
TIMEOUT_SECONDS = 240
_READ_BUFFER_BYTES = 1 << 16
_PANE_KEYS = "1234567890"
_NEXT_VIEW_KEY = "v"
_MAX_VIEW_COUNT = 12
_SECONDS_PER_VIEW = 0.3
_MAX_IDLE_CPU_SECONDS = 0.08


class TerminalSession:
    def __init__(self, master_fd: int, process_id: int, working_directory: Path) -> None:
        self._stalls_path = working_directory / "stalls.txt"
        self._master_fd = master_fd
        self._process = psutil.Process(process_id)
        self._output = bytearray()

    def read_output(self, seconds: float) -> int:
        """Read the program's output for `seconds`, and return the number of bytes received."""
        initial_length = len(self._output)
        deadline = time.perf_counter() + seconds
        while (remaining_seconds := deadline - time.perf_counter()) > 0:
            self._read_chunk(remaining_seconds)
        return len(self._output) - initial_length

    def measure_latency(self, keys: str, expected_text: str) -> float:
        """Send `keys`, and return the seconds until `expected_text` appears in new output."""
        start_index, start_time = len(self._output), time.perf_counter()
        self.send_keys(keys)
        while self._output.find(expected_text.encode(), start_index) < 0:
            if time.perf_counter() - start_time > TIMEOUT_SECONDS:
                raise TimeoutError(
                    f"{expected_text!r} did not appear within {TIMEOUT_SECONDS} s of the keys {keys!r}."
                )
            self._read_chunk(timeout_seconds=1)
        return time.perf_counter() - start_time

    def wait_for_text(self, expected_text: str) -> float:
        """Return the seconds until `expected_text` appears in new output."""
        return self.measure_latency("", expected_text)

    def has_displayed(self, text: str) -> bool:
        return text.encode() in self._output

    def get_cpu_seconds(self) -> float:
        """Return the CPU time of the program and its worker process."""
        return sum(sum(process.cpu_times()[:2]) for process in self._list_processes())

    def wait_until_idle(self) -> None:
        """Read the output until the program and its worker process use almost no CPU."""
        previous_seconds = -math.inf
        while (cpu_seconds := self.get_cpu_seconds()) - previous_seconds > _MAX_IDLE_CPU_SECONDS:
            previous_seconds = cpu_seconds
            self.read_output(1)

    def get_resident_memory_mb(self) -> float:
        """Return the memory of the program and its worker process."""
        return sum(process.memory_info().rss for process in self._list_processes()) / 2**20

    def _list_processes(self) -> list[psutil.Process]:
        return [self._process, *self._process.children()]

    def print_longest_stall(self, label: str) -> None:
        """Print the longest stall since the previous call. The program must be `PROBED_APP_ARGUMENTS`."""
        self._stalls_path.touch()
        stalls = [tuple(map(float, line.split())) for line in self._stalls_path.read_text().splitlines()]
        self._stalls_path.unlink()
        wall_seconds = max((wall for wall, _ in stalls), default=0)
        own_seconds = max(map(min, stalls), default=0)
        print(f"Longest stall {label}: {wall_seconds:.3f} s; without other processes {own_seconds:.3f} s")

    def visit_views(self) -> None:
        """Display the views of every pane."""
        for pane_key in _PANE_KEYS:
            for key in pane_key + _NEXT_VIEW_KEY * _MAX_VIEW_COUNT:
                self.send_keys(key)
                self.read_output(_SECONDS_PER_VIEW)

    def send_keys(self, keys: str) -> None:
        os.write(self._master_fd, keys.encode())

    def _read_chunk(self, timeout_seconds: float) -> None:
        readable, _, _ = select.select([self._master_fd], [], [], timeout_seconds)
        if readable:
            self._output += os.read(self._master_fd, _READ_BUFFER_BYTES)


@contextmanager
def open_terminal_session(size: TerminalSize, *python_arguments: str) -> Iterator[TerminalSession]:
    """Run Python with `python_arguments` and an empty STOCKTUI_HOME. Kill the process on exit."""
    master_fd, slave_fd = pty.openpty()
    fcntl.ioctl(master_fd, termios.TIOCSWINSZ, struct.pack("4H", size.rows, size.columns, 0, 0))
    with tempfile.TemporaryDirectory() as home_directory:
        environment = os.environ | {
            "STOCKTUI_HOME": home_directory,
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
        }
        process = subprocess.Popen(
            [sys.executable, *python_arguments],
            stdin=slave_fd,
            stdout=slave_fd,
            stderr=slave_fd,
            env=environment,
            cwd=home_directory,
        )
        try:
            yield TerminalSession(master_fd, process.pid, Path(home_directory))
        finally:
            process.kill()
            process.wait()
            os.close(master_fd)
            os.close(slave_fd)
