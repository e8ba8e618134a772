"""The ranking of a summary as text tables. It imports no pandas."""

from collections.abc import Mapping

from stocktui.engine.reporting.metric_definitions import format_metric
from stocktui.engine.reporting.result_labels import RESULT_LABELS, SUSPECTED_LEAKAGE_LABEL
from stocktui.engine.reporting.summary_tables import TextTable, build_metric_table
from stocktui.engine.storage.summary_schema import ModelRankingEntry, RankingEntry, RunSummary

# The metric keys of the columns of `build_model_table`.
MODEL_METRICS = ("reachable_rank_ic", "rank_icir", "t_statistic", "over_baseline")
POOL_METRICS = ("reachable_rank_ic", "reachable_rank_ic_t", "rank_ic", "rank_ic_t")


def build_ranking_tables(summary: RunSummary) -> list[TextTable]:
    """Return the tables of the ranking, the one by model first, or none if no date could be ranked."""
    ranking = summary["ranking"]
    if not ranking or not ranking["quantiles"]:
        return []
    if "universe" not in summary:
        return _build_pool_tables(ranking)
    builders = (build_model_table, build_year_table, build_horizon_table, build_quantile_table)
    return [build_table(ranking) for build_table in builders]


def get_ranking_scores(entry: ModelRankingEntry) -> dict[str, float | None]:
    """Return the figures of `entry` under the keys of `MODEL_METRICS`."""
    return {
        "reachable_rank_ic": entry["rank_ic"],
        "rank_icir": entry["rank_icir"],
        "t_statistic": entry["t_statistic"],
        "over_baseline": entry["over_baseline"]["estimate"] if entry["over_baseline"] else None,
    }


def build_model_table(ranking: RankingEntry) -> TextTable:
    rows = [
        {"model": entry["model"], "verdict": _format_result(entry), **get_ranking_scores(entry)}
        for entry in ranking["leaderboard"]
    ]
    title = f"Ranking of the one-day return from the next {ranking['execution']}"
    return build_metric_table(title, ["model", "verdict"], MODEL_METRICS, rows)


def build_year_table(ranking: RankingEntry) -> TextTable:
    values_by_model = {
        entry["model"]: {str(row["year"]): row["rank_ic"] for row in entry["by_year"]}
        for entry in ranking["leaderboard"]
    }
    table = _build_breakdown_table("Tradable RankIC by year", "reachable_rank_ic", values_by_model)
    # The first and last year may have only a few days.
    day_counts = {str(row["year"]): row["days"] for row in ranking["by_year"]}
    day_count_row = ["(days)", *(format_metric("days", day_counts.get(year)) for year in table.headers[1:])]
    return table._replace(rows=[*table.rows, day_count_row])


def build_horizon_table(ranking: RankingEntry) -> TextTable:
    values_by_model = {
        entry["model"]: {str(row["horizon"]): row["rank_ic"] for row in entry["by_horizon"]}
        for entry in ranking["leaderboard"]
    }
    title = "Tradable RankIC by holding period, in sessions"
    return _build_breakdown_table(title, "reachable_rank_ic", values_by_model)


def build_quantile_table(ranking: RankingEntry) -> TextTable:
    values_by_model = {
        entry["model"]: {str(number): value for number, value in enumerate(entry["quantile_returns"], 1)}
        for entry in ranking["leaderboard"]
    }
    title = "Mean tradable one-day return by score quantile, lowest first, before costs"
    return _build_breakdown_table(title, "quantile_return", values_by_model)


def _format_result(entry: ModelRankingEntry) -> str:
    if entry["likely_leak"]:
        return SUSPECTED_LEAKAGE_LABEL
    return RESULT_LABELS[entry["result"]] if entry["result"] else "baseline"


def _build_breakdown_table(
    title: str, metric_key: str, values_by_model: Mapping[str, Mapping[str, float | None]]
) -> TextTable:
    """Return a row for each model, and a column for each key of the models' values."""
    columns = list(dict.fromkeys(column for values in values_by_model.values() for column in values))
    rows = [
        [model, *(format_metric(metric_key, values.get(column)) for column in columns)]
        for model, values in values_by_model.items()
    ]
    return TextTable(title, ["Model", *columns], rows)


def _build_pool_tables(ranking: RankingEntry) -> list[TextTable]:
    model_rows = [{"model": model, **metrics} for model, metrics in ranking["models"].items()]
    quantile_rows = [
        [
            str(entry["quantile"]),
            format_metric("quantile_return", entry["reachable_return"]),
            format_metric("quantile_return", entry["return"]),
        ]
        for entry in ranking["quantiles"]
    ]
    return [
        build_metric_table("Ranking", ["model"], POOL_METRICS, model_rows),
        TextTable(
            "Mean return by score quantile, lowest first, before costs",
            ["Quantile", "Tradable", "Forecast day"],
            quantile_rows,
        ),
    ]
