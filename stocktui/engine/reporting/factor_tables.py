"""The figures of factors as text tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stocktui.engine.reporting.factor_figures import (
    FACTOR_FIGURES,
    FACTOR_RESULT_LABELS,
    format_factor_figure,
    shorten_name,
)
from stocktui.engine.reporting.factor_result import FactorResult
from stocktui.engine.reporting.metric_definitions import NOT_AVAILABLE, format_number
from stocktui.engine.reporting.summary_tables import TextTable

_OVERVIEW_FIGURES = ("ic", "rank_ic", "rank_icir", "t_statistic", "adjusted_p_value", "residual_rank_ic")
_TRADING_FIGURES = ("spread", "cost", "net_spread", "turnover", "coverage")


def build_overview_table(factors: Sequence[FactorResult], title: str, sort_key: str) -> TextTable:
    keys = list(dict.fromkeys([*_OVERVIEW_FIGURES, sort_key]))
    rows = [
        [shorten_name(factor.name), FACTOR_RESULT_LABELS[factor.result], *_format_figures(factor, keys)]
        for factor in factors
    ]
    return TextTable(title, ["Factor", "Result", *(FACTOR_FIGURES[key].label for key in keys)], rows, 2)


def build_detail_tables(factors: Sequence[FactorResult]) -> list[TextTable]:
    """Return the tables by year, holding period, quantile and known factor, and that of trading figures."""
    trading_table = TextTable(
        "Top quantile less bottom quantile, a day; Net is in the direction of the RankIC",
        ["Factor", *(FACTOR_FIGURES[key].label for key in _TRADING_FIGURES)],
        [[shorten_name(factor.name), *_format_figures(factor, _TRADING_FIGURES)] for factor in factors],
    )
    tables = [
        _build_breakdown_table("RankIC (t) by year, and its cumulative sum", "Year", factors, _format_years),
        _build_breakdown_table("RankIC (t) by holding period", "Sessions", factors, _format_decay),
        _build_breakdown_table(
            "Mean one-day return by quantile, lowest first, before costs",
            "Quantile",
            factors,
            lambda factor: {
                number: format_number(value, "+.3%")
                for number, value in enumerate(factor.quantile_returns, 1)
            },
        ),
        trading_table,
        _build_breakdown_table(
            "Rank correlation with known factors",
            "Known factor",
            factors,
            lambda factor: {
                name: format_number(value, "+.2f") for name, value in factor.correlations.items()
            },
        ),
    ]
    return [table for table in tables if table.rows]


def _format_figures(factor: FactorResult, keys: Sequence[str]) -> list[str]:
    return [format_factor_figure(key, getattr(factor, key)) for key in keys]


def _format_test(mean: float, statistic: float) -> str:
    statistic_text = f"({format_number(statistic, '+.1f')})"
    return f"{format_number(mean, '+.3f')} {statistic_text:>7}"


def _format_years(factor: FactorResult) -> dict[int, str]:
    texts, cumulative_sum = {}, 0.0
    for year, (_, rank_ic) in factor.statistics.by_year.items():
        cumulative_sum += rank_ic.test.mean * rank_ic.test.day_count
        texts[year] = f"{_format_test(rank_ic.test.mean, rank_ic.test.statistic)} {cumulative_sum:+6.1f}"
    return texts


def _format_decay(factor: FactorResult) -> dict[int, str]:
    return {
        horizon: _format_test(rank_ic.test.mean, rank_ic.test.statistic)
        for horizon, rank_ic in factor.statistics.decay.items()
    }


def _build_breakdown_table(
    title: str,
    key_header: str,
    factors: Sequence[FactorResult],
    format_cells: Callable[[FactorResult], Mapping[Any, str]],
) -> TextTable:
    """Return a column for each factor, and a row for each key of the cells that `format_cells` returns."""
    columns = [format_cells(factor) for factor in factors]
    keys = sorted({key for column in columns for key in column})
    rows = [[str(key), *(column.get(key, NOT_AVAILABLE) for column in columns)] for key in keys]
    return TextTable(title, [key_header, *(shorten_name(factor.name) for factor in factors)], rows)
