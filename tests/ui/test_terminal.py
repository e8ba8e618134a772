"""Tests that need a pseudo-terminal: hang-ups, blocked output, signals and stream redirection."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core import paths
from stocktui.engine.storage.run_index import list_runs
from stocktui.ui.state.app_state import StartupConfig
from tests.ui.scripted_runs import build_finished_run

if sys.platform == "win32":
    pytest.skip("There are no pseudo-terminals on Windows", allow_module_level=True)

from tests.engine.core.test_process_state import INTERRUPT_SCRIPT
from tests.ui.pseudo_terminal import PseudoTerminal

SMALL_RUN_ARGUMENTS = ["demo:sim1", "--preset", "quick", "--features", "return_1,gap", "--set", "cache_mb=0"]
ONE_YEAR_ARGUMENTS = ["--test-start", "2017-04-01", "--end", "2018-03-31"]
FOUR_FOLD_ARGUMENTS = [
    *SMALL_RUN_ARGUMENTS,
    *ONE_YEAR_ARGUMENTS,
    "--models",
    "linear",
    "--set",
    "refit=quarterly",
    "--set",
    "threads=1",
]


def build_program_arguments(setup_code):
    """Return interpreter arguments that run `setup_code` and then the program."""
    return "-c", f"{setup_code}\nfrom stocktui.cli.process import program\nprogram()"


def patch_interpreters(code):
    """Return environment variables with which the app and its worker process run `code` at start-up."""
    Path("site").mkdir(exist_ok=True)
    Path("site/sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(Path("site").resolve())}


# Training pauses after the second fold until the file `continue` exists, so tests can act in mid-run.
PAUSING_CODE = """
import os, time
from stocktui.engine.storage.journal import JournalWriter
write = JournalWriter.write
def write_and_pause(self, event):
    write(self, event)
    while type(event).__name__ == "FoldDone" and event.fold == 1 and not os.path.exists("continue"):
        time.sleep(0.02)
JournalWriter.write = write_and_pause
"""


def open_pausing_run(**options):
    return PseudoTerminal(*FOUR_FOLD_ARGUMENTS, **options, **patch_interpreters(PAUSING_CODE))


def continue_training():
    Path("continue").touch()


def test_tensorflow_logs_are_hidden_and_cancel_and_quit_restore_the_terminal():
    long_training_arguments = [
        "--models",
        "lstm",
        "--set=epochs=10000",
        "--set=patience=10000",
        "--set=lstm_units=4",
    ]
    # The app itself cannot import TensorFlow.
    program = build_program_arguments("import sys\nsys.modules['tensorflow'] = None")
    with PseudoTerminal(
        *SMALL_RUN_ARGUMENTS, *long_training_arguments, python_arguments=program, TF_CPP_MIN_LOG_LEVEL="0"
    ) as terminal:
        terminal.wait_for_text("training loss")
        terminal.resize(120, 36)
        terminal.wait_for_text("3 Training")
        terminal.wait_for_text("Cascade")
        assert terminal.text.splitlines()[-1].rstrip().endswith("q quit")
        terminal.send_keys("x")
        terminal.wait_for_text("Press u to resume")
        terminal.send_keys("u")
        # Resuming first verifies the files, and quitting asks for confirmation only once training has begun.
        terminal.wait_until(lambda: list_runs()[0].status == "running")
        terminal.wait_for_text("x cancel")
        terminal.send_keys("q")
        terminal.wait_for_text("stop and quit")
        terminal.send_keys("\r")
        assert terminal.wait_for_exit() == 130
        assert terminal.is_restored()
    assert not re.search(rb"tensorflow|oneDNN|absl|cuda|Traceback", terminal.output, re.IGNORECASE)
    assert list_runs()[0].status in ("cancelled", "interrupted")


def test_quit_abandons_a_blocked_thread_that_spawned_a_process_and_wrote_to_stderr():
    environment = patch_interpreters("""
import multiprocessing, os, sys, time, types
def block_thread(*_, **__):
    child = multiprocessing.get_context("spawn").Process(target=os.mkdir, args=["child-output"])
    child.start()
    child.join()
    os.write(2, b"native noise")
    print("python noise", file=sys.stderr)
    os.rename("child-output", "blocked")
    time.sleep(3600)
sys.modules["stocktui.engine.workflows.train"] = types.SimpleNamespace(train_run=block_thread)
""")
    with PseudoTerminal("demo", **environment) as terminal:
        terminal.wait_until(lambda: Path("blocked").exists() or "Error" in terminal.text)
        assert "Error" not in terminal.text
        terminal.send_keys("q\r")
        assert terminal.wait_for_exit() == 130
        assert terminal.is_restored()
    assert b"noise" not in terminal.output
    assert "native noisepython noise" in (paths.get_cache_directory() / "native.log").read_text()


@pytest.mark.parametrize("send_sighup", [True, False])
def test_run_finishes_and_process_exits_after_a_hang_up(send_sighup):
    with open_pausing_run(send_sighup=send_sighup) as terminal:
        terminal.wait_for_text("2 of 4 folds done")
        terminal.hang_up()
        if send_sighup:
            with PseudoTerminal() as second_terminal:
                second_terminal.wait_for_text("still training on SIM001")
                second_terminal.send_keys("\r")
                second_terminal.wait_for_text("2 of 4 folds done")
                continue_training()
                second_terminal.wait_for_text("Verdict close:")
        continue_training()
        assert terminal.wait_for_exit() == 0
    assert list_runs()[0].status == "done"


def test_blocked_output_does_not_block_training_and_a_killed_run_resumes_to_identical_predictions():
    with open_pausing_run() as terminal:
        terminal.wait_for_text("2 of 4 folds done")
        terminal.process.kill()
        (killed_run,) = list_runs()
        terminal.wait_until(lambda: killed_run.status == "interrupted")
    with open_pausing_run() as terminal:
        terminal.wait_for_text("2 of 4 folds done")
        terminal.set_output_blocked(True)
        terminal.send_keys("23" * 40)
        continue_training()
        terminal.wait_until(lambda: list_runs()[0].status == "done", consume_output=False)
        terminal.set_output_blocked(False)
        terminal.wait_for_text("Verdict close:")
        terminal.send_keys("9")
        terminal.wait_for_text("interrupted")
        terminal.send_keys("j")
        terminal.wait_for_text(killed_run.id)
        terminal.send_keys("u")
        terminal.wait_until(lambda: killed_run.status == "done")
    pd.testing.assert_frame_equal(killed_run.predictions(), list_runs()[0].predictions())


def test_detached_run_finishes_in_a_background_process():
    with open_pausing_run() as terminal:
        terminal.wait_for_text("2 of 4 folds done")
        terminal.send_keys("qd")
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored()
        (run,) = list_runs()
        assert f"stocktui attach {run.id}".encode() in terminal.output
        assert run.status == "running"
        continue_training()
        terminal.wait_until(lambda: run.status == "done")
    assert run.journal_path.read_text().count('"Started"') == 1


def test_first_frame_imports_no_heavy_library_and_sigterm_restores_the_terminal():
    program = build_program_arguments(
        "import sys\nsys.modules.update(dict.fromkeys(['pandas', 'numpy', 'plotext']))"
    )
    with PseudoTerminal(python_arguments=program) as terminal:
        terminal.wait_for_text("demo:nasdaq")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored()


@pytest.mark.parametrize(("environment", "expected_colour_modes"), [({}, {b"5"}), ({"NO_COLOR": "1"}, set())])
def test_colour_codes_match_terminal_capabilities(environment, expected_colour_modes):
    with PseudoTerminal("attach", build_finished_run().id, **environment) as terminal:
        terminal.wait_for_text("no-change")
        terminal.send_keys("w")
        terminal.wait_for_text("Compare with this run")
    assert set(re.findall(rb"[\[;][34]8;(\d);", terminal.output)) == expected_colour_modes
    assert not re.search(
        rb"[\[;](?:[349][0-7]|10[0-7])[;m]", re.sub(rb"[34]8;5;\d+|\[\d+;\d+H", b"", terminal.output)
    )


def test_first_frame_imports_are_light_and_startup_config_matches_the_default_config():
    code = "import sys, stocktui.cli.entry, stocktui.ui.app, stocktui.ui.panes.data; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert "textual" in modules and not {"pydantic", "numpy", "typer"} & set(modules)
    lazy_engine_modules = ("events", "evaluation", "reporting.summary_tables", "storage.summary_schema")
    assert not {"json", *(f"stocktui.engine.{name}" for name in lazy_engine_modules)} & set(modules)
    startup_config, config = StartupConfig(("demo",)), RunConfig.from_settings(sources="demo")
    assert startup_config == (config.sources, config.preset, tuple(config.leakage_options))


@pytest.mark.parametrize("module", ["textual", "textual.drivers.linux_driver", "pydantic"])
def test_sigint_during_start_up_restores_the_terminal(module):
    with PseudoTerminal(module, "demo", python_arguments=("-c", INTERRUPT_SCRIPT)) as terminal:
        assert terminal.wait_for_exit() == 130
        assert b"Traceback" not in terminal.output
        assert terminal.is_restored() or terminal.output == b""


def test_keys_typed_before_the_first_frame_are_processed():
    with PseudoTerminal() as terminal:
        terminal.send_keys("s")
        terminal.wait_for_text("Settings of the next run")
