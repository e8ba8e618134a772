"""The Features pane's panels for the selected factor, and the table of the factors that were tried."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from stocktui.engine.core.text import format_count
from stocktui.ui.charts.bar_chart import Bar, BarChart
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes.base import PanelSpec
from stocktui.ui.panes.renderables import build_quantile_bars
from stocktui.ui.roles import get_result_role
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import Cell, Column, TableModel
from stocktui.ui.widgets.wrapped_text import WrappedText

if TYPE_CHECKING:
    from stocktui.engine.evaluation.rank_ic import RankIc
    from stocktui.engine.reporting.factor_result import FactorAnalysis, FactorResult

# The first group fits one line of a narrow terminal.
_LEADING_FIGURES = ("rank_ic", "t_statistic", "residual_rank_ic", "net_spread")
_OTHER_FIGURES = ("ic", "rank_icir", "turnover", "coverage")


def _require_analysis(state: AppState) -> FactorAnalysis:
    if state.factor_session is None or state.factor_session.analysis is None:
        raise NoContentError(f"Press {state.get_key_label('factor')} to try a factor.")
    return state.factor_session.analysis


def _require_factor(state: AppState) -> FactorResult:
    """Return the selected factor, or raise `NoContentError` if there is none or it has no figures."""
    _require_analysis(state)
    factor = state.require_factor()
    if not factor.statistics.by_year or factor.statistics.is_constant:
        raise NoContentError("This factor has no values to compare.")
    return factor


def _get_result_cell(factor: FactorResult) -> Cell:
    from stocktui.engine.reporting.factor_figures import FACTOR_RESULT_LABELS

    return Cell(factor.result, get_result_role(factor.result), FACTOR_RESULT_LABELS[factor.result])


def build_summary_document(state: AppState) -> Document:
    from stocktui.engine.reporting.factor_figures import FACTOR_FIGURES, format_factor_figure
    from stocktui.engine.reporting.factor_text import describe_sample

    if state.factor_session and state.factor_session.loader.is_loading:
        raise NoContentError("Reading the data. Later factors reuse it.")
    if state.factor_session is None or state.factor_session.analysis is None:
        raise NoContentError(
            f"Press {state.get_key_label('factor')} and type an expression, such as "
            "Corr($close, Log($volume+1), 10), to see how it predicts returns. No training is needed."
        )
    sample, factor = state.factor_session.analysis.sample, state.require_factor()
    _, role, label = _get_result_cell(factor)

    def format_figures(keys: Iterable[str]) -> list[Text]:
        return [
            Text.assemble(
                (f"{FACTOR_FIGURES[key].label} ", "muted"),
                (format_factor_figure(key, factor.figures[key]), "strong"),
            )
            for key in keys
        ]

    blocks: list[RenderableType] = [
        WrappedText([Text(str(label), role), *format_figures(_LEADING_FIGURES)]),
        *(Text(warning, "warning") for warning in sample.warnings),
        Text(factor.text),
        WrappedText([*format_figures(_OTHER_FIGURES), Text(describe_sample(sample), "muted")]),
    ]
    title = factor.name if factor.name == factor.expression else f"{factor.name} = {factor.expression}"
    terms = [
        (FACTOR_FIGURES[key].label, FACTOR_FIGURES[key].description)
        for key in (*_LEADING_FIGURES, *_OTHER_FIGURES)
    ]
    return Document(blocks, title, terms=terms)


def _build_cumulative_figure(state: AppState, daily_series: Sequence[Series], value_format: str) -> Figure:
    """Return the running sums of `daily_series`, from the first date on which the first one has a value."""
    import numpy as np

    daily = np.array([series.values for series in daily_series])
    start = int(np.argmax(~np.isnan(daily[0])))
    return Figure(
        _require_analysis(state).sample.dates[start:].astype(str).tolist(),
        [
            Series(series.label, sums, series.role)
            for series, sums in zip(
                daily_series, np.nancumsum(daily[:, start:], axis=1).tolist(), strict=True
            )
        ],
        format=value_format,
        reference_level=0,
    )


def build_rank_ic_figure(state: AppState) -> Figure:
    statistics = _require_factor(state).statistics
    series = [
        Series("IC", statistics.daily_ic.tolist(), "baseline"),
        Series("RankIC", statistics.daily_rank_ic.tolist(), "primary"),
    ]
    return _build_cumulative_figure(state, series, "+.1f")


def build_spread_figure(state: AppState) -> Figure:
    statistics = _require_factor(state).statistics
    spread = statistics.direction * statistics.daily_spread
    legs = "top - bottom" if statistics.direction > 0 else "bottom - top"
    series = [
        Series(legs, spread.tolist(), "baseline"),
        Series("after costs", (spread - statistics.daily_cost).tolist(), "primary"),
    ]
    return _build_cumulative_figure(state, series, "+.0%")


def build_quantiles_document(state: AppState) -> Document:
    from stocktui.engine.reporting.factor_text import describe_spread

    factor = _require_factor(state)
    return Document([build_quantile_bars(factor.quantile_returns), "", describe_spread(factor.statistics)])


def _build_rank_ic_bars(labelled_rank_ics: Iterable[tuple[str, RankIc]]) -> BarChart:
    """Return a bar for each RankIC, which is grey unless it is significant before any correction."""
    from stocktui.engine.evaluation.factor_verdicts import is_significant

    bars = [
        Bar(label, rank_ic.test.mean, "primary" if is_significant(rank_ic.test) else "muted")
        for label, rank_ic in labelled_rank_ics
    ]
    return BarChart(bars, "+.3f")


def build_decay_document(state: AppState) -> Document:
    decay = _require_factor(state).statistics.decay
    bars = _build_rank_ic_bars((f"{horizon:>2} d", rank_ic) for horizon, rank_ic in decay.items())
    return Document([bars, "", Text("RankIC by holding period. Grey is not significant.", "muted")])


def build_years_document(state: AppState) -> Document:
    by_year = _require_factor(state).statistics.by_year
    return Document([_build_rank_ic_bars((str(year), item.rank_ic) for year, item in by_year.items())])


def build_known_factors_document(state: AppState) -> Document:
    from stocktui.engine.reporting.factor_text import describe_residual

    factor = _require_factor(state)
    bars = [Bar(name, value) for name, value in factor.correlations.items()]
    return Document([BarChart(bars, "+.2f"), "", describe_residual(factor.statistics)])


def build_factors_table(state: AppState) -> TableModel:
    """Return a row for each factor. A signed figure sorts by its magnitude, as either sign can be traded."""
    from stocktui.engine.reporting.factor_figures import (
        FACTOR_FIGURES,
        format_factor_figure,
        get_sort_value,
        shorten_name,
    )

    analysis, selected_name = _require_analysis(state), state.require_factor().name
    columns = [
        Column("Factor"),
        Column("Result", description="The test of the RankIC, corrected for every factor tried"),
        *(Column(item.label, item.format_spec, item.description) for item in FACTOR_FIGURES.values()),
    ]
    rows = [
        [
            Cell(factor.name, "accent" if factor.name == selected_name else "", shorten_name(factor.name)),
            _get_result_cell(factor),
            *(
                Cell(get_sort_value(key, value), "", format_factor_figure(key, value))
                for key, value in factor.figures.items()
            ),
        ]
        for factor in analysis.factors
    ]
    return TableModel(
        columns,
        rows,
        [factor.name for factor in analysis.factors],
        [factor.expression for factor in analysis.factors],
        title=format_count(analysis.trial_count, "trial"),
    )


PANELS = {
    "factor": PanelSpec(
        DocumentView,
        "Factor",
        "The verdict on the selected factor, from its correlation with the tradable one-day return. "
        "The p-value is corrected for every factor that was ever tried on these symbols and dates.",
        build_summary_document,
    ),
    "factor_rank_ic": PanelSpec(
        Chart,
        "Cumulative RankIC",
        "The running sums of the daily correlations between the factor and the tradable one-day return. "
        "A steady factor gives a straight line, rising or falling.",
        build_rank_ic_figure,
    ),
    "factor_decay": PanelSpec(
        DocumentView,
        "Decay",
        "The RankIC with the tradable return over each number of sessions. It grows with the period if the "
        "factor stays informative, and falls if only the first day matters.",
        build_decay_document,
    ),
    "factor_spread": PanelSpec(
        Chart,
        "Cumulative spread",
        "The running sum of the daily return of one extreme quantile less the other, in the direction of the "
        "RankIC. Costs are commission, slippage and taxes on daily rebalancing.",
        build_spread_figure,
    ),
    "factor_quantiles": PanelSpec(
        DocumentView,
        "Quantile returns",
        "The mean tradable one-day return in each quantile of the factor, before costs.",
        build_quantiles_document,
    ),
    "factor_years": PanelSpec(
        DocumentView,
        "RankIC by year",
        "A real factor has the same sign in most years. A grey bar is not significant.",
        build_years_document,
    ),
    "factor_known": PanelSpec(
        DocumentView,
        "Known factors",
        "The rank correlation with known factors, and the RankIC that is left after a regression on them.",
        build_known_factors_document,
    ),
    "factors": PanelSpec(
        Table,
        "Factors tried",
        "The factors that were tried on this data, newest first. Enter shows one in the other panels.",
        build_factors_table,
        on_select="factors:select_factor",
        select_label="shows it",
    ),
}
