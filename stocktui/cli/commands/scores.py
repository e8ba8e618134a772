"""The command that turns scores made elsewhere into a run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from stocktui.cli import options
from stocktui.cli.commands.training import report_new_run

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.core.cancellation import Cancel
    from stocktui.engine.events import Emit
    from stocktui.engine.workflows.run import Run


@options.add_setting_options(
    {**options.DATA_OPTIONS, "test_start": options.TestStartDate, **options.IGNORED_OPTIONS}
)
def import_score_file(
    path: Annotated[
        Path,
        options.declare_argument(
            "FILE", "Rows of date, symbol, score. The date is the last day that the score saw."
        ),
    ],
    config: RunConfig,
    column: Annotated[
        str | None, options.declare_option("--column NAME", "The column that holds the scores.")
    ] = None,
    output_directory: options.RunOutputDirectory = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Make a run of scores from another program, to evaluate, compare and backtest them."""
    from stocktui.cli.progress import run_with_progress

    options.require_sources(config)

    def run_import(emit: Emit, cancel: Cancel) -> Run:
        from stocktui.engine.workflows.score_import import import_scores

        return import_scores(
            path, config, column=column, output_directory=output_directory, emit=emit, cancel=cancel
        )

    report_new_run(run_with_progress(run_import), as_json)
