"""Tab completion, requested as a shell requests it, and the layout of the help."""

import os
import subprocess
import sys
from pathlib import Path

import argcomplete
import pytest

import stocktui
from stocktui.cli.completion import build_parser
from stocktui.cli.dispatch import COMMANDS, build_command
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.storage.run_directory import RunDirectory


@pytest.fixture
def complete(tmp_path, monkeypatch):
    """A function that returns the candidates at the end of a command line, in a directory with one file."""
    (tmp_path / "work" / "bars").mkdir(parents=True)
    (tmp_path / "work" / "prices.csv").touch()
    monkeypatch.chdir(tmp_path / "work")
    # The debug stream is descriptor 9, which pytest uses too.
    monkeypatch.setattr(argcomplete.CompletionFinder, "_init_debug_stream", lambda _: None)

    def list_candidates(arguments):
        line = f"stocktui {arguments}"
        environment = {"_ARGCOMPLETE": "1", "_ARGCOMPLETE_SHELL": "fish", "COMP_LINE": line}
        for name, value in {**environment, "COMP_POINT": str(len(line))}.items():
            monkeypatch.setenv(name, value)
        with (tmp_path / "reply").open("w+") as reply:
            argcomplete.autocomplete(
                build_parser(line), False, lambda _: None, output_stream=reply, append_space=False
            )
            reply.seek(0)
            return set(filter(None, reply.read().split("\v")))

    return list_candidates


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("run", "run runs"),
        ("pri", "prices.csv"),
        ("demo --pre", "--preset --pretrained"),
        ("--pres", "--preset"),
        ("run demo:u", "demo:universe"),
        ("run demo --preset ", "quick standard thorough"),
        ("run demo --preset=q", "--preset=quick"),
        ("run --universe csi", "csi300 csi500 csi800"),
        ("run --models lstm-tcn,b", "lstm-tcn,boost lstm-tcn,blend"),
        ("run --set hor", "horizon="),
        ("run --set refit=", "refit=never refit=yearly refit=quarterly refit=monthly"),
        ("run --set offline=t", "offline=true"),
        ("run --set groups=p", "groups=prices.csv"),
        ("run --set unknown=", ""),
        ("run --out ", "bars/"),
        ("run --seed ", ""),
        ("sweep demo --over refit=never,y", "refit=never,yearly"),
        ("tune demo --objective r", "ranking"),
        ("factor --sort turn", "turnover"),
        ("factor --library al", "alpha158"),
        ("export last --format csv,h", "csv,html"),
        ("reproduce lstm-t", "lstm-tcn"),
        ("orders last --holdings pr", "prices.csv"),
        ("completion z", "zsh"),
    ],
)
def test_candidates(complete, arguments, expected):
    assert complete(arguments) == set(expected.split())


def test_stored_names_are_candidates(complete):
    run = RunDirectory.create(RunConfig.from_settings(sources="demo"))
    stocktui.rename_run(run, "base")
    stocktui.save_watchlist("banks", "demo")
    for arguments in ("backtest ", "run --pretrained ", "attach "):
        assert complete(arguments) == {"last", run.id, "base"}
    assert complete("run @") == {"@banks"}


def test_completion_imports_no_numerical_library():
    script = (
        "import sys; from stocktui.cli import completion\n"
        "for name in completion.COMMANDS: completion.build_parser(f'stocktui {name} ')\n"
        "for complete in completion._COMPLETERS.values(): complete('')\n"
        "completion._complete_assignment('')\n"
        "assert not {'numpy', 'pandas'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_bash_completes_a_word_after_its_equals_sign(cli):
    line = "stocktui run --set preset=q"
    script = (
        f"{cli('completion', 'bash')[1]}\nCOMP_LINE='{line}' COMP_POINT={len(line)}\n"
        '_python_argcomplete stocktui; echo "${COMPREPLY[@]}"'
    )
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=environment).stdout
    assert output.strip() == "quick"


def test_help_lists_each_command_on_one_line(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    status, output, _ = cli("--help")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert status == 0
    assert {f"{name} {entry.summary}." for name, entry in COMMANDS.items()} <= set(lines)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_help_has_every_option(cli, name):
    status, output, _ = cli(name, "--help")
    parameters = [parameter for parameter in build_command(name).params if not parameter.hidden]
    assert status == 0
    assert all(parameter.help for parameter in parameters)
    assert all(flag in output for parameter in parameters for flag in parameter.opts if flag[0] == "-")
