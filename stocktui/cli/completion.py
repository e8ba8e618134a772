"""Answer a shell's request for tab completion. Nothing here imports a numerical library.

argcomplete handles the words that Typer's own completion splits, such as `preset=quick` and `demo:universe`.
It reads an argparse parser, which is generated from the requested command's parameters.
"""

import argparse
import os
import pkgutil
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import argcomplete
from typer.core import TyperArgument

from stocktui.cli.dispatch import COMMANDS, build_command
from stocktui.engine.config.named_universes import NAMED_UNIVERSES
from stocktui.engine.core.errors import StocktuiError
from stocktui.engine.core.text import sanitize_text

#: Candidate -> its description. The shell keeps those that start with the incomplete word.
type Candidates = Mapping[str, str]
type Completer = Callable[[str], Candidates]

# The metavar that describes the value of each setting whose type does not list its values.
_SETTING_METAVARS = {
    "sources": "SOURCE",
    "benchmark": "SOURCE",
    "universe": "UNIVERSE",
    "models": "MODEL,...",
    "trade_model": "MODEL,...",
    "pretrained": "RUN",
    "libraries": "LIBRARY",
    "groups": "FILE",
}


def complete_command_line() -> None:
    """Send the candidates for the line in the environment to the shell, and end the process."""
    argcomplete.autocomplete(build_parser(os.environ["COMP_LINE"]), always_complete_options=False)


def build_parser(line: str) -> argparse.ArgumentParser:
    """Return a parser with the parameters of the command on `line`, which starts with the program name."""
    parser = argparse.ArgumentParser()
    words = line.split()[1:]
    # A first word that is still being typed may become another command: `run` starts `runs`.
    if len(words) <= 1 and not (words and line[-1].isspace()):
        parser.add_argument("--version", action="store_true", help="Show the version.")
        _add_argument(parser, ["command"], _complete_first_word, nargs="?")
        if not words or not words[0].startswith("-"):
            return parser
    name = words[0] if words[0] in COMMANDS else "app"
    command_parser = parser.add_subparsers().add_parser(name) if name == words[0] else parser
    for parameter in build_command(name).params:
        _add_parameter(command_parser, parameter)
    return parser


def _add_parameter(parser: argparse.ArgumentParser, parameter: Any) -> None:
    completer = partial(_complete_value, parameter.metavar or "")
    if isinstance(parameter, TyperArgument):
        _add_argument(parser, [parameter.name or ""], completer, nargs="*" if parameter.nargs < 0 else None)
        return
    flags = [*parameter.opts, *parameter.secondary_opts]
    description = argparse.SUPPRESS if parameter.hidden else parameter.help.replace("%", "%%")
    if parameter.is_flag:
        parser.add_argument(*flags, action="store_true", help=description)
    else:
        _add_argument(parser, flags, completer, nargs=parameter.nargs, help=description)


def _add_argument(
    parser: argparse.ArgumentParser, names: list[str], completer: Completer, **declaration: Any
) -> None:
    def list_candidates(prefix: str, **_: object) -> Candidates:
        # Damaged stored data has no candidates. Names of files and runs are untrusted text.
        with suppress(StocktuiError, OSError):
            candidates = completer(prefix).items()
            return {name: sanitize_text(text) for name, text in candidates if name.isprintable()}
        return {}

    parser.add_argument(*names, **declaration).completer = list_candidates  # type: ignore[attr-defined]


def _complete_first_word(prefix: str) -> Candidates:
    """Return the commands that start with `prefix`, or else the sources for the app."""
    commands = {name: entry.summary for name, entry in COMMANDS.items() if name.startswith(prefix)}
    return commands or _complete_value("SOURCE", prefix)


def _complete_value(metavar: str, prefix: str) -> Candidates:
    """Return the candidates for a value that `metavar` describes.

    `A|B` offers both, `ITEM,...` is a comma-separated list, and a lower-case word stands for itself.
    """
    if "|" in metavar:
        return dict(ChainMap(*(dict(_complete_value(part, prefix)) for part in metavar.split("|"))))
    if metavar.islower():
        return {metavar: ""}
    if metavar.startswith("KEY"):
        return _complete_assignment(prefix)
    if metavar.endswith(",..."):
        return _complete_list(partial(_complete_value, metavar.removesuffix(",...")), prefix)
    # `FILE.toml` is a FILE, and `RUN NAME` starts with a RUN.
    completer = _COMPLETERS.get(metavar.replace(".", " ").partition(" ")[0])
    return completer(prefix) if completer else {}


def _complete_list(complete_item: Completer, prefix: str) -> Candidates:
    head, comma, item_prefix = prefix.rpartition(",")
    candidates = complete_item(item_prefix).items()
    return {head + comma + name: text for name, text in candidates if name not in head.split(",")}


def _complete_assignment(prefix: str) -> Candidates:
    from stocktui.engine.config.setting_groups import SETTING_FIELDS, list_choices

    name, equals_sign, value_prefix = prefix.partition("=")
    if not equals_sign:
        return {f"{name}=": field.description or "" for name, field in SETTING_FIELDS.items()}
    if name not in SETTING_FIELDS:
        return {}
    choices = dict.fromkeys(list_choices(name), "")
    values = _complete_list(lambda _: choices, value_prefix)
    values = values or _complete_value(_SETTING_METAVARS.get(name, ""), value_prefix)
    return {f"{name}={value}": text for value, text in values.items()}


def _complete_path(prefix: str) -> Candidates:
    return dict.fromkeys(argcomplete.FilesCompleter()(prefix), "")


def _complete_directory(prefix: str) -> Candidates:
    return {path: "" for path in _complete_path(prefix) if path.endswith("/")}


def _complete_watchlist(_: str, marker: str = "") -> Candidates:
    from stocktui.engine.data.watchlists import list_watchlists

    return {marker + name: " ".join(sources[:3]) for name, sources in list_watchlists().items()}


def _complete_source(prefix: str) -> Candidates:
    from stocktui.engine.data.samples import SAMPLES

    return {**SAMPLES, **_complete_watchlist(prefix, "@"), **_complete_path(prefix)}


def _complete_named_universe(_: str) -> Candidates:
    return {name: universe.description for name, universe in NAMED_UNIVERSES.items()}


def _complete_model(_: str) -> Candidates:
    from stocktui.engine.models.registry import MODELS, list_selectable_models

    return {name: MODELS[name].description if name in MODELS else "" for name in list_selectable_models()}


def _complete_library(prefix: str) -> Candidates:
    from stocktui.engine.config.factor_libraries import list_libraries

    return {**dict.fromkeys(list_libraries(), ""), **(_complete_path(prefix) if prefix else {})}


def _complete_run(prefix: str) -> Candidates:
    """Return the ids and names of the runs, and directories once `prefix` has a character."""
    from stocktui.engine.storage.run_index import list_runs

    candidates = {"last": "The newest run"}
    for run in list_runs():
        description = " ".join([run.metadata["status"], *run.metadata.get("symbols", [])[:3]])
        candidates |= dict.fromkeys(filter(None, [run.id, run.metadata["name"]]), description)
    return {**candidates, **(_complete_directory(prefix) if prefix else {})}


def _complete_experiment(_: str) -> Candidates:
    from stocktui.engine.storage.experiment_directory import list_experiments

    return {experiment.id: experiment.kind for experiment in list_experiments()}


def _complete_constant(target: str, _: str) -> Candidates:
    """Return the values of the collection or `Literal` alias `target`, a `module:name` in the engine."""
    constant = pkgutil.resolve_name(f"stocktui.engine.{target}")
    return dict.fromkeys(get_args(getattr(constant, "__value__", constant)) or constant, "")


# Metavar -> completer.
_COMPLETERS: dict[str, Completer] = {
    "FILE": _complete_path,
    "DIR": _complete_directory,
    "SOURCE": _complete_source,
    "SYMBOL": lambda prefix: _complete_watchlist(prefix, "@") if prefix.startswith("@") else {},
    "WATCHLIST": _complete_watchlist,
    "INDEX": _complete_named_universe,
    "UNIVERSE": lambda prefix: {**_complete_named_universe(prefix), **_complete_path(prefix)},
    "MODEL": _complete_model,
    "LIBRARY": _complete_library,
    "RUN": _complete_run,
    "EXPERIMENT": _complete_experiment,
    "PRESET": partial(_complete_constant, "config.training:Preset"),
    "PAPER": partial(_complete_constant, "config.papers:PAPERS"),
    "OBJECTIVE": partial(_complete_constant, "storage.search_log:Objective"),
    "FIGURE": partial(_complete_constant, "reporting.factor_figures:FACTOR_FIGURES"),
    "FORMAT": partial(_complete_constant, "core.serialization:EXPORT_FORMATS"),
}
