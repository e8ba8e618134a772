"""A risk assessment as text tables."""

from stocktui.engine.reporting.metric_definitions import NOT_AVAILABLE, format_number
from stocktui.engine.reporting.risk_result import MEASURE_LABELS, RiskResult, RiskSubject
from stocktui.engine.reporting.summary_tables import TextTable

_SUBJECT_LABELS: dict[RiskSubject, str] = {
    "stock": "one stock",
    "holdings": "the holdings",
    "strategy": "the strategy's positions",
    "orders": "the positions after these orders",
}


def build_measures_table(result: RiskResult) -> TextTable:
    value = result.assessment.value
    rows = [
        [label, f"{loss:,.0f}", f"{loss / value:.2%}" if value else NOT_AVAILABLE]
        for label, loss in zip(MEASURE_LABELS.values(), result.assessment.measures, strict=True)
    ]
    title = f"One-day risk of {_SUBJECT_LABELS[result.subject]}, from the close of {result.date}"
    return TextTable(title, ["Measure", "Loss", "Of value"], rows)


def build_contributions_table(result: RiskResult) -> TextTable:
    """Return each position's contributions, in descending order."""
    rows = [
        [
            position.symbol,
            f"{position.value:,.0f}",
            f"{position.volatility:.2%}",
            *(f"{loss:,.0f}" for loss in position.contribution),
            f"{position.contribution.es_975 / result.es_975:.1%}",
        ]
        for position in result.assessment.positions
    ]
    headers = ["Symbol", "Value", "Volatility", *MEASURE_LABELS.values(), "Of risk"]
    return TextTable("Contribution of each position", headers, rows)


def build_record_table(result: RiskResult) -> TextTable:
    """Return the breaches of each VaR, with the p-values of Kupiec's and Christoffersen's tests."""
    record = result.assessment.record
    rows = [
        [
            MEASURE_LABELS[key],
            f"{test.breach_count:,}",
            f"{test.expected_breach_count:,.1f}",
            format_number(test.breach_rate, ".2%"),
            format_number(test.kupiec_p_value, ".3f"),
            format_number(test.independence_p_value, ".3f"),
            format_number(test.conditional_coverage_p_value, ".3f"),
        ]
        for key, test in record.coverage_tests.items()
    ]
    title = "Record on the test days"
    if len(record.dates):
        title += f", {record.dates[0]} to {record.dates[-1]}"
    headers = ["Measure", "Breaches", "Expected", "Rate", "Kupiec p", "Christoffersen p", "Joint p"]
    return TextTable(title, headers, rows)
