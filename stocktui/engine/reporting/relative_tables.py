"""A backtest's comparison with its index as tables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from stocktui.engine.reporting.figure_table import FigureColumn, FigureTable
from stocktui.engine.reporting.relative_document import serialize_relative_statistics

if TYPE_CHECKING:
    from stocktui.engine.reporting.backtest_result import BacktestResult

_EXCESS = FigureColumn("Excess", "+z.1%", "The mean daily return less the benchmark's, a year, after costs")
_LOWER = FigureColumn("From", "+z.1%", "The lower end of the 90% interval")
_UPPER = FigureColumn("To", "+z.1%", "The upper end of the 90% interval")
_TRACKING_ERROR = "The yearly standard deviation of the daily excess return"
_INFORMATION_RATIO = "The excess return divided by the tracking error"
_BETA = "The slope of the strategy's daily return on the benchmark's"
_DRAWDOWN = "The largest decline of the equity divided by the benchmark"
_DIVIDENDS = "The part of the excess over the quoted index that is only the dividends that it omits, a year"
# JSON key -> its row.
RELATIVE_FIGURES = {
    "excess_return": _EXCESS._replace(title="Excess return"),
    "excess_return_lo": _LOWER._replace(title="  90% from"),
    "excess_return_hi": _UPPER._replace(title="  90% to"),
    "tracking_error": FigureColumn("Tracking error", ".1%", _TRACKING_ERROR),
    "information_ratio": FigureColumn("Information ratio", ".2f", _INFORMATION_RATIO),
    "alpha": FigureColumn("Alpha", "+z.1%", "The yearly return that beta does not explain"),
    "beta": FigureColumn("Beta", ".2f", _BETA),
    "max_relative_drawdown": FigureColumn("Relative drawdown", ".1%", _DRAWDOWN),
}
_PART_DESCRIPTIONS = {
    "market": "The return of holding more or less beta than the benchmark, including cash",
    "size": "The return of holding stocks with a higher or lower traded value than the benchmark's",
    "momentum": "The return of holding the last year's winners or losers",
    "volatility": "The return of holding more or less volatile stocks",
    "selection": "The return that the other parts do not explain, before costs",
    "costs": "Commission, fees, stamp duty, slippage and impact, less those of the benchmark",
}


def build_relative_table(result: BacktestResult) -> FigureTable:
    """Return the overall figures. A price index has a second column, whose excess has its dividends."""
    relative = result.relative_outcome
    overall = relative.overall
    statistics, columns = [overall.net], [FigureColumn(""), FigureColumn("Strategy", "s")]
    if relative.has_dividend_part:
        statistics.append(overall.quoted)
        columns[1:] = [
            FigureColumn("Net", "s", "Against the index with its dividends. The verdict uses this column"),
            FigureColumn("Quoted", "s", "Against the price index, which flatters every strategy"),
        ]
    figures: list[Mapping[str, Any]] = list(map(serialize_relative_statistics, statistics))
    # Each row's definition and its values, which are aligned to the last column.
    rows = [(figure, [values[key] for values in figures]) for key, figure in RELATIVE_FIGURES.items()]
    if relative.has_dividend_part:
        rows.insert(3, (FigureColumn("  of which dividends", "+z.1%", _DIVIDENDS), [overall.dividend_return]))
    qlib_description = "The information ratio against the benchmark as quoted, with Qlib's 238 days a year"
    rows.append(
        (FigureColumn("Ratio as in Qlib", ".2f", qlib_description), [overall.quoted.qlib_information_ratio])
    )
    return FigureTable(
        f"Against {relative.index_name or result.benchmark}: yearly figures after costs",
        columns,
        [
            [figure.title, *[None] * (len(figures) - len(values)), *map(figure.format_value, values)]
            for figure, values in rows
        ],
        [figure.description for figure, _ in rows],
    )


def build_years_table(result: BacktestResult) -> FigureTable:
    relative = result.relative_outcome
    columns = [
        FigureColumn("Year"),
        FigureColumn("Return", "+z.1%", "The strategy's compounded return on that year's days"),
        FigureColumn("Bench", "+z.1%", f"The compounded return of {result.index_label} on those days"),
        _EXCESS,
        _LOWER,
        _UPPER,
        FigureColumn("TE", ".1%", f"Tracking error. {_TRACKING_ERROR}"),
        FigureColumn("IR", ".2f", f"Information ratio. {_INFORMATION_RATIO}"),
        RELATIVE_FIGURES["alpha"],
        RELATIVE_FIGURES["beta"],
        FigureColumn("DD", ".1%", f"Relative drawdown. {_DRAWDOWN}"),
    ]
    rows: list[list[float | str]] = []
    for year, period in relative.by_year.items():
        net = period.net
        returns = [
            net.total_return,
            net.benchmark_return,
            net.excess.mean,
            net.excess.lower,
            net.excess.upper,
        ]
        ratios = [net.tracking_error, net.information_ratio, net.alpha.mean, net.beta]
        rows.append([str(year), *returns, *ratios, net.max_relative_drawdown])
    return FigureTable(f"By year, against {result.index_label}", columns, rows)


def build_attribution_table(result: BacktestResult) -> FigureTable:
    overall = result.relative_outcome.overall
    columns = [
        FigureColumn("Part"),
        FigureColumn("Return", "+z.1%", "The part's contribution to the yearly excess return"),
        _LOWER,
        _UPPER,
        FigureColumn("Exposure", "+z.2f", "The mean difference from the benchmark, in beta or in z-scores"),
    ]
    rows = [
        [name.capitalize(), test.mean, test.lower, test.upper, overall.exposures.get(name)]
        for name, test in {**overall.parts, "excess": overall.net.excess}.items()
    ]
    descriptions = [*map(_PART_DESCRIPTIONS.__getitem__, overall.parts), "The sum of the parts"]
    return FigureTable(f"The excess over {result.index_label}, by source", columns, rows, descriptions)


def build_yearly_attribution_table(result: BacktestResult) -> FigureTable:
    relative = result.relative_outcome
    columns = [
        FigureColumn(name.capitalize(), "+z.1%", _PART_DESCRIPTIONS[name]) for name in relative.overall.parts
    ]
    columns.append(_EXCESS)
    if relative.has_dividend_part:
        columns.append(FigureColumn("Dividends", "+z.1%", f"{_DIVIDENDS}. It is not in the excess"))
    rows: list[list[float | str]] = []
    for year, period in relative.by_year.items():
        values = [
            *(test.mean for test in period.parts.values()),
            period.net.excess.mean,
            period.dividend_return,
        ]
        rows.append([str(year), *values[: len(columns)]])
    return FigureTable("The sources of the excess by year", [FigureColumn("Year"), *columns], rows)
