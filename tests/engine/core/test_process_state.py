"""Process-wide state after API calls and after SIGINT."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import stocktui
from stocktui.engine.core.process_state import isolate_process_state
from tests.engine.helpers import SMALL_MODEL_SETTINGS, simulate_market

# Sends SIGINT to the process itself when the module in argv[1] is imported.
INTERRUPT_SCRIPT = """
import signal, sys
module = sys.argv.pop(1)
sys.addaudithook(lambda event, args: event == "import" and args[0] == module and signal.raise_signal(2))
from stocktui.cli.process import program
program()
"""
FRESH_PROCESS_SCRIPT = """
import warnings, stocktui
from threadpoolctl import threadpool_info
import numpy
expected_count, expected_filters = threadpool_info()[0]["num_threads"], list(warnings.filters)
stocktui.run("demo", preset="quick", models="linear", start="2015-01-01")
counts = [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]
assert set(counts) == {expected_count}, counts
assert warnings.filters == expected_filters, warnings.filters
"""


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_the_limit_applies_in_a_thread_other_than_the_one_that_set_an_earlier_limit():
    with threadpool_limits(2), ThreadPoolExecutor(1) as executor:
        assert executor.submit(isolate_process_state()(get_blas_thread_counts)).result() == {1}
        assert 2 in get_blas_thread_counts()


def test_overlapping_calls_restore_state_when_the_last_one_ends():
    first, second, show_warning = isolate_process_state(), isolate_process_state(), warnings.showwarning
    with threadpool_limits(2):
        # A single-threaded BLAS that another test has loaded stays at 1.
        expected_counts = get_blas_thread_counts()
        assert 2 in expected_counts
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        counts_during_second = get_blas_thread_counts()
        second.__exit__(None, None, None)
        assert (counts_during_second, get_blas_thread_counts()) == ({1}, expected_counts)
    assert warnings.showwarning is show_warning


def test_api_calls_restore_thread_limits_after_success_and_failure():
    with threadpool_limits(2):
        expected = threadpool_info()
        run = stocktui.run(simulate_market(), **SMALL_MODEL_SETTINGS, models="linear")
        stocktui.scenario(run, "-3%")
        with pytest.raises(stocktui.InputError):
            stocktui.run(simulate_market(60), **SMALL_MODEL_SETTINGS, models="linear")
        assert [info for info in expected if info not in threadpool_info()] == []


def test_libraries_loaded_during_a_call_are_restored():
    result = subprocess.run([sys.executable, "-c", FRESH_PROCESS_SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("module", ["stocktui.cli.runtime", "platformdirs", "typer", "pydantic", "tomli_w"])
def test_sigint_during_start_up_exits_quietly(module):
    command = [sys.executable, "-c", INTERRUPT_SCRIPT, module, "run", "demo"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.strip()) == (130, "", "")
