import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import stocktui
from stocktui.cli.options import collect_settings
from stocktui.engine.config.run_config import RunConfig
from tests.engine.helpers import SMALL_MODEL_OPTIONS, parse_strict_json, simulate_market

LINEAR_MODEL_OPTIONS = [*SMALL_MODEL_OPTIONS, "--models", "linear"]
MODEL_LIBRARIES = {"sklearn", "tensorflow"}


def get_imported_modules(*arguments, expected_status=0):
    """Run a command in a new interpreter, and return the names of the modules that it imported."""
    script = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
        "from stocktui.cli.entry import main; main()"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == expected_status, process.stderr
    return set(process.stdout.splitlines()[-1].split())


def test_run_prints_one_json_object_and_plain_progress(cli, stock, tmp_path):
    status, stdout, stderr = cli("run", stock, *SMALL_MODEL_OPTIONS, "--json", "--out", tmp_path / "out")
    result = parse_strict_json(stdout)
    assert (status, result["headline"], Path(result["run_dir"])) == (0, "blend", tmp_path / "out")
    assert set(result["verdicts"]) == {"close", "direction", "classes", "volatility"}
    assert {"symbol", "date", "pred_close", "close_lo", "close_hi", "p_up", "sigma"} <= set(result["next"][0])
    assert "epoch 1" in stderr
    assert "\x1b" not in stderr
    assert stocktui.open_run(result["run_id"]).path == tmp_path / "out"
    assert parse_strict_json(cli("attach", tmp_path / "out", "--json")[1]) == result
    assert cli("run", stock, *LINEAR_MODEL_OPTIONS, "--out", tmp_path / "out")[0] == 2
    assert (tmp_path / "out/predictions.csv").exists()


@pytest.mark.parametrize(
    ("content", "options", "expected_text"),
    [
        (None, [], "prices.csv"),
        ("", [], "empty"),
        ("name,age\nAda,36\n", [], "date"),
        (simulate_market(60).to_csv(), [], "too short"),
        (simulate_market(3).to_csv(), [], "too short"),
        (simulate_market().to_csv(), ["--features", "rsi14"], "rsi_14"),
        (simulate_market().to_csv(), ["--models", "lstm-cnn"], "lstm-tcn"),
        (simulate_market().to_csv(), ["--set", "epoch=3"], "epochs"),
        (simulate_market().to_csv(), ["--set", "horizon=21"], "horizon"),
        (simulate_market().to_csv(), ["--end", "soon"], "soon"),
        (simulate_market().to_csv(), ["--preset", "fast"], "quick"),
        (simulate_market().to_csv(), ["--config", "nowhere.toml"], "nowhere.toml"),
        (simulate_market().to_csv(), ["--set", "holdout=0"], "holdout"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_input_is_reported_and_creates_no_run_directory(
    cli, tmp_path, content, options, expected_text
):
    if content is not None:
        (tmp_path / "prices.csv").write_text(content)
    status, stdout, stderr = cli(
        "run", tmp_path / "prices.csv", *options, "--json", "--out", tmp_path / "out"
    )
    assert (status, stdout) == (2, "")
    assert expected_text in stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "arguments", [[], ["demo"], ["prices.csv", "AAPL"], ["./directory"], ["demo", "--seed", "1"]]
)
def test_sources_start_the_app_which_requires_a_terminal(cli, arguments):
    status, _, stderr = cli(*arguments)
    assert status == 2
    assert "needs a terminal" in stderr


@pytest.mark.parametrize(("argument", "hint"), [("rnu", "Did you mean run?"), ("aapl", "in capitals: AAPL")])
def test_mistyped_command_is_rejected_unless_it_is_a_path(cli, argument, hint, tmp_path, monkeypatch):
    status, _, stderr = cli(argument, "demo")
    assert (status, hint in stderr) == (2, True)
    monkeypatch.chdir(tmp_path)
    Path(argument).mkdir()
    assert "needs a terminal" in cli(argument, "demo")[2]


def test_scenario_arguments_accept_optional_units(cli, stock):
    cli("run", stock, *LINEAR_MODEL_OPTIONS)
    without_units, with_units = (
        cli("scenario", "last", "--change", change, "--volume", volume, "--json")[1]
        for change, volume in (("-3", "2"), ("-3%", "2x"))
    )
    assert parse_strict_json(without_units) == parse_strict_json(with_units)
    assert cli("scenario", "last", "--change", "lots")[0] == 2


def test_cached_or_invalid_run_does_not_import_tensorflow(cli, stock):
    arguments = ["run", str(stock), *SMALL_MODEL_OPTIONS, "--set", "cache_mb=99"]
    assert cli(*arguments)[0] == 0
    assert get_imported_modules(*arguments) & MODEL_LIBRARIES == {"sklearn"}
    assert not get_imported_modules("run", "missing.csv", expected_status=2) & MODEL_LIBRARIES


def test_two_clients_can_attach_to_a_detached_run(cli, stock):
    status, stdout, _ = cli("run", stock, *LINEAR_MODEL_OPTIONS, "--detach", "--json")
    run = stocktui.open_run(parse_strict_json(stdout)["run_dir"])
    assert (status, run.status) == (0, "queued")
    arguments = [sys.executable, "-m", "stocktui", "attach", run.id, "--json"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as second_client:
        assert parse_strict_json(cli("attach", run.id, "--json")[1]) == parse_strict_json(
            second_client.communicate(timeout=120)[0]
        )
    assert run.status == "done"


def test_config_round_trips_through_toml_and_command_line(cli, stock, tmp_path):
    config = RunConfig.from_settings(
        sources=[str(stock)],
        preset="quick",
        models="linear",
        horizon=3,
        end="2012-06-29",
        big_fall=-0.04,
        refit="yearly",
    )
    (tmp_path / "run.toml").write_text(config.to_toml())
    assert RunConfig.from_settings(**tomllib.loads(config.to_toml())) == config
    for arguments in (shlex.split(config.to_command_line())[1:], ["run", "--config", tmp_path / "run.toml"]):
        assert cli(*arguments)[0] == 0
        assert stocktui.open_run("last").config == config
    assert (
        collect_settings(tmp_path / "run.toml", ["horizon=4", "seed=1"], seed=2).items()
        >= {"horizon": "4", "seed": 2}.items()
    )


def test_changing_the_preset_keeps_explicit_settings():
    config = RunConfig.from_settings(preset="quick", patience=9).with_changes(preset="thorough")
    assert (config.patience, config.refit, config.ensemble) == (9, "quarterly", 5)


def test_sweep_and_scenario(cli, stock):
    status, stdout, _ = cli("sweep", stock, *LINEAR_MODEL_OPTIONS, "--over", "horizon=1,2", "--json")
    assert (status, [run["settings"] for run in parse_strict_json(stdout)["runs"]]) == (
        0,
        [{"horizon": "1"}, {"horizon": "2"}],
    )
    status, stdout, _ = cli("scenario", "last", "--change", "-3", "--volume", "2")
    assert status == 0
    assert "Next forecast by linear" in stdout


def test_help_imports_no_heavy_library_and_no_reporting():
    libraries = {"pandas", "textual", "numpy", "pydantic", "decimal"}
    engine_modules = {"stocktui.engine.events", "stocktui.engine.reporting"}
    assert not get_imported_modules("--help") & (libraries | engine_modules)


def test_light_commands_import_no_heavy_library(full_run, stock, tmp_path):
    run = full_run.path
    for arguments in (
        ["inspect", stock],
        ["runs"],
        ["backtest", run],
        ["export", run, "--out", tmp_path / "x"],
        ["attach", run],
    ):
        assert not get_imported_modules(*arguments) & MODEL_LIBRARIES, arguments
