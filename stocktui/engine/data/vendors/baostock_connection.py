"""The one connection to BaoStock, which bans an address for concurrent connections or too many requests."""

import os
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import platformdirs

from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.concurrency import POLL_INTERVAL_SECONDS, run_cancellable
from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.engine.core.paths import write_atomically
from stocktui.engine.data.calendars import get_local_date
from stocktui.engine.events import Emit, Note

if TYPE_CHECKING:
    from filelock import FileLock

CONNECT_TIMEOUT_SECONDS = 8.0
# The longest silence while a reply is being received.
RECEIVE_TIMEOUT_SECONDS = 60.0
# BaoStock's limit is 50,000. The rest is left for the user's other programs.
MAX_DAILY_REQUEST_COUNT = 45_000
_MAX_PORT = 65535
# The client's modules that print to stdout.
_PRINTING_MODULES = (
    "util.socketutil",
    "login.loginout",
    "data.resultset",
    "security.history",
    "security.sectorinfo",
    "evaluation.season_index",
    "metadata.stock_metadata",
)


class DailyQuotaError(StocktuiError):
    """Another request today would risk a ban."""


def get_address() -> tuple[str, int]:
    """Return the host and port in `STOCKTUI_BAOSTOCK_ADDRESS`, or else those of BaoStock's public server."""
    if not (address := os.environ.get("STOCKTUI_BAOSTOCK_ADDRESS", "").strip()):
        from baostock.common import contants

        return contants.BAOSTOCK_SERVER_IP, contants.BAOSTOCK_SERVER_PORT
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) <= _MAX_PORT):
        raise InputError(f"STOCKTUI_BAOSTOCK_ADDRESS must be HOST:PORT; got {address!r}.")
    return host.strip("[]"), int(port)


class Connection:
    """Replaces the client's global socket, which has no timeout and spins when the server closes it.

    The client suppresses every exception of `send` and `recv`, so the last one is kept in `error`.
    """

    def __init__(self, address: tuple[str, int], emit: Emit, cancel: Cancel | None) -> None:
        self.error: Exception | None = None
        self._cancel = cancel
        # The limits apply to the whole machine, so these files are not under STOCKTUI_HOME.
        prefix = platformdirs.user_cache_path("stocktui") / quote("baostock-{}-{}".format(*address), safe="")
        self._counter_path = Path(f"{prefix}.requests")
        # Like filelock, this module imports asyncio.
        from unittest.mock import patch

        with ExitStack() as stack:
            stack.callback(_acquire_lock(Path(f"{prefix}.lock"), emit, cancel).release)
            self._socket = stack.enter_context(
                run_cancellable(lambda: socket.create_connection(address, CONNECT_TIMEOUT_SECONDS), cancel)
            )
            self._socket.settimeout(POLL_INTERVAL_SECONDS)
            for target, value in self._list_client_patches().items():
                stack.enter_context(patch(f"baostock.{target}", value, create=True))
            self._resources = stack.pop_all()

    def _list_client_patches(self) -> dict[str, Any]:
        """Return the attributes to replace. Redirecting stdout instead would affect every thread."""
        return {
            **{f"{module}.print": _ignore_call for module in _PRINTING_MODULES},
            "util.socketutil.SocketUtil.connect": _ignore_call,
            "common.context.default_socket": self,
            "common.context.user_id": "anonymous",
            "common.context.apiKey": "0",
        }

    def send(self, message: bytes) -> None:
        try:
            self._count_request()
            self._socket.sendall(message)
        except Exception as error:
            self.error = error
            raise

    def recv(self, max_size: int) -> bytes:
        try:
            return self._receive_bytes(max_size)
        except Exception as error:
            self.error = error
            raise

    def close(self) -> None:
        self._resources.close()

    def _receive_bytes(self, max_size: int) -> bytes:
        deadline = time.monotonic() + RECEIVE_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            raise_if_cancelled(self._cancel)
            with suppress(TimeoutError):
                if content := self._socket.recv(max_size):
                    return content
                raise ConnectionResetError
        raise TimeoutError

    def _count_request(self) -> None:
        today, request_count = f"{get_local_date('cn'):%Y-%m-%d}", 0
        with suppress(OSError, ValueError):
            date, count_text = self._counter_path.read_text().split()
            request_count = int(count_text) if date == today else 0
        if request_count >= MAX_DAILY_REQUEST_COUNT:
            raise DailyQuotaError(
                f"Today's {MAX_DAILY_REQUEST_COUNT:,} requests to BaoStock are used up.\n"
                "Run the command again after midnight in Beijing. The download then resumes."
            )
        write_atomically(self._counter_path, f"{today} {request_count + 1}")


def _acquire_lock(path: Path, emit: Emit, cancel: Cancel | None) -> FileLock:
    """Wait for the lock at `path`, which the operating system releases if its process is killed."""
    # filelock imports asyncio, which would slow down every load of bars.
    from filelock import FileLock, Timeout

    lock, is_reported = FileLock(path, thread_local=False), False
    while True:
        raise_if_cancelled(cancel)
        try:
            lock.acquire(timeout=POLL_INTERVAL_SECONDS)
            return lock
        except Timeout:
            if not is_reported:
                emit(Note("Waiting for another download, because BaoStock allows only one connection."))
            is_reported = True
        except OSError as error:
            raise StocktuiError(f"Cannot create the lock file {path}: {error.strerror}.") from None


def _ignore_call(*arguments: object) -> None:
    pass
