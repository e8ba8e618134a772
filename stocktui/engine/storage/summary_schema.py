"""The schema of `summary.json` and of the JSON results derived from it.

The keys are public and stored, so they must not change. `None` stands for an undefined number.
This module imports no numerical library, because listing runs depends on it.
"""

from typing import NotRequired, TypedDict

from stocktui.engine.evaluation.result_types import DifferenceResult, InvalidReason, VerdictResult


class GainEntry(TypedDict):
    """The gain over a baseline, with its 90% confidence interval and one-sided p-value.

    The gain is the out-of-sample R² (close), the excess hit rate (direction), the log-loss skill score
    (classes) or the reduction in QLIKE (volatility).
    """

    estimate: float | None
    lo: float | None
    hi: float | None
    p_value: float | None


class BriefVerdictEntry(GainEntry):
    """A verdict on one target. `text` is a sentence, and `short` has at most 24 characters."""

    result: VerdictResult
    short: str
    text: str
    days: int
    baseline: str
    flaw: InvalidReason


class VerdictEntry(BriefVerdictEntry):
    """A verdict on the primary model.

    `days_needed` estimates the test days that a conclusive result requires. `echo` is true if the forecast
    is close to the naive forecast. `beside` has the gain over each baseline, for classes and volatility.
    """

    model: str
    statistic: float | None
    days_needed: int | None
    echo: bool
    likely_leak: bool
    details: dict[str, float | None]
    beside: dict[str, GainEntry]


class ScoresEntry(TypedDict):
    """One model's metrics, as `reporting.metric_definitions.METRICS` defines them."""

    rmse: float | None
    rmse_ratio: float | None
    mape_pct: float | None
    return_rmse: float | None
    return_rmse_ratio: float | None
    r2: float | None
    accuracy: float | None
    direction_log_loss: float | None
    accuracy_4: float | None
    log_loss: float | None
    log_loss_saved: float | None
    qlike: float | None
    qlike_saved: float | None
    coverage: float | None


class LeaderboardEntry(ScoresEntry):
    """`results` and `p_values` are by target, and empty for a baseline.

    They are Holm-adjusted for every model other than the primary model.
    """

    model: str
    baseline: bool
    results: dict[str, VerdictResult]
    p_values: dict[str, float | None]


class YearEntry(ScoresEntry):
    """The primary model's metrics in one calendar year, with those of its baselines."""

    year: int
    days: int
    frequency_accuracy: float | None
    har_log_loss_saved: float | None
    har_qlike_saved: float | None


class AverageScoresEntry(TypedDict):
    precision: float | None
    recall: float | None
    f1: float | None


class ClassScoresEntry(AverageScoresEntry):
    support: int


class ClassificationEntry(TypedDict):
    """`confusion` has a row for each actual class and a column for each predicted class."""

    confusion: list[list[int]]
    accuracy: float
    per_class: dict[str, ClassScoresEntry]
    average: AverageScoresEntry


class ReliabilityBinEntry(TypedDict):
    """The mean `forecast` probability and the `observed` frequency of an event, over `rows` predictions."""

    forecast: float
    observed: float
    rows: int


# The mean return of one score quantile. `return` is a keyword, so the class syntax cannot declare it.
QuantileEntry = TypedDict(
    "QuantileEntry", {"quantile": int, "return": float | None, "reachable_return": float | None}
)


class RankIcEntry(TypedDict):
    """The mean daily RankIC with a tradable return over `days` days, and its Newey-West test.

    `rank_icir` is the mean over the standard deviation of the daily RankIC, and is not annualized.
    `lo` and `hi` bound the 90% confidence interval of `rank_ic`, and `p_value` is one-sided.
    """

    rank_ic: float | None
    rank_icir: float | None
    t_statistic: float | None
    lo: float | None
    hi: float | None
    p_value: float | None
    days: int


class YearRankIcEntry(RankIcEntry):
    year: int


class HorizonRankIcEntry(RankIcEntry):
    """The RankIC with the tradable return over `horizon` sessions."""

    horizon: int


class ModelRankingEntry(RankIcEntry):
    """One model's ranking. Everything but `by_horizon` concerns the tradable one-day return."""

    model: str
    baseline: bool
    result: VerdictResult | None  # None for a baseline. Holm-adjusted for all but the primary model.
    likely_leak: bool
    over_baseline: GainEntry | None  # The paired test of the daily RankIC minus the baseline's.
    by_year: list[YearRankIcEntry]
    by_horizon: list[HorizonRankIcEntry]
    quantile_returns: list[float | None]  # Mean returns before costs, from the lowest scores to the highest.
    daily: list[float | None]  # The RankIC on each of `RankingEntry.dates`.


class RankingEntry(TypedDict):
    """The verdict on the cross-sectional ranking by `model`.

    `models` has each model's `rank_ic` (with the forecast day's return, which is not tradable) and
    `reachable_rank_ic` (tradable RankIC), each also with the suffixes `_t`, `_lo`, `_hi` and `_p`.
    `quantiles` are ordered from the lowest scores to the highest.

    In a universe, `reachable_rank_ic` is the top-level `rank_ic`. In a plain pool it uses the forecast return
    one trading day later, and decides `result`. Summaries stored by version 0.2 and earlier lack
    the keys from `short` on.
    """

    model: str
    result: VerdictResult
    text: str
    flaw: NotRequired[InvalidReason]
    days: int
    models: dict[str, dict[str, float | None]]
    quantiles: list[QuantileEntry]
    short: NotRequired[str]  # At most 24 characters.
    likely_leak: NotRequired[bool]
    baseline: NotRequired[str | None]  # The baseline model that a win must also beat, if the run has one.
    execution: NotRequired[str]  # The price at which the tradable returns start: "open" or "close".
    # The figures of `model` on the tradable one-day return, as in `RankIcEntry`.
    rank_ic: NotRequired[float | None]
    rank_icir: NotRequired[float | None]
    t_statistic: NotRequired[float | None]
    by_year: NotRequired[list[YearRankIcEntry]]
    leaderboard: NotRequired[list[ModelRankingEntry]]  # `model` first and the baseline last.
    dates: NotRequired[list[str]]  # The forecast dates of the daily series.


class UniverseEntry(TypedDict):
    """The scored members of a universe run."""

    name: str
    symbol_count: int  # The symbols that were members on at least one scored day.
    mean_member_count: float | None
    survivorship_bias: bool  # The membership has no dates.


class RunSummary(TypedDict):
    """The metrics and verdicts of a run."""

    headline: str  # The primary model.
    tries: int  # The trial count.
    shortcuts: list[str]  # The enabled leakage options.
    horizon: int
    target: str
    cuts: list[float]  # The class thresholds.
    days: int
    rows: int
    first_date: str | None
    last_date: str | None
    verdicts: dict[str, VerdictEntry]  # By target.
    flaw: InvalidReason
    distorted: list[str]  # Symbols with a subtractive dividend adjustment.
    coarse_tick: list[str]  # Symbols whose tick size dominates their returns.
    rules_version: NotRequired[int]  # Absent means 1.
    warnings: list[str]
    leaderboard: list[LeaderboardEntry]  # The primary model first and the baselines last.
    classification: dict[str, dict[str, ClassificationEntry]]  # By model, then "direction" or "classes".
    calibration: dict[str, dict[str, list[ReliabilityBinEntry]]]  # By model, then event.
    by_year: list[YearEntry]
    symbols: dict[str, dict[str, BriefVerdictEntry]]  # By symbol, then target; Holm-adjusted.
    universe: NotRequired[UniverseEntry]  # Present only in a universe run, whose `symbols` is empty.
    ranking: RankingEntry | None  # None unless a model has scores.
    failed: NotRequired[dict[str, str]]  # The error message of each symbol that could not be trained.


class DifferenceEntry(GainEntry):
    """A run's gain over a reference run on their shared days. The test is two-sided, with a 95% interval."""

    result: DifferenceResult
    short: str
    text: str
    days: int


class ForecastRow(TypedDict):
    """One symbol's next forecast. `verdicts` is the symbol's part of `RunSummary.symbols`."""

    symbol: str
    date: str
    origin_date: str
    horizon: int
    model: str
    pred_return: float | None
    pred_close: float | None
    close_lo: float | None
    close_hi: float | None
    p_up: float | None
    p_big_fall: float | None
    p_fall: float | None
    p_rise: float | None
    p_big_rise: float | None
    sigma: float | None
    score: float | None
    p_big_move: float | None
    rank: int | None
    provisional: bool
    verdicts: NotRequired[dict[str, BriefVerdictEntry]]
