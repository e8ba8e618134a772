"""The public result of a risk assessment, with its text and its JSON schema."""

from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import pandas as pd

from stocktui.engine.core.serialization import to_json_records, to_json_value
from stocktui.engine.core.text import format_count
from stocktui.engine.evaluation.significance import SIGNIFICANCE_LEVEL
from stocktui.engine.risk.assessment import RiskAssessment
from stocktui.engine.risk.coverage import CoverageTest

# Whose positions were assessed: one stock's, the user's, the backtest's, or those that orders leave.
type RiskSubject = Literal["stock", "holdings", "strategy", "orders"]

MEASURE_LABELS = {"var_95": "95% VaR", "var_99": "99% VaR", "es_975": "97.5% ES"}
# A shorter record expects too few breaches of the 99% VaR to test it.
_MIN_RECORD_DAYS = 250


@dataclass(frozen=True, eq=False)
class RiskResult:
    """The risk in the session after `date`. `excluded_symbols` are held, but the run has no bars of them."""

    date: date
    subject: RiskSubject
    assessment: RiskAssessment
    excluded_symbols: list[str]
    notes: list[str]

    @property
    def var_95(self) -> float:
        return self.assessment.measures.var_95

    @property
    def var_99(self) -> float:
        return self.assessment.measures.var_99

    @property
    def es_975(self) -> float:
        return self.assessment.measures.es_975

    @property
    def positions(self) -> pd.DataFrame:
        """Each position's value, one-day volatility and contribution to each measure."""
        rows = [
            (row.symbol, row.value, row.volatility, *row.contribution) for row in self.assessment.positions
        ]
        return pd.DataFrame(rows, columns=["symbol", "value", "volatility", *MEASURE_LABELS])

    @property
    def daily(self) -> pd.DataFrame:
        """Each test day's loss, and the measures that were forecast for it."""
        record = self.assessment.record
        return pd.DataFrame(
            {"date": pd.DatetimeIndex(record.dates), "loss": record.losses, **record.forecasts._asdict()}
        )

    @property
    def text(self) -> str:
        return f"{self._describe_measures()} {self._describe_record()}"

    def _describe_measures(self) -> str:
        if not (value := self.assessment.value):
            return f"No position is assessed at the close of {self.date}."
        return (
            f"On positions worth {value:,.0f}, the next session's loss has a 1% chance of exceeding "
            f"{self.var_99:,.0f} ({self.var_99 / value:.1%}). The worst 2.5% of days lose {self.es_975:,.0f} "
            "on average."
        )

    def _describe_record(self) -> str:
        test = self.assessment.record.coverage_tests["var_99"]
        if not test.day_count:
            return "The VaR has no record on test days."
        days = format_count(test.day_count, "test day")
        text = f"The 99% VaR was breached on {test.breach_count:,} of {days} ({test.breach_rate:.1%})"
        if test.kupiec_p_value < SIGNIFICANCE_LEVEL:
            is_understated = test.breach_count > test.expected_breach_count
            text += f", so it significantly {'understated' if is_understated else 'overstated'} the risk."
        elif test.day_count < _MIN_RECORD_DAYS:
            text += ", which are too few days to confirm it."
        else:
            text += ", which is consistent with 1%."
        if test.independence_p_value < SIGNIFICANCE_LEVEL:
            text += " The breaches came in clusters, so another is more likely after one."
        return text

    def to_summary_json(self) -> dict[str, Any]:
        """Return the JSON object without the daily record."""
        record = self.assessment.record
        return to_json_value(
            {
                "date": self.date,
                "subject": self.subject,
                "value": self.assessment.value,
                **self.assessment.measures._asdict(),
                "positions": to_json_records(self.positions),
                "excluded": self.excluded_symbols,
                "record": {
                    "days": len(record.dates),
                    "first_date": record.dates[0] if len(record.dates) else None,
                    "last_date": record.dates[-1] if len(record.dates) else None,
                    **{key: _serialize_test(test) for key, test in record.coverage_tests.items()},
                    "shortfall_ratio": record.shortfall_ratio,
                },
                "text": self.text,
                "notes": self.notes,
            }
        )

    def to_json(self) -> dict[str, Any]:
        # `risk` repeats the measures under the key that the JSON of orders has.
        measures = self.assessment.measures._asdict()
        return {**self.to_summary_json(), "risk": measures, "daily": to_json_records(self.daily)}


def _serialize_test(test: CoverageTest) -> dict[str, float]:
    return {
        "breaches": test.breach_count,
        "expected_breaches": test.expected_breach_count,
        "breach_rate": test.breach_rate,
        "kupiec_p_value": test.kupiec_p_value,
        "christoffersen_p_value": test.independence_p_value,
        "conditional_coverage_p_value": test.conditional_coverage_p_value,
    }
