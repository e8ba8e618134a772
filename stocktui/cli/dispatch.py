"""Map command names to functions, and run the one that the arguments name."""

import difflib
import pkgutil
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from stocktui.cli.app_launcher import may_be_command
from stocktui.cli.help_format import SectionedCommand, write_sections
from stocktui.cli.output import print_line
from stocktui.engine.core.errors import InputError


class CommandEntry(NamedTuple):
    """`target` is `module:function` in `stocktui.cli.commands`. `summary` fits on one line of `--help`."""

    target: str
    summary: str


# Title -> command name -> entry, in the order of `--help`. The names are public.
COMMAND_GROUPS = {
    "Start here": {
        "app": CommandEntry("training:start_app", "Open the app. This is the default command"),
        "run": CommandEntry("training:start_run", "Train, test against the baselines, and forecast"),
        "backtest": CommandEntry("results:show_backtest", "Trade a run's forecasts, with costs"),
        "orders": CommandEntry("orders:show_orders", "List the next trading day's orders"),
    },
    "Data": {
        "inspect": CommandEntry("data:inspect_sources", "Show what is read from a source, and what is not"),
        "fetch": CommandEntry("data:fetch_symbols", "Download or update symbols and universes"),
        "watchlist": CommandEntry("data:manage_watchlists", "Show, save or change lists of sources"),
        "token": CommandEntry("data:manage_token", "Store a Tushare token"),
    },
    "Research": {
        "factor": CommandEntry("factors:show_factor_analysis", "Analyse factors without training"),
        "import-scores": CommandEntry("scores:import_score_file", "Make a run of another program's scores"),
        "compare": CommandEntry("results:show_comparison", "Test whether runs differ significantly"),
        "tune": CommandEntry("experiments:tune_settings", "Search settings, and test the best once"),
        "sweep": CommandEntry("experiments:sweep_settings", "Run each combination of one or two settings"),
        "audit": CommandEntry("experiments:audit_leakage", "Test for look-ahead bias"),
        "reproduce": CommandEntry("experiments:reproduce_experiment", "Repeat a paper's experiment"),
    },
    "Daily use": {
        "evening": CommandEntry("evening:run_evening", "Fetch, refit, forecast, score and plan orders"),
        "predict": CommandEntry("forecasting:show_next_forecast", "Forecast from a run's saved models"),
        "scenario": CommandEntry("forecasting:show_scenario_forecast", "Forecast after a hypothetical bar"),
        "risk": CommandEntry("risk:show_risk", "Show one-day VaR and expected shortfall"),
    },
    "Stored runs": {
        "runs": CommandEntry("runs:manage_runs", "List, name and delete runs"),
        "experiments": CommandEntry("runs:manage_experiments", "List searches, sweeps and reproductions"),
        "export": CommandEntry("results:export_results", "Write a run as CSV, JSON and an HTML report"),
        "attach": CommandEntry("training:attach_to_run", "Follow or reopen a run"),
        "resume": CommandEntry("training:continue_run", "Finish an interrupted run, or repair one"),
        "cancel": CommandEntry("training:cancel_run", "Stop a run that trains in another process"),
    },
    "Setup": {
        "settings": CommandEntry("setup:show_settings", "List the settings for --set and --config"),
        "pretrained": CommandEntry("runs:manage_base_runs", "Choose the networks that start a stock's own"),
        "completion": CommandEntry("setup:print_completion_script", "Enable tab completion in a shell"),
    },
}
COMMANDS = {name: entry for entries in COMMAND_GROUPS.values() for name, entry in entries.items()}
_GLOBAL_OPTIONS = ("-h", "--help", "--version")
# A word that newcomers try -> what to type instead.
_SUGGESTIONS = {"help": "--help", "version": "--version", "train": "run", "download": "fetch", "list": "runs"}
# The parts of pydantic's messages that only repeat the rest.
_REDUNDANT_TEXT = re.compile(r"Value error, |, unable to parse string as an? \w+|\.$")


class _RootCommand(TyperCommand):
    """The command without a name. Its help lists `COMMAND_GROUPS`, and so imports no other command."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[COMMAND] [ARGUMENT]... [OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = {
            title: [(name, f"{entry.summary}.") for name, entry in entries.items()]
            for title, entries in COMMAND_GROUPS.items()
        }
        options = [row for option in self.get_params(ctx) if (row := option.get_help_record(ctx))]
        write_sections(formatter, {**sections, "Options": options})


def build_command(name: str) -> Any:
    """Import the command `name`, and return it with its parameters."""
    function = pkgutil.resolve_name(f"stocktui.cli.commands.{COMMANDS[name].target}")
    return _wrap_function(function, SectionedCommand)


def _wrap_function(function: Callable[..., None], command_class: type[TyperCommand]) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(cls=command_class, context_settings={"help_option_names": ["-h", "--help"]})(function)
    return typer.main.get_command(app)


def dispatch_command(arguments: list[str]) -> None:
    """Run the command that `arguments` start with, or `app` if they start with no command name, and exit."""
    if arguments[0] in _GLOBAL_OPTIONS:
        command, program_name = _wrap_function(_print_version, _RootCommand), "stocktui"
    else:
        if arguments[0] not in COMMANDS:
            _reject_mistyped_command(arguments[0])
            arguments = ["app", *arguments]
        name, *arguments = arguments
        command, program_name = build_command(name), f"stocktui {name}"
    try:
        sys.exit(command.main(arguments, program_name, standalone_mode=False) or 0)
    except typer.TyperException as error:
        message = _REDUNDANT_TEXT.sub("", " ".join(error.format_message().split()))
        raise InputError(f"{message}. See `{program_name} --help`.") from None


def _print_version(
    _: Annotated[bool, typer.Option("--version", description="Show the version.")] = False,
) -> None:
    """Train stock forecasters, and test whether they beat a baseline.

    \b
      stocktui demo                       opens the app on the S&P 500
      stocktui run prices.csv             trains on a file, without the app
      stocktui run --universe csi300      downloads an index and ranks it
      stocktui COMMAND --help             lists a command's options
    """
    from importlib.metadata import version

    print_line(f"stocktui {version('stocktui')}")


def _reject_mistyped_command(argument: str) -> None:
    """Raise `InputError` for a lower-case word that is no sample or path. Symbols are upper case."""
    if may_be_command(argument) and not Path(argument).exists():
        hint = f"`stocktui --help` lists the commands. A symbol is in capitals: {argument.upper()}."
        if matches := difflib.get_close_matches(argument, [*COMMANDS, *_SUGGESTIONS], n=1):
            hint = f"Did you mean {_SUGGESTIONS.get(matches[0], matches[0])}?"
        raise InputError(f"There is no command, file or directory {argument}. {hint}")
