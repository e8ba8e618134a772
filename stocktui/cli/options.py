"""Arguments and options that several commands share. A metavar selects the value's shell completion."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stocktui.cli.help_format import DATA, OUTPUT, SETTINGS, TRAINING
from stocktui.engine.config.named_universes import NAMED_UNIVERSES
from stocktui.engine.core.errors import NO_SOURCE_MESSAGE, InputError

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig

type Command = Callable[..., None]


def declare_argument(metavar: str, description: str) -> Any:
    return typer.Argument(metavar=metavar, description=description)


def declare_option(usage: str, description: str, section: str | None = None) -> Any:
    """Declare the option in `usage`, such as `--seed N`, in a `section` of the help.

    Commas separate the spellings of one option, as in `--date,--end DATE`.
    """
    flags, _, metavar = usage.partition(" ")
    return typer.Option(
        *flags.split(","), metavar=metavar or None, description=description, rich_help_panel=section
    )


Sources = Annotated[
    list[str] | None, declare_argument("SOURCE", "Files, directories, symbols, @watchlists or demo.")
]
NewerSources = Annotated[
    list[str] | None, declare_argument("SOURCE", "Newer bars, in place of the run's own sources.")
]
RunReference = Annotated[str, declare_argument("RUN", "A run's id, name or directory, or `last`.")]

Universe = Annotated[
    str | None,
    declare_option(
        "--universe UNIVERSE",
        "Rank each day's members of an index such as csi300, or of a file of symbol,start_date,end_date.",
        DATA,
    ),
]
Benchmark = Annotated[
    str | None, declare_option("--benchmark SOURCE", "The market index. It is never ranked or traded.", DATA)
]
NewerUniverse = Annotated[
    str | None, declare_option("--universe UNIVERSE", "A newer membership, in place of the run's own.", DATA)
]
NewerBenchmark = Annotated[
    str | None, declare_option("--benchmark SOURCE", "A newer market index, in place of the run's own.", DATA)
]
StartDate = Annotated[str | None, declare_option("--start DATE", "The first date of the data.", DATA)]
EndDate = Annotated[str | None, declare_option("--end DATE", "The last date of the data.", DATA)]
TestStartDate = Annotated[
    str | None, declare_option("--test-start DATE", "The first date of the test period.", DATA)
]

HoldingsFile = Annotated[
    Path | None, declare_option("--holdings FILE", "A broker's export of positions, or symbol,shares rows.")
]
SignalDate = Annotated[
    str | None, declare_option("--date,--end DATE", "Use the close of this past day, and not the last.")
]
LimitOffset = Annotated[
    str | None,
    declare_option(
        "--limit-offset PERCENT", "A limit price's distance from the close: 2%, or 10% with execution=close."
    ),
]

Assignments = Annotated[
    list[str] | None,
    declare_option("--set KEY=VALUE", "Change a setting: see `stocktui settings`. Repeatable.", SETTINGS),
]
ConfigFile = Annotated[
    Path | None, declare_option("--config FILE.toml", "Read settings from a file.", SETTINGS)
]

RunOutputDirectory = Annotated[Path | None, declare_option("--out DIR", "The run directory.", OUTPUT)]
DetachFlag = Annotated[
    bool, declare_option("--detach", "Return immediately, and train in the background.", OUTPUT)
]
JsonFlag = Annotated[bool, declare_option("--json", "Print one JSON object and nothing else.", OUTPUT)]


def _declare_training_option(value_type: Any, usage: str, description: str) -> Any:
    return Annotated[value_type | None, declare_option(usage, description, TRAINING)]


# Setting name -> the parameter that sets it.
DATA_OPTIONS = {
    "sources": Sources,
    "universe": Universe,
    "benchmark": Benchmark,
    "start": StartDate,
    "end": EndDate,
}
# The commands that train nothing accept these, so that one script can pass the same options to all.
IGNORED_OPTIONS = {
    "preset": Annotated[str | None, typer.Option("--preset", hidden=True)],
    "seed": Annotated[int | None, typer.Option("--seed", hidden=True)],
}
RUN_OPTIONS = {
    **DATA_OPTIONS,
    "test_start": TestStartDate,
    "preset": _declare_training_option(str, "--preset PRESET", "quick, standard (the default) or thorough."),
    "models": _declare_training_option(
        str, "--models MODEL,...", "Such as lstm-tcn,boost,blend, or module:Class for your own."
    ),
    "pretrained": _declare_training_option(
        str, "--pretrained RUN", "Start a stock's networks from those of a universe run."
    ),
    "expressions": _declare_training_option(
        list[str], "--expression [NAME=]TEXT", "Add a feature, such as 'Std($change, 20)'. Repeatable."
    ),
    "libraries": _declare_training_option(
        list[str], "--library LIBRARY", "Add the factors of alpha158, a saved library or a file."
    ),
    "features": _declare_training_option(
        str, "--features NAME,...", "Use these features, and skip feature elimination."
    ),
    "pooled": _declare_training_option(bool, "--pooled", "Train one cross-sectional model on all symbols."),
    "seed": _declare_training_option(int, "--seed N", "The random seed."),
    "scheduler": _declare_training_option(str, "--scheduler ADDRESS", "Train on this Dask cluster."),
}


def collect_settings(
    config_file: Path | None, assignments: list[str] | None, **options: Any
) -> dict[str, Any]:
    """Merge the settings of a command line. `options` override `assignments`, which override the file."""
    from stocktui.engine.config.parsing import parse_assignments, read_toml
    from stocktui.engine.models.external import allow_models

    assigned_settings = parse_assignments(assignments or [])
    # A module:Class that the user typed may be imported, unlike one in a config file.
    allow_models(options.get("models") or assigned_settings.get("models", ""))
    return {
        **(read_toml(config_file) if config_file else {}),
        **assigned_settings,
        **{name: value for name, value in options.items() if value not in (None, [])},
    }


def add_setting_options(declarations: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Return a decorator that adds `--set`, `--config` and `declarations`, whose keys are setting names.

    They replace the command's parameter `config`, which receives a validated `RunConfig`, or `settings`,
    which receives only the values that the user gave.
    """
    declarations = {**declarations, "assignments": Assignments, "config_file": ConfigFile}

    def decorate_command(command: Command) -> Command:
        command_parameters = inspect.signature(command, annotation_format=Format.FORWARDREF).parameters

        @functools.wraps(command)
        def call_command(**arguments: Any) -> None:
            has_config_file = arguments["config_file"] is not None
            settings = collect_settings(**{name: arguments.pop(name) for name in declarations})
            if "config" not in command_parameters:
                command(**arguments, settings=settings)
                return
            from stocktui.engine.config.run_config import RunConfig

            config = RunConfig.from_settings(**settings)
            if "models" in declarations:
                config = _prepare_training(config, settings, has_config_file=has_config_file)
            command(**arguments, config=config)

        keyword_only = inspect.Parameter.KEYWORD_ONLY
        parameters: list[inspect.Parameter] = []
        for parameter in command_parameters.values():
            if parameter.name in ("config", "settings"):
                parameters += [
                    inspect.Parameter(name, keyword_only, default=None, annotation=annotation)
                    for name, annotation in declarations.items()
                ]
            else:
                parameters.append(parameter.replace(kind=keyword_only))
        call_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call_command

    return decorate_command


def _prepare_training(config: RunConfig, settings: Mapping[str, Any], *, has_config_file: bool) -> RunConfig:
    """Validate the models, and add the default base run unless a config file is to repeat a run exactly."""
    from stocktui.engine.models.validation import validate_models
    from stocktui.engine.storage.pretrained import apply_default_base

    validate_models(config)
    return config if has_config_file or not config.sources else apply_default_base(config, settings)


def require_sources(config: RunConfig) -> None:
    if config.universe and not config.sources:
        raise InputError(
            f"The universe {config.universe} needs a source with its members' bars: a file, a directory or a "
            f"Qlib data directory. Name it before --universe. These need none: {', '.join(NAMED_UNIVERSES)}."
        )
    if not config.sources:
        raise InputError(NO_SOURCE_MESSAGE)
