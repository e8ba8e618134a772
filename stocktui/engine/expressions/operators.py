"""The operators of the expression language."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from stocktui.engine.arrays import Floats
from stocktui.engine.expressions import windows
from stocktui.engine.expressions.cross_sections import CrossSections

type OperatorKind = Literal["elementwise", "rolling", "cross-sectional"]

#: The parameters that take a number and not a series.
CONSTANT_PARAMETERS = frozenset({"window", "lag", "span", "quantile", "fraction"})
#: As the last parameter, it allows further series.
MORE_SERIES = "..."


@dataclass(frozen=True)
class Operator:
    """An operator. `compute` takes a value for each of `parameters`, after a `CrossSections` in that kind."""

    name: str
    parameters: tuple[str, ...]
    kind: OperatorKind
    compute: Callable[..., Any]
    description: str

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})"


def _is_true(values: Floats) -> Any:
    return np.abs(values) > 0


def _select_values(condition: Floats, if_true: Floats, if_false: Floats) -> Floats:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, if_true, if_false))


def _compute_power(base: Floats, exponent: Floats) -> Floats:
    # IEEE 754 defines NaN ** 0 and 1 ** NaN as 1.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.power(base, exponent))


_DEFINITIONS: dict[OperatorKind, list[tuple[str, Callable[..., Any], str]]] = {
    "elementwise": [
        ("Add(x, y)", np.add, "x + y"),
        ("Sub(x, y)", np.subtract, "x - y"),
        ("Mul(x, y)", np.multiply, "x * y"),
        ("Div(x, y)", np.divide, "x / y"),
        ("Power(x, y)", _compute_power, "x ** y"),
        ("Abs(x)", np.abs, "The absolute value"),
        ("Sign(x)", np.sign, "-1, 0 or 1"),
        ("Log(x)", np.log, "The natural logarithm"),
        ("Exp(x)", np.exp, "The exponential function"),
        ("Sqrt(x)", np.sqrt, "The square root"),
        ("Greater(x, y)", np.maximum, "The greater of x and y"),
        ("Less(x, y)", np.minimum, "The lesser of x and y"),
        ("Gt(x, y)", np.greater, "x > y"),
        ("Ge(x, y)", np.greater_equal, "x >= y"),
        ("Lt(x, y)", np.less, "x < y"),
        ("Le(x, y)", np.less_equal, "x <= y"),
        ("Eq(x, y)", np.equal, "x == y"),
        ("Ne(x, y)", np.not_equal, "x != y"),
        ("And(x, y)", lambda x, y: _is_true(x) & _is_true(y), "x & y"),
        ("Or(x, y)", lambda x, y: _is_true(x) | _is_true(y), "x | y"),
        ("Not(x)", lambda x: ~_is_true(x), "~x"),
        ("If(condition, x, y)", _select_values, "y where the condition is 0, and otherwise x"),
        ("Coalesce(x, y)", lambda x, y: np.where(np.isnan(x), y, x), "x, or y where x is missing"),
    ],
    "rolling": [
        ("Ref(x, lag)", windows.shift_bars, "The value that many bars earlier"),
        ("Delta(x, lag)", lambda x, lag: x - windows.shift_bars(x, lag), "x - Ref(x, lag)"),
        ("Last(x, window)", windows.fill_forward, "The latest value that is not missing"),
        ("Count(x, window)", windows.compute_count, "The number of values that are not missing"),
        ("Sum(x, window)", windows.compute_sum, "The sum"),
        ("Mean(x, window)", windows.compute_mean, "The mean"),
        ("WMA(x, window)", windows.compute_wma, "The mean with weights that rise linearly to the latest bar"),
        ("EMA(x, span)", windows.compute_ema, "The exponential mean. A span below 1 is the smoothing factor"),
        ("Var(x, window)", windows.compute_variance, "The sample variance"),
        ("Std(x, window)", lambda x, n: np.sqrt(windows.compute_variance(x, n)), "The square root of Var"),
        ("Mad(x, window)", windows.compute_mean_deviation, "The mean absolute deviation from the mean"),
        ("Skew(x, window)", windows.compute_skewness, "The sample skewness"),
        ("Kurt(x, window)", windows.compute_kurtosis, "The sample excess kurtosis"),
        ("Max(x, window)", windows.compute_max, "The maximum"),
        ("Min(x, window)", windows.compute_min, "The minimum"),
        ("IdxMax(x, window)", windows.find_max_index, "The index of the first maximum. The oldest bar is 1"),
        ("IdxMin(x, window)", lambda x, n: windows.find_max_index(-x, n), "The index of the first minimum"),
        ("Med(x, window)", windows.compute_median, "The median"),
        ("Quantile(x, window, quantile)", windows.compute_quantile, "The quantile, interpolated linearly"),
        ("Rank(x, window)", windows.compute_rank, "The latest value's rank in the window, as a fraction"),
        ("Slope(x, window)", windows.compute_slope, "The slope per bar of the linear trend"),
        ("Rsquare(x, window)", windows.compute_r_squared, "The R-squared of the linear trend"),
        ("Resi(x, window)", windows.compute_residual, "The latest value minus the linear trend"),
        ("Cov(x, y, window)", windows.compute_covariance, "The sample covariance"),
        ("Corr(x, y, window)", windows.compute_correlation, "Pearson's correlation"),
    ],
    "cross-sectional": [
        ("CSRank(x)", CrossSections.compute_rank, "The rank among the day's members, as a fraction"),
        ("CSMean(x)", CrossSections.compute_mean, "The mean of the day's members"),
        ("CSZScore(x)", CrossSections.compute_z_score, "The z-score among the day's members"),
        ("Winsorize(x, fraction)", CrossSections.clip_tails, "x with that fraction clipped at each end"),
        (
            "Neutralize(x, y, ...)", CrossSections.neutralize_exposures,
            "The residual of the day's regression of x on y",
        ),
        ("GroupNeutralize(x, group)", CrossSections.neutralize_groups, "x minus its group's mean on the day"),
        (
            "PeerMean(x, y, window)", CrossSections.compute_peer_mean,
            "The weighted mean of x over the 15 members whose y was most similar in the window",
        ),
    ],
}  # fmt: skip


def _build_operators() -> dict[str, Operator]:
    operators = {}
    for kind, definitions in _DEFINITIONS.items():
        for signature, compute, description in definitions:
            name, _, parameters = signature.removesuffix(")").partition("(")
            operators[name] = Operator(name, tuple(parameters.split(", ")), kind, compute, description)
    return operators


OPERATORS = _build_operators()


def apply_operator(operator: Operator, *arguments: Any) -> Floats:
    """Return the result of `operator` as floats, with NaN in place of an infinite value."""
    with np.errstate(all="ignore"):
        result = np.asarray(operator.compute(*arguments), float, order="C")
    is_infinite = np.isinf(result)
    return np.where(is_infinite, np.nan, result) if is_infinite.any() else result
