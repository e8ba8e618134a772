"""Runs the program in a subprocess on a pseudo-terminal, with pyte as the terminal emulator."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress

import pyte

TIMEOUT_SECONDS = 90
# Acquires the controlling terminal, as a login shell does, and then executes the program.
_LOGIN_SCRIPT = """
import fcntl, os, sys, termios
fcntl.ioctl(0, termios.TIOCSCTTY)
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
"""


class PseudoTerminal:
    """A running program and its emulated screen.

    The interpreter receives `python_arguments` and then `arguments`. If `send_sighup` is false, the terminal
    is not the controlling terminal, so a hang-up sends no signal, as under nohup.
    """

    def __init__(
        self, *arguments, size=(80, 24), python_arguments=("-m", "stocktui"), send_sighup=True, **environment
    ):
        self.master, self.slave = pty.openpty()
        self.screen = pyte.Screen(*size)
        self._stream = pyte.ByteStream(self.screen)
        self.output = b""
        self.resize(*size)
        self.initial_modes = termios.tcgetattr(self.slave)
        inherited_environment = {
            name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "COLORTERM")
        }
        self.process = subprocess.Popen(
            [sys.executable, *(["-c", _LOGIN_SCRIPT] if send_sighup else []), *python_arguments, *arguments],
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            start_new_session=True,
            env={**inherited_environment, "TERM": "xterm-256color", "PYTHONUTF8": "1", **environment},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    @property
    def text(self):
        rows, columns = range(self.screen.lines), range(self.screen.columns)
        return "\n".join("".join(self.screen.buffer[y][x].data for x in columns) for y in rows)

    def resize(self, width, height):
        self.screen.resize(height, width)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))

    def set_output_blocked(self, is_blocked):
        """Block or unblock the program's writes, as a stalled connection would."""
        termios.tcflow(self.slave, termios.TCOOFF if is_blocked else termios.TCOON)

    def send_keys(self, keys):
        os.write(self.master, keys.encode())

    def read_output(self):
        while self.master is not None and select.select([self.master], [], [], 0)[0]:
            data = os.read(self.master, 65536)
            self.output += data
            self._stream.feed(data)

    def wait_until(self, condition, consume_output=True):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            assert time.monotonic() < deadline, f"Timed out after {TIMEOUT_SECONDS} s. Screen:\n{self.text}"
            time.sleep(0.02)
            if consume_output:
                self.read_output()

    def wait_for_text(self, expected_text):
        self.wait_until(lambda: expected_text in self.text or self.process.poll() is not None)
        self.read_output()
        assert expected_text.encode() in self.output or expected_text in self.text, self.text

    def wait_for_exit(self):
        self.wait_until(lambda: self.process.poll() is not None)
        self.read_output()
        return self.process.returncode

    def is_restored(self):
        """Return whether the main screen, mouse mode, terminal modes and cursor have been restored."""
        left_alternate_screen = self.output.rfind(b"\x1b[?1049l") > self.output.rfind(b"\x1b[?1049h")
        is_mouse_disabled = self.output.rfind(b"\x1b[?1000l") > self.output.rfind(b"\x1b[?1000h")
        same_modes = termios.tcgetattr(self.master) == self.initial_modes
        return left_alternate_screen and is_mouse_disabled and same_modes and not self.screen.cursor.hidden

    def hang_up(self):
        for descriptor in (self.master, self.slave):
            with suppress(TypeError):
                os.close(descriptor)
        self.master = self.slave = None
