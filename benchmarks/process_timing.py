"""Helpers that measure the wall time, CPU time and peak memory of a subprocess."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import stocktui

STOCKTUI_COMMAND = (sys.executable, "-m", "stocktui")
# ru_maxrss is in bytes on macOS and in kibibytes on Linux.
MAXRSS_UNITS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_MAX_STDERR_CHARACTERS = 2000


class ProcessMeasurement(NamedTuple):
    seconds: float
    peak_memory_mb: float
    stdout: str
    cpu_seconds: float

    def parse_json(self):
        """Return the JSON object at the end of `stdout`, ignoring any log lines before it."""
        start_index = f"\n{self.stdout}".rindex("\n{")
        return json.loads(self.stdout[start_index:])


def compile_bytecode():
    """Compile the package to bytecode, so that no measurement includes compilation."""
    compileall.compile_dir(stocktui.__path__[0], quiet=1)


def measure_process(*arguments, home_directory=None):
    """Run the command `arguments` and return its `ProcessMeasurement`. Exit if the command fails.

    `home_directory` becomes STOCKTUI_HOME. The default is a temporary directory, so every cache is empty.
    """
    command = [str(argument) for argument in arguments]
    with tempfile.TemporaryDirectory() as working_directory, tempfile.TemporaryFile("w+") as stderr_file:
        environment = os.environ | {"STOCKTUI_HOME": str(home_directory or working_directory)}
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=working_directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=stderr_file,
            text=True,
        )
        stdout = process.stdout.read()
        _, wait_status, resource_usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        if exit_code := os.waitstatus_to_exitcode(wait_status):
            stderr_file.seek(0)
            stderr = stderr_file.read()[-_MAX_STDERR_CHARACTERS:]
            sys.exit(f"{' '.join(command)} exited with code {exit_code}:\n{stderr}")
    cpu_seconds = resource_usage.ru_utime + resource_usage.ru_stime
    return ProcessMeasurement(seconds, resource_usage.ru_maxrss / MAXRSS_UNITS_PER_MB, stdout, cpu_seconds)
