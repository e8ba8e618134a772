"""The commands that train several times: reproduce, audit, sweep and tune."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stocktui.cli import options
from stocktui.cli.commands.training import start_work
from stocktui.cli.help_format import OUTPUT
from stocktui.cli.output import print_json
from stocktui.cli.result_output import print_list_item, print_paragraph, print_warning

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig


@options.add_setting_options(options.RUN_OPTIONS)
def reproduce_experiment(
    paper: Annotated[str, options.declare_argument("PAPER", "lstm-tcn or lstm-rf-df.")],
    settings: dict[str, Any],
    as_written: Annotated[bool, options.declare_option("--as-written", "Skip the leak-free run.")] = False,
    ablate: Annotated[
        bool, options.declare_option("--ablate", "Also disable the leakage options one at a time.")
    ] = False,
    output_directory: Annotated[
        Path | None, options.declare_option("--out DIR", "The directory of the run as written.", OUTPUT)
    ] = None,
    detach: options.DetachFlag = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Run a paper's experiment as written, and compare it with the leak-free result."""
    from stocktui.engine.workflows.reproduce import create_reproduction

    sources = settings.pop("sources", ())
    experiment = create_reproduction(paper, sources, settings, as_written, ablate, output_directory)
    start_work(experiment, detach=detach, as_json=as_json)


@options.add_setting_options(options.RUN_OPTIONS)
def audit_leakage(config: RunConfig, as_json: options.JsonFlag = False) -> None:
    """Test for look-ahead bias. The exit status is 0 for a pass, and otherwise 1.

    The rows after each cutoff date are perturbed and truncated. Any feature or stage whose earlier values
    change is reported.
    """
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.workflows.audit import run_audit

    options.require_sources(config)
    result = run_with_progress(lambda emit, cancel: run_audit(config, emit, cancel))
    if as_json:
        print_json(result)
    else:
        cutoffs = ", ".join(result["cuts"])
        print_paragraph(f"{result['text']} The rows after {cutoffs} were perturbed and truncated.")
        for finding in result["findings"]:
            print_list_item(finding["text"])
        for note in result["notes"]:
            print_warning(note)
    raise typer.Exit(0 if result["passed"] else 1)


@options.add_setting_options(options.RUN_OPTIONS)
def sweep_settings(
    config: RunConfig,
    axes: Annotated[
        list[str],
        options.declare_option("--over KEY=A,B,C", "A setting and its values. Give it once or twice."),
    ],
    detach: options.DetachFlag = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Run a grid search over one or two settings. Each combination counts as a trial."""
    from stocktui.engine.workflows.sweep import create_sweep, parse_grid

    options.require_sources(config)
    start_work(create_sweep(config, parse_grid(axes)), detach=detach, as_json=as_json)


@options.add_setting_options(options.RUN_OPTIONS)
def tune_settings(
    config: RunConfig,
    trial_count: Annotated[
        int | None,
        options.declare_option(
            "--trials N", "The number of trials, including that of the defaults. The default is 20."
        ),
    ] = None,
    minutes: Annotated[
        float | None, options.declare_option("--minutes N", "Start no trial after this many minutes.")
    ] = None,
    requests: Annotated[
        list[str] | None,
        options.declare_option(
            "--over KEY[=RANGE]",
            "Search a setting over LOW..HIGH, LOW..HIGH:log or A,B,C. A setting, a model or `strategy` "
            "alone selects the default ranges. Repeatable.",
        ),
    ] = None,
    objective: Annotated[
        str | None,
        options.declare_option(
            "--objective OBJECTIVE",
            "classes, volatility, close, direction, ranking or trading. The default is classes, or "
            "ranking in a pooled run.",
        ),
    ] = None,
    batch_size: Annotated[
        int | None, options.declare_option("--parallel N", "The number of trials that train at once.")
    ] = None,
    output_directory: Annotated[
        Path | None, options.declare_option("--out DIR", "The run directory of the best settings.", OUTPUT)
    ] = None,
    detach: options.DetachFlag = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Search settings on the rows before the test, and then test the best once, beside the defaults."""
    from stocktui.engine.workflows.tuning.definition import create_search, parse_requests

    options.require_sources(config)
    experiment = create_search(
        config,
        parse_requests(requests or ()),
        objective=objective,
        trial_count=trial_count,
        minutes=minutes,
        batch_size=batch_size,
        output_directory=output_directory,
    )
    start_work(experiment, detach=detach, as_json=as_json)
