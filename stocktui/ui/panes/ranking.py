"""The Scores pane's panels for a universe: the RankIC by date, model, year and horizon, and the quantiles."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes.base import PanelSpec
from stocktui.ui.panes.renderables import (
    build_model_cell,
    build_quantile_bars,
    build_result_cell,
    get_metric_column,
    get_model_role,
)
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column, TableModel

if TYPE_CHECKING:
    from stocktui.engine.storage.summary_schema import ModelRankingEntry, RankingEntry

RANK_IC_FORMAT = "+z.3f"


def _require_ranking(state: AppState) -> RankingEntry:
    """Return the summary's ranking, or raise `NoContentError` if it has no scored day."""
    ranking = state.require_results().summary["ranking"]
    if not ranking:
        raise NoContentError("No model ranked the members on the scored days.")
    if not ranking.get("leaderboard") or not ranking.get("dates"):
        raise NoContentError(ranking["text"])
    return ranking


def _require_displayed_entry(state: AppState) -> ModelRankingEntry:
    for entry in _require_ranking(state)["leaderboard"]:
        if entry["model"] == state.displayed_model:
            return entry
    raise NoContentError(
        f"{state.displayed_model} does not rank the members. "
        f"Press {state.get_key_label('model')} to show the next model."
    )


def compute_cumulative_rank_ic(entry: ModelRankingEntry) -> list[float]:
    return list(accumulate(rank_ic or 0.0 for rank_ic in entry["daily"]))


def build_cumulative_figure(state: AppState) -> Figure:
    """Return the running sum of the daily RankIC of the baseline and of the displayed model."""
    ranking, displayed = _require_ranking(state), _require_displayed_entry(state)
    baselines = [entry for entry in ranking["leaderboard"] if entry["baseline"] and entry is not displayed]
    series = [
        Series(
            entry["model"],
            compute_cumulative_rank_ic(entry),
            get_model_role(entry["model"], state.config),
        )
        for entry in (*baselines, displayed)
    ]
    return Figure(ranking["dates"], series, format="+.1f", reference_level=0)


def build_models_table(state: AppState) -> TableModel:
    ranking = _require_ranking(state)
    entries = ranking["leaderboard"]
    columns = [
        Column("Model", description="★ marks the primary model. Enter shows a model in the other panels"),
        Column("RankIC", RANK_IC_FORMAT, get_metric_column("reachable_rank_ic").description),
        get_metric_column("rank_icir"),
        get_metric_column("t_statistic"),
        Column("Gain", RANK_IC_FORMAT, "The RankIC minus that of the baseline, short-term reversal"),
        Column("Result", description="The test of the ranking; Holm-adjusted except for ★"),
    ]
    rows = [
        [
            build_model_cell(entry["model"], state.config),
            entry["rank_ic"],
            entry["rank_icir"],
            entry["t_statistic"],
            entry["over_baseline"]["estimate"] if entry["over_baseline"] else BLANK_CELL,
            build_result_cell(entry["result"], entry["likely_leak"]),
        ]
        for entry in entries
    ]
    return TableModel(columns, rows, [entry["model"] for entry in entries], title=f"{ranking['days']:,} days")


def _build_breakdown_table(
    state: AppState, rank_ics_by_model: Mapping[str, Mapping[str, float | None]], labels: Iterable[str]
) -> TableModel:
    """Return a row for each model, with its RankIC under each of the column `labels`."""
    labels = list(labels)
    rows = [
        [build_model_cell(model, state.config), *map(rank_ics.get, labels)]
        for model, rank_ics in rank_ics_by_model.items()
    ]
    columns = [Column("Model"), *(Column(label, RANK_IC_FORMAT) for label in labels)]
    return TableModel(columns, rows, list(rank_ics_by_model))


def build_years_table(state: AppState) -> TableModel:
    """Return each model's RankIC by year, and a last row of day counts, which exposes a short year."""
    ranking = _require_ranking(state)
    rank_ics = {
        entry["model"]: {str(row["year"]): row["rank_ic"] for row in entry["by_year"]}
        for entry in ranking["leaderboard"]
    }
    day_counts = {str(row["year"]): row["days"] for row in ranking["by_year"]}
    table = _build_breakdown_table(state, rank_ics, day_counts)
    count_row = [
        Cell(None, "muted", "days"),
        *(Cell(None, "muted", f"{count:,}") for count in day_counts.values()),
    ]
    return replace(table, rows=[*table.rows, count_row], keys=())


def build_horizons_table(state: AppState) -> TableModel:
    rank_ics = {
        entry["model"]: {f"{row['horizon']} d": row["rank_ic"] for row in entry["by_horizon"]}
        for entry in _require_ranking(state)["leaderboard"]
    }
    return _build_breakdown_table(state, rank_ics, next(iter(rank_ics.values())))


def build_quantiles_document(state: AppState) -> Document:
    """Return the displayed model's mean return in each score quantile, highest scores first."""
    returns = _require_displayed_entry(state)["quantile_returns"]
    if not returns:
        raise NoContentError("There are too few members for quantiles.")
    blocks: list[RenderableType] = [build_quantile_bars(returns), ""]
    if returns[0] is not None and returns[-1] is not None:
        blocks.append(f"Top minus bottom: {returns[-1] - returns[0]:+.3%} a day")
    blocks.append(Text("Mean tradable return, before costs", "muted"))
    return Document(blocks, state.displayed_model)


PANELS = {
    "cumulative_ic": PanelSpec(
        Chart,
        "Cumulative RankIC",
        "The running sum of the daily rank correlation between the scores and the tradable returns. "
        "Steady skill is a straight rising line, and a model must rise faster than reversal.",
        build_cumulative_figure,
    ),
    "ranking_models": PanelSpec(
        Table,
        "RankIC by model",
        "Each model's mean daily rank correlation with the tradable one-day return.",
        build_models_table,
        on_select="navigation:select_model",
        select_label="selects",
    ),
    "ranking_years": PanelSpec(
        Table,
        "RankIC by year",
        "The tradable RankIC in each test year. Real skill appears in most years.",
        build_years_table,
    ),
    "horizons": PanelSpec(
        Table,
        "RankIC by horizon",
        "The RankIC with the tradable return over each number of trading days. A score that stays "
        "informative for longer costs less to trade.",
        build_horizons_table,
        on_select="navigation:select_model",
        select_label="selects",
    ),
    "quantiles": PanelSpec(
        DocumentView,
        "Quantile returns",
        "Each day's members are split into equal groups by score. Returns should rise with the score.",
        build_quantiles_document,
    ),
}
