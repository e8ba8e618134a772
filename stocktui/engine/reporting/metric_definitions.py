"""Each metric's label, number format and description, for the app, the commands and the HTML report."""

import math
from typing import Any, NamedTuple

NOT_AVAILABLE = "n/a"

# Stands for a format that depends on the value: see `format_number`.
PRICE_FORMAT = "price"
# Smaller prices are shown with four significant digits.
_MIN_TWO_DECIMAL_PRICE = 10
_HIGHER, _LOWER, _NEITHER = 1, -1, 0


class MetricDefinition(NamedTuple):
    """`preferred_sign` is 1 if higher values are better, -1 if lower values are, and 0 if neither are."""

    label: str
    format_spec: str
    preferred_sign: int
    description: str


# The keys are those of the summary and of the other JSON results.
METRICS = {
    # Forecast evaluation
    "days": MetricDefinition("Days", ",d", _NEITHER, "Number of test days that were scored"),
    "rmse": MetricDefinition(
        "RMSE", PRICE_FORMAT, _LOWER, "Root mean squared price error; compare it with the random walk's"
    ),
    "rmse_ratio": MetricDefinition(
        "RMSE ratio", ".4f", _LOWER, "RMSE over the random walk's, averaged over symbols; below 1 is better"
    ),
    "mape_pct": MetricDefinition(
        "MAPE %", ".3f", _LOWER, "Mean absolute percentage error of the price; small even without skill"
    ),
    "return_rmse": MetricDefinition("Return RMSE", ".3%", _LOWER, "Root mean squared error of the return"),
    "return_rmse_ratio": MetricDefinition(
        "Return RMSE ratio", ".4f", _LOWER, "RMSE of the return over the random walk's"
    ),
    "r2": MetricDefinition(
        "R²", "+.2%", _HIGHER, "Out-of-sample R² of the return, relative to the random walk"
    ),
    "accuracy": MetricDefinition(
        "Hit rate", ".1%", _HIGHER, "Fraction of days on which the direction was predicted correctly"
    ),
    "accuracy_gained": MetricDefinition(
        "Excess hit rate", "+.1%", _HIGHER, "Hit rate minus that of the unconditional distribution"
    ),
    "frequency_accuracy": MetricDefinition(
        "Majority acc.", ".1%", _NEITHER, "Hit rate of always predicting the training period's majority class"
    ),
    "direction_log_loss": MetricDefinition(
        "Dir. loss", ".4f", _LOWER, "Log loss of the probability of a rise; a constant 50% scores 0.6931"
    ),
    "accuracy_4": MetricDefinition(
        "4-class", ".1%", _HIGHER, "Fraction of days on which the most probable of four classes occurred"
    ),
    "precision": MetricDefinition(
        "Precision", ".1%", _HIGHER, "Fraction of a class's predictions that were correct"
    ),
    "recall": MetricDefinition(
        "Recall", ".1%", _HIGHER, "Fraction of a class's occurrences that were predicted"
    ),
    "f1": MetricDefinition("F1", ".3f", _HIGHER, "Harmonic mean of precision and recall"),
    "support": MetricDefinition("Support", ",d", _NEITHER, "Number of occurrences of the class"),
    "log_loss": MetricDefinition(
        "Log loss", ".4f", _LOWER, "Cross-entropy of the four class probabilities; lower is better"
    ),
    "log_loss_saved": MetricDefinition(
        "Log-loss skill", "+.2%", _HIGHER, "Reduction in log loss relative to the unconditional distribution"
    ),
    "har_log_loss_saved": MetricDefinition(
        "HAR skill", "+.2%", _NEITHER, "HAR's log-loss skill score on the same days"
    ),
    "qlike": MetricDefinition(
        "QLIKE", ".4f", _LOWER, "Loss of the variance forecast; only differences are meaningful"
    ),
    "qlike_saved": MetricDefinition(
        "QLIKE gain", "+.3f", _HIGHER, "Reduction in QLIKE relative to a constant variance"
    ),
    "har_qlike_saved": MetricDefinition(
        "HAR QLIKE gain", "+.3f", _NEITHER, "HAR's reduction in QLIKE on the same days"
    ),
    "coverage": MetricDefinition(
        "Coverage", ".1%", _NEITHER, "Fraction of prices inside the 90% prediction interval; ideally 90%"
    ),
    "tries": MetricDefinition(
        "Trials", ",d", _NEITHER, "Configurations tested on these symbols and days; 5% may pass falsely"
    ),
    # Cross-sectional ranking
    "rank_ic": MetricDefinition(
        "RankIC", "+.4f", _HIGHER, "Mean daily rank correlation of scores with the forecast day's returns"
    ),
    "rank_ic_t": MetricDefinition(
        "t", "+.2f", _HIGHER, "RankIC over its standard error; significant beyond about 2"
    ),
    "reachable_rank_ic": MetricDefinition(
        "Tradable RankIC",
        "+.4f",
        _HIGHER,
        "RankIC with the first return that can be traded after the forecast",
    ),
    "reachable_rank_ic_t": MetricDefinition("t", "+.2f", _HIGHER, "Tradable RankIC over its standard error"),
    "rank_icir": MetricDefinition(
        "ICIR", "+.3f", _HIGHER, "Mean of the daily tradable RankIC over its standard deviation"
    ),
    "t_statistic": MetricDefinition(
        "t", "+.2f", _HIGHER, "Tradable RankIC over its Newey-West standard error; significant beyond about 2"
    ),
    "over_baseline": MetricDefinition(
        "Over reversal", "+.4f", _HIGHER, "Tradable RankIC minus that of short-term reversal on the same days"
    ),
    "quantile_return": MetricDefinition(
        "Return", "+.3%", _NEITHER, "Mean return of the symbols in one quantile of the daily ranking"
    ),
    # Forecasts
    "rank": MetricDefinition(
        "Rank", ",d", _LOWER, "Rank by score among symbols with the latest bar; 1 is the highest"
    ),
    "score": MetricDefinition("Score", "+.3f", _HIGHER, "The value that ranks symbols within a day"),
    "pred_return": MetricDefinition(
        "Return", "+.2%", _NEITHER, "Expected return, adjusted for dividends and splits"
    ),
    "pred_close": MetricDefinition("Price", PRICE_FORMAT, _NEITHER, "Expected price"),
    "close_lo": MetricDefinition(
        "Low", PRICE_FORMAT, _NEITHER, "Lower bound of the 90% prediction interval of the price"
    ),
    "close_hi": MetricDefinition(
        "High", PRICE_FORMAT, _NEITHER, "Upper bound of the 90% prediction interval of the price"
    ),
    "p_up": MetricDefinition("P(up)", ".1%", _NEITHER, "Probability that the return is at least 0"),
    "p_big_fall": MetricDefinition(
        "P(big fall)", ".1%", _NEITHER, "Probability of a big fall: by default, more than 3% in a day"
    ),
    "p_big_rise": MetricDefinition(
        "P(big rise)", ".1%", _NEITHER, "Probability of a big rise: by default, more than 3% in a day"
    ),
    "p_big_move": MetricDefinition("P(big move)", ".1%", _NEITHER, "Probability of a big fall or a big rise"),
    "sigma": MetricDefinition(
        "Sigma", ".2%", _NEITHER, "Forecast standard deviation of the return over the horizon"
    ),
    # Backtests
    "final_equity": MetricDefinition(
        "Final equity", ",.2f", _HIGHER, "Value of cash and shares at the last close, in the prices' currency"
    ),
    "total_return": MetricDefinition("Return", "+.2%", _HIGHER, "Compounded return after costs"),
    "hold_return": MetricDefinition(
        "Benchmark", "+.2%", _NEITHER, "Compounded return of buying and holding, after costs"
    ),
    "annual_return": MetricDefinition(
        "Annual return", "+.2%", _HIGHER, "Annualised compounded return after costs"
    ),
    "volatility": MetricDefinition(
        "Volatility", ".1%", _LOWER, "Annualised standard deviation of daily returns"
    ),
    "sharpe": MetricDefinition(
        "Sharpe", "+.2f", _HIGHER, "Annualised mean return over volatility, with a risk-free rate of 0"
    ),
    "deflated_sharpe": MetricDefinition(
        "Deflated Sharpe",
        ".1%",
        _HIGHER,
        "Confidence in the Sharpe ratio given the trials; significant at 95%",
    ),
    "max_drawdown": MetricDefinition(
        "Max drawdown", ".1%", _HIGHER, "Largest decline of equity from an earlier peak"
    ),
    "exposure": MetricDefinition("Exposure", ".0%", _NEITHER, "Mean fraction of equity held in stocks"),
    "turnover": MetricDefinition(
        "Turnover ×/yr", ".1f", _NEITHER, "Value bought and sold per year, in multiples of equity"
    ),
    "costs": MetricDefinition(
        "Costs", ",.2f", _LOWER, "Commission, stamp duty, fees and slippage, in the prices' currency"
    ),
    "fills": MetricDefinition("Fills", ",d", _NEITHER, "Number of orders that were filled"),
    "refusals": MetricDefinition(
        "Rejected orders", ",d", _NEITHER, "Number of orders that could not be filled"
    ),
    "break_even_cost": MetricDefinition(
        "Break-even cost",
        ".3%",
        _HIGHER,
        "Cost per trade, as a fraction of its value, at which the profit is 0",
    ),
    "break_even_vs_hold": MetricDefinition(
        "Cost to match benchmark", ".3%", _HIGHER, "Cost per trade at which the return equals the benchmark's"
    ),
}


def format_number(value: float | None, format_spec: str) -> str:
    """Format `value`, where `format_spec` may be `PRICE_FORMAT`. An undefined value is `NOT_AVAILABLE`."""
    if value is None or not math.isfinite(value):
        return NOT_AVAILABLE
    if format_spec == PRICE_FORMAT:
        format_spec = ",.2f" if abs(value) >= _MIN_TWO_DECIMAL_PRICE else "#.4g"
    return format(value, format_spec)


def format_metric(key: str, value: Any) -> str:
    """Format `value` as `METRICS[key]` specifies."""
    return format_number(value, METRICS[key].format_spec)


def format_share_count(shares: float) -> str:
    """Format a number of shares with up to four decimals and no trailing zeros."""
    return f"{shares:,.4f}".rstrip("0").rstrip(".")


def format_interval(
    target: str, estimate: float, lower: float, upper: float, prefix: str = "90% interval "
) -> str:
    """Format a gain on `target`, followed by its confidence interval unless a bound is NaN."""
    format_spec = "+.3f" if target in ("volatility", "ranking") else "+.2%"
    if math.isnan(lower + upper):
        return format(estimate, format_spec)
    return f"{estimate:{format_spec}} ({prefix}{lower:{format_spec}} to {upper:{format_spec}})"
