"""A run as one HTML page that needs no other file, no script and no network."""

from collections.abc import Iterator

import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.text import format_list
from stocktui.engine.evaluation.aligned_predictions import AlignedPredictions
from stocktui.engine.evaluation.validity import select_scored_rows
from stocktui.engine.events import Epoch, Event, Loaded, Selected
from stocktui.engine.reporting import ranking_tables, report_charts, summary_tables
from stocktui.engine.reporting.forecast_rows import build_next_table
from stocktui.engine.reporting.run_document import build_pretraining_entry
from stocktui.engine.reporting.summary_tables import TextTable
from stocktui.engine.reporting.templating import render_template
from stocktui.engine.reporting.trading_sections import (
    TradingReport,
    build_definitions_table,
    build_trading_sections,
)
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import RunSummary

_DEFINED_METRICS = (
    *summary_tables.LEADERBOARD_METRICS,
    *summary_tables.EXTRA_METRICS,
    *summary_tables.YEARLY_METRICS,
    "precision",
    "recall",
    "f1",
)


def render_html_report(
    run: RunDirectory,
    config: RunConfig,
    summary: RunSummary,
    predictions: pd.DataFrame,
    trading: TradingReport,
) -> str:
    """Return the report of `run` under `config`."""
    events = run.open_journal().read()
    warnings = summary_tables.list_warnings(summary)
    if any(isinstance(event, Loaded) and event.simulated for event in events):
        warnings.append("Simulated data: these are not real prices.")
    aligned = AlignedPredictions.from_table(predictions, config)
    universe, ranking = summary.get("universe"), summary["ranking"]
    by_symbol = {} if universe else aligned.select_models(config.primary_model).split_by_symbol()
    # The charts must show the rows that the overall scores use.
    scored_rows = select_scored_rows(aligned, config)
    leading_tables = ranking_tables.build_ranking_tables(summary) if universe else []
    training_events = _select_last_fold_events(events)
    page = render_template(
        "report.html.jinja",
        title=run.metadata["name"]
        or (universe["name"] if universe else format_list(summary["symbols"]))
        or run.id,
        run_id=run.id,
        test_period=summary_tables.describe_test_period(summary),
        warnings=warnings,
        verdicts=summary_tables.list_verdicts(summary),
        ranking_tables=leading_tables,
        ranking_charts=[report_charts.render_ranking_chart(ranking)] if ranking and leading_tables else [],
        forecast_table=build_next_table(run.next(), summary),
        price_charts=report_charts.render_price_charts(by_symbol, config.primary_model),
        symbol_count=len(by_symbol),
        max_charted_symbols=report_charts.MAX_CHARTED_SYMBOLS,
        score_tables=_build_score_tables(summary),
        score_charts=[
            *report_charts.render_gain_charts(scored_rows, summary),
            *report_charts.render_calibration_charts(summary),
        ],
        trading_sections=list(build_trading_sections(trading)),
        pretraining=build_pretraining_entry(run),
        selection=next((event for event in reversed(training_events) if isinstance(event, Selected)), None),
        loss_charts=report_charts.render_loss_charts(
            event for event in training_events if isinstance(event, Epoch)
        ),
        command=config.to_command_line(),
        config_toml=config.to_toml(),
    )
    return str(page)


def _select_last_fold_events(events: list[Event]) -> list[Epoch | Selected]:
    """Return the epoch and feature selection events of the first training unit's last fold."""
    training_events = [event for event in events if isinstance(event, Epoch | Selected)]
    unit_events = [event for event in training_events if event.unit == training_events[0].unit]
    last_fold = max((event.fold for event in unit_events), default=0)
    return [event for event in unit_events if event.fold == last_fold]


def _build_score_tables(summary: RunSummary) -> Iterator[TextTable]:
    yield summary_tables.build_leaderboard_table(summary)._replace(title="Leaderboard")
    extra_scores = summary_tables.build_leaderboard_table(summary, summary_tables.EXTRA_METRICS)
    yield extra_scores._replace(title="Extra scores")
    yield summary_tables.build_tests_table(summary)
    yield summary_tables.build_year_table(summary, summary_tables.YEARLY_METRICS)
    yearly_risk = summary_tables.build_year_table(summary, summary_tables.YEARLY_RISK_METRICS)
    yield yearly_risk._replace(title="Volatility year by year")
    is_universe = "universe" in summary
    if not is_universe:
        yield from ranking_tables.build_ranking_tables(summary)
    if len(summary["symbols"]) > 1:
        yield summary_tables.build_symbols_table(summary)
    for target in ("direction", "classes"):
        yield summary_tables.build_class_table(summary, summary["headline"], target)
        yield summary_tables.build_confusion_table(summary, summary["headline"], target)
    ranking_metrics = ranking_tables.MODEL_METRICS if is_universe else ()
    yield build_definitions_table(dict.fromkeys((*ranking_metrics, *_DEFINED_METRICS)))
