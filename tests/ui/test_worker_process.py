"""The real worker process: what it keeps out of the app, and what happens when it dies."""

import os
import signal
from pathlib import Path

import pytest

from stocktui.engine.models import external
from stocktui.engine.storage.run_index import list_runs
from stocktui.ui.worker_process import client
from tests.ui.app_driver import start_app

# Writes its process id, and then trains only once the file `continue` exists.
USER_MODEL_SOURCE = """
import os, pathlib, sys, time
from sklearn.linear_model import Ridge

class Waiting(Ridge):
    def fit(self, features, targets, sample_weight=None):
        print("printed by the model", sys.stdin.read(), flush=True)
        pathlib.Path("pid.partial").write_text(str(os.getpid()))
        os.replace("pid.partial", "pid")
        while not os.path.exists("continue"):
            time.sleep(0.02)
        return super().fit(features, targets, sample_weight)
"""
SETTINGS = {
    "sources": "demo:sim1",
    "preset": "quick",
    "features": "return_1,gap",
    "models": "own_model:Waiting",
    "threads": 1,
}


@pytest.fixture
def worker_thread():
    """Override the stand-in of `conftest`."""


async def test_a_users_model_trains_in_one_process_which_is_replaced_if_it_dies(monkeypatch):
    Path("own_model.py").write_text(USER_MODEL_SOURCE)
    monkeypatch.setattr(external, "_allowed_paths", {SETTINGS["models"]})
    pid_path = Path("pid")
    async with start_app(**SETTINGS) as driver:
        await driver.wait_until(pid_path.exists)
        os.kill(int(pid_path.read_text()), signal.SIGTERM)
        await driver.wait_for_text("The worker process ended")
        await driver.wait_until_idle()
        assert list_runs()[0].status == "interrupted"

        Path("continue").touch()
        await driver.press("u")
        await driver.wait_for_text("Verdict close:")
        await driver.wait_until_idle()
        worker_pid = pid_path.read_text()
        pid_path.unlink()
        await driver.press("w")
        await driver.submit_line("features=gap")
        await driver.press("enter")
        await driver.wait_for_text("2 trials")
        assert pid_path.read_text() == worker_pid != str(os.getpid())
    assert [run.status for run in list_runs()] == ["done", "done"]
    assert client._process.popen.poll() is not None
