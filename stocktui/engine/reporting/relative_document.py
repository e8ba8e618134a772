"""The JSON schema of a backtest's comparison with its index."""

from typing import TypedDict

from stocktui.engine.backtest.outcome import BacktestOutcome
from stocktui.engine.backtest.relative import RelativeOutcome, RelativePeriod
from stocktui.engine.backtest.relative_statistics import RelativeStatistics
from stocktui.engine.core.serialization import to_json_value
from stocktui.engine.evaluation.result_types import VerdictResult
from stocktui.engine.reporting.backtest_text import get_benchmark_label
from stocktui.engine.reporting.relative_text import describe_relative, list_relative_notes

# Conclusion -> the `result` of a verdict. Every other conclusion is `no_evidence`.
_RESULTS: dict[str, VerdictResult] = {
    "better": "beats_baseline",
    "worse": "worse",
    "too_little_data": "too_little_data",
}


class ExcessEntry(TypedDict):
    """Yearly figures after costs against a benchmark. `_lo` and `_hi` bound a 90% confidence interval."""

    excess_return: float | None
    excess_return_lo: float | None
    excess_return_hi: float | None
    tracking_error: float | None
    information_ratio: float | None
    information_ratio_lo: float | None
    information_ratio_hi: float | None
    alpha: float | None
    alpha_lo: float | None
    alpha_hi: float | None
    beta: float | None
    max_relative_drawdown: float | None
    benchmark_return: float | None
    p_value: float | None


class PeriodEntry(ExcessEntry):
    """The figures against the index as quoted, and in `net_of_dividends` with the dividends that it omits."""

    days: int
    total_return: float | None
    qlib_excess_return: float | None
    qlib_information_ratio: float | None
    dividend_return: float | None
    net_of_dividends: ExcessEntry
    attribution: dict[str, float | None]
    exposures: dict[str, float | None]


class RelativeYearEntry(PeriodEntry):
    year: int


class RelativeEntry(PeriodEntry):
    """The whole comparison. `result` is the verdict on `net_of_dividends`."""

    benchmark: str
    result: VerdictResult
    text: str
    notes: list[str]
    tries: int
    adjusted_p_value: float | None
    first_date: str
    last_date: str
    dividend_basis: str
    by_year: list[RelativeYearEntry]


def build_relative_json(outcome: BacktestOutcome, relative: RelativeOutcome) -> RelativeEntry:
    entry: RelativeEntry = {
        "benchmark": relative.index_name or get_benchmark_label(outcome),
        "result": _RESULTS.get(relative.conclusion, "no_evidence"),
        "text": describe_relative(outcome, relative),
        "notes": list_relative_notes(relative),
        "tries": relative.trial_count,
        "adjusted_p_value": relative.adjusted_p_value,
        "first_date": relative.curves.index[1],
        "last_date": relative.curves.index[-1],
        "dividend_basis": relative.dividend_basis,
        **_serialize_period(relative.overall),
        "by_year": [{"year": year, **_serialize_period(period)} for year, period in relative.by_year.items()],
    }
    return to_json_value(entry)


def serialize_relative_statistics(statistics: RelativeStatistics) -> ExcessEntry:
    excess, alpha = statistics.excess, statistics.alpha
    return {
        "excess_return": excess.mean,
        "excess_return_lo": excess.lower,
        "excess_return_hi": excess.upper,
        "tracking_error": statistics.tracking_error,
        "information_ratio": statistics.information_ratio,
        "information_ratio_lo": statistics.divide_by_tracking_error(excess.lower),
        "information_ratio_hi": statistics.divide_by_tracking_error(excess.upper),
        "alpha": alpha.mean,
        "alpha_lo": alpha.lower,
        "alpha_hi": alpha.upper,
        "beta": statistics.beta,
        "max_relative_drawdown": statistics.max_relative_drawdown,
        "benchmark_return": statistics.benchmark_return,
        "p_value": excess.p_above,
    }


def _serialize_period(period: RelativePeriod) -> PeriodEntry:
    quoted = period.quoted
    return {
        "days": quoted.excess.day_count,
        "total_return": quoted.total_return,
        **serialize_relative_statistics(quoted),
        "qlib_excess_return": quoted.qlib_excess_return,
        "qlib_information_ratio": quoted.qlib_information_ratio,
        "dividend_return": period.dividend_return,
        "net_of_dividends": serialize_relative_statistics(period.net),
        "attribution": {
            **{name: test.mean for name, test in period.parts.items()},
            "dividends": period.dividend_return,
        },
        "exposures": {**period.exposures},
    }
