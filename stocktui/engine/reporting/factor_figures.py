"""The label, format and description of each figure in a table of factors. It imports no numerical library."""

from stocktui.engine.reporting.metric_definitions import MetricDefinition, format_number
from stocktui.engine.reporting.result_labels import RESULT_LABELS, SUSPECTED_LEAKAGE_LABEL

# The keys are attributes of `FactorResult`, keys of its JSON object, and the choices of `--sort`.
FACTOR_FIGURES = {
    "rank_ic": MetricDefinition(
        "RankIC", "+.4f", 1, "Rank correlation of the factor with the tradable one-day return"
    ),
    "t_statistic": MetricDefinition("t", "+.1f", 1, "RankIC over its Newey-West standard error"),
    "adjusted_p_value": MetricDefinition(
        "Adj. p", ".3f", -1, "Two-sided p-value of the RankIC, Holm-adjusted for every factor tried"
    ),
    "residual_rank_ic": MetricDefinition(
        "Residual", "+.4f", 1, "RankIC of what a regression on the known factors leaves"
    ),
    "ic": MetricDefinition("IC", "+.4f", 1, "Pearson correlation with the tradable one-day return"),
    "rank_icir": MetricDefinition("ICIR", "+.2f", 1, "Mean of the daily RankIC over its standard deviation"),
    "turnover": MetricDefinition(
        "Turnover", ".0%", -1, "Fraction of the top and bottom quantiles that is replaced each day"
    ),
    "spread": MetricDefinition(
        "Spread", "+.3%", 1, "Daily return of the top quantile less that of the bottom one, before costs"
    ),
    "cost": MetricDefinition(
        "Cost", ".3%", -1, "Daily cost of rebalancing, and of orders that price limits block"
    ),
    "net_spread": MetricDefinition(
        "Net", "+.3%", 1, "The spread after costs, traded in the direction of the RankIC"
    ),
    "coverage": MetricDefinition("Coverage", ".0%", 1, "Fraction of the members' rows that have a value"),
}
# The figures whose sign only says which way round the factor is used.
DIRECTED_FIGURES = ("rank_ic", "t_statistic", "residual_rank_ic", "ic", "rank_icir", "spread")

_MAX_NAME_LENGTH = 24
_MIN_DISPLAYED_P_VALUE = 0.001

FACTOR_RESULT_LABELS = {
    "significant": "significant",
    "no_evidence": RESULT_LABELS["no_evidence"],
    "too_little_data": RESULT_LABELS["too_little_data"],
    "suspected_leakage": SUSPECTED_LEAKAGE_LABEL,
}


def shorten_name(name: str) -> str:
    """Return a factor's `name` for a table. An unnamed factor's name is its whole expression."""
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"


def format_factor_figure(key: str, value: float) -> str:
    if key == "adjusted_p_value" and value < _MIN_DISPLAYED_P_VALUE:
        return f"<{_MIN_DISPLAYED_P_VALUE}"
    return format_number(value, FACTOR_FIGURES[key].format_spec)


def get_sort_value(key: str, value: float) -> float:
    """Return a number that is higher for a more useful `value` of the figure `key`. NaN stays NaN."""
    return abs(value) if key in DIRECTED_FIGURES else FACTOR_FIGURES[key].preferred_sign * value
