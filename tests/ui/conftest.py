import asyncio
import inspect
import os
import threading
from contextlib import suppress

import pytest

from stocktui.ui.worker_process import client
from stocktui.ui.worker_process import server as worker_server
from stocktui.ui.worker_process.messages import MessageChannel
from stocktui.ui.workers import journal_poller


def pytest_pyfunc_call(pyfuncitem):
    """Run an `async` test in a new event loop."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    fixture_names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in fixture_names}))
    return True


@pytest.fixture(autouse=True)
def isolate_app(tmp_path, monkeypatch):
    """Shorten the polling intervals, use an empty working directory and disable the Tushare endpoint."""
    monkeypatch.setattr(journal_poller, "POLL_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(journal_poller, "MIN_TRAINING_PANE_SECONDS", 0.05)
    monkeypatch.setenv("STOCKTUI_TUSHARE_URL", "unset://")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


class WorkerThread:
    """A stand-in for the worker process, which serves the same pipes with the test's imports and patches."""

    def __init__(self, *_, **__):
        (call_input, call_output), (reply_input, reply_output) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(call_output, "wb"), os.fdopen(reply_input, "rb")
        self._channel = MessageChannel(os.fdopen(call_input, "rb"), os.fdopen(reply_output, "wb"))
        self._thread = threading.Thread(target=self._serve_calls, daemon=True)
        self._thread.start()

    def _serve_calls(self):
        worker_server.serve_calls(self._channel)
        # The exit of a real process would end these threads.
        for thread in threading.enumerate():
            if getattr(thread, "_channel", None) is self._channel:
                thread.cancel_event.set()
        self._channel.close_output()

    def kill(self):
        with suppress(OSError):
            self.stdin.close()

    def wait(self):
        self._thread.join()
        return 0


@pytest.fixture(autouse=True)
def worker_thread(monkeypatch):
    """Spare each headless app a process start. A test module overrides this fixture to use the real one."""
    monkeypatch.setattr(client, "start_background_process", WorkerThread)
    monkeypatch.setattr(worker_server, "_release_memory", lambda: None)
    yield
    client.kill_worker()
