"""Local execution with different core counts, and with a GPU."""

import os
import subprocess
import sys
import threading

import joblib
import pytest

import stocktui
from stocktui.engine.events import StageStarted
from tests.engine.helpers import SMALL_MODEL_SETTINGS, assert_same_forecasts, get_forecasts, simulate_market

# Patches TensorFlow to report two GPUs. It still computes on the CPU.
FAKE_GPU_SCRIPT = """
import tensorflow as tf
growth_calls = []
tf.config.list_physical_devices = lambda device_type: ["first", "second"]
tf.config.experimental.set_memory_growth = lambda *args: growth_calls.append(args)
tf.experimental.function_executor_type = None  # The single-threaded executor cannot drive a GPU.

import stocktui
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market
run = stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="lstm", features="gap")
assert growth_calls == [("first", True), ("second", True)]
assert run.next().set_index("model").loc["lstm", "sigma"] > 0
"""


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_thread_count_respects_cpu_affinity():
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from stocktui.engine.core.concurrency import resolve_thread_count
print(resolve_thread_count(None))
"""
    assert run_python(code) == "1\n"


def test_forecasts_do_not_depend_on_the_core_count(monkeypatch):
    def run_with_cores(core_count):
        def record_thread(event):
            if isinstance(event, StageStarted):
                threads.add(threading.current_thread())

        threads = set()
        monkeypatch.setattr(joblib, "cpu_count", lambda **_: core_count)
        run = stocktui.run(
            simulate_market(),
            **SMALL_MODEL_SETTINGS,
            models="rf,boost,blend",
            refit="quarterly",
            on_event=record_thread,
        )
        return get_forecasts(run), len(threads)

    (serial_forecasts, serial_thread_count), (parallel_forecasts, parallel_thread_count) = (
        run_with_cores(1),
        run_with_cores(64),
    )
    assert serial_thread_count == 1 and 8 < parallel_thread_count <= 64
    assert_same_forecasts(serial_forecasts, parallel_forecasts, tolerance=0)


def test_gpu_memory_growth_is_enabled():
    run_python(FAKE_GPU_SCRIPT)
