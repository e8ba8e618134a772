"""The command that analyses factors without training."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from stocktui.cli import options
from stocktui.cli.help_format import DATA, OUTPUT
from stocktui.cli.output import print_json
from stocktui.cli.result_output import print_list_item, print_paragraph, print_text_table, print_warning
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.core.cancellation import Cancel
    from stocktui.engine.events import Emit
    from stocktui.engine.reporting.factor_result import FactorAnalysis

# The tables by year, holding period and quantile have a column for this many of the leading factors.
_MAX_DETAILED_FACTORS = 3
_FACTOR_OPTIONS = {
    **options.DATA_OPTIONS,
    **options.IGNORED_OPTIONS,
    "expressions": Annotated[
        list[str] | None,
        options.declare_option(
            "--expression [NAME=]TEXT", "A factor, such as 'Std($change, 20)'. Repeatable."
        ),
    ],
    "libraries": Annotated[
        list[str] | None,
        options.declare_option("--library LIBRARY", "A set of factors: alpha158, a saved library or a file."),
    ],
    "test_start": Annotated[
        str | None,
        options.declare_option(
            "--test-start DATE", "The first date to score. Earlier bars fill the windows.", DATA
        ),
    ],
}


@options.add_setting_options(_FACTOR_OPTIONS)
def show_factor_analysis(
    config: RunConfig,
    sort_key: Annotated[
        str,
        options.declare_option("--sort FIGURE", "Sort the table by a figure, such as rank_ic or turnover."),
    ] = "t_statistic",
    output_path: Annotated[
        Path | None, options.declare_option("--out FILE.parquet", "Write the factors' raw values.", OUTPUT)
    ] = None,
    library_name: Annotated[
        str | None, options.declare_option("--save LIBRARY", "Add the factors to a library of yours.")
    ] = None,
    run_path: Annotated[
        Path | None, options.declare_option("--run DIR", "Make a run of the factor, to backtest it.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Analyse factor expressions without training: IC, decay, quantile returns and turnover."""
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.reporting.factor_figures import FACTOR_FIGURES

    if sort_key not in FACTOR_FIGURES:
        raise InputError(
            f"There is no figure {sort_key!r} to sort by. Choose from {', '.join(FACTOR_FIGURES)}."
        )
    options.require_sources(config)

    def run_analysis(emit: Emit, cancel: Cancel) -> FactorAnalysis:
        from stocktui.engine.workflows.factor_analysis import run_factor_analysis

        return run_factor_analysis(
            config,
            output_path=output_path,
            library_name=library_name,
            make_run=run_path is not None,
            run_path=run_path,
            emit=emit,
            cancel=cancel,
        )

    analysis = run_with_progress(run_analysis)
    if as_json:
        print_json(analysis.to_json())
    else:
        _print_analysis(analysis, sort_key)


def _print_analysis(analysis: FactorAnalysis, sort_key: str) -> None:
    """Print the tables, and last the verdicts, so that those stay on screen."""
    from stocktui.engine.reporting.factor_figures import FACTOR_RESULT_LABELS
    from stocktui.engine.reporting.factor_tables import build_detail_tables, build_overview_table
    from stocktui.engine.reporting.factor_text import describe_sample

    factors = analysis.sort_factors(sort_key)
    leading_factors = factors[:_MAX_DETAILED_FACTORS]
    for table in build_detail_tables(leading_factors):
        print_text_table(table)
    print_text_table(build_overview_table(factors, describe_sample(analysis.sample), sort_key))
    if len(factors) > len(leading_factors):
        counts = Counter(FACTOR_RESULT_LABELS[factor.result] for factor in factors)
        results = ", ".join(f"{label} {count:,}" for label, count in counts.most_common())
        print_paragraph(f"Results after {format_count(analysis.trial_count, 'trial')}: {results}.")
    for index, factor in enumerate(factors):
        if factor.result == "suspected_leakage":
            print_warning(factor.text)
        elif index < _MAX_DETAILED_FACTORS:
            print_list_item(factor.text)
    for warning in analysis.sample.warnings:
        print_warning(warning)
    if analysis.run:
        print_paragraph(f"The run is in {analysis.run.path}. `stocktui backtest` trades its highest values.")
