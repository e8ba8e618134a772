"""The command that assesses one-day risk."""

from typing import Annotated, Any

from stocktui.cli import options
from stocktui.cli.output import print_json
from stocktui.cli.result_output import print_paragraph, print_text_table, print_warning


@options.add_setting_options({})
def show_risk(
    run_reference: options.RunReference,
    settings: dict[str, Any],
    sources: options.NewerSources = None,
    holdings_path: options.HoldingsFile = None,
    symbol: Annotated[
        str | None, options.declare_option("--symbol SYMBOL", "Assess the capital in this one symbol.")
    ] = None,
    signal_date: options.SignalDate = None,
    universe: options.NewerUniverse = None,
    benchmark: options.NewerBenchmark = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Show the one-day VaR and expected shortfall, each position's contribution, and their test record.

    Without --holdings or --symbol, the positions are those of the run's backtest.
    """
    from stocktui.cli.progress import run_with_progress
    from stocktui.engine.data.holdings import read_holdings
    from stocktui.engine.reporting import risk_tables
    from stocktui.engine.storage.run_index import find_run
    from stocktui.engine.workflows.risk import compute_risk
    from stocktui.engine.workflows.run_context import replace_context

    run = replace_context(find_run(run_reference), universe, benchmark)
    config = run.config.with_changes(**settings)
    positions = read_holdings(holdings_path) if holdings_path else None
    result = run_with_progress(
        lambda emit, cancel: compute_risk(
            run,
            positions,
            symbol=symbol,
            config=config,
            sources=sources or (),
            signal_date=signal_date,
            emit=emit,
            cancel=cancel,
        )
    )
    if as_json:
        print_json({"run_dir": str(run.path), **result.to_json()})
        return
    if result.assessment.positions:
        print_text_table(risk_tables.build_contributions_table(result))
        print_text_table(risk_tables.build_measures_table(result))
    print_text_table(risk_tables.build_record_table(result))
    print_paragraph(result.text)
    for note in result.notes:
        print_warning(note)
