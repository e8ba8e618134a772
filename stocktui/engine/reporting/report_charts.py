"""The charts of the HTML report."""

from collections.abc import Iterable, Iterator

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from stocktui.engine.core.prediction_schema import BASELINES
from stocktui.engine.evaluation.aligned_predictions import AlignedPredictions
from stocktui.engine.evaluation.strongest_baseline import PRIMARY_BASELINES
from stocktui.engine.events import Epoch
from stocktui.engine.reporting.backtest_result import TURNOVER_SESSIONS, BacktestResult
from stocktui.engine.reporting.backtest_tables import format_capital
from stocktui.engine.reporting.result_labels import BASELINE_LABELS, TARGET_LABELS
from stocktui.engine.reporting.risk_result import RiskResult
from stocktui.engine.reporting.svg_charts import render_line_chart
from stocktui.engine.storage.summary_schema import RankingEntry, RunSummary

MAX_CHARTED_SYMBOLS = 6
_MAX_CHARTED_MODELS = 6
_HALF_WIDTH = 470
_LOSS_LABELS = {"close": "squared error", "classes": "log loss", "volatility": "QLIKE"}


def _format_dates(dates: ArrayLike) -> list[str]:
    return np.asarray(dates, "datetime64[D]").astype(str).tolist()


def render_price_charts(by_symbol: dict[str, AlignedPredictions], model: str) -> Iterator[Markup]:
    """Yield a forecast chart for each of the first symbols. A single symbol also gets errors and sigma."""
    for symbol, predictions in list(by_symbol.items())[:MAX_CHARTED_SYMBOLS]:
        forecast = predictions.get_column(model, "pred_close")
        dates = _format_dates(predictions.dates)
        yield render_line_chart(
            f"{symbol}: forecast and 90% interval. The random walk also tracks the price this closely",
            {"actual": predictions.actual_close, model: forecast},
            dates,
            number_format=",.6g",
            reference="actual",
            band=(predictions.get_column(model, "close_lo"), predictions.get_column(model, "close_hi")),
        )
        if len(by_symbol) > 1:
            continue
        errors = {
            "random walk": predictions.last_close / predictions.actual_close - 1,
            model: forecast / predictions.actual_close - 1,
        }
        yield render_line_chart("Relative error", errors, dates, number_format=".1%", reference="random walk")
        volatility = {
            "absolute return": np.abs(predictions.actual_return),
            "sigma": predictions.get_column(model, "sigma"),
        }
        yield render_line_chart(
            "Volatility", volatility, dates, number_format=".1%", reference="absolute return"
        )


def render_ranking_chart(ranking: RankingEntry) -> Markup:
    """Return the cumulative tradable RankIC of the first models and of the baseline."""
    entries = [entry for entry in ranking["leaderboard"] if not entry["baseline"]][:_MAX_CHARTED_MODELS]
    entries += [entry for entry in ranking["leaderboard"] if entry["baseline"]]
    lines = {entry["model"]: np.nancumsum(np.array(entry["daily"], float)) for entry in entries}
    title = "Cumulative tradable RankIC (skill would rise steadily)"
    return render_line_chart(title, lines, ranking["dates"], reference=ranking["baseline"] or "")


def render_gain_charts(predictions: AlignedPredictions, summary: RunSummary) -> Iterator[Markup]:
    """Yield each model's cumulative loss reduction against the baseline, in one chart per target."""
    dates, date_indices = np.unique(predictions.dates, return_inverse=True)
    trained_models = [name for name in predictions.forecasts if name not in BASELINES]
    models = list(dict.fromkeys([summary["headline"], *trained_models]))[:_MAX_CHARTED_MODELS]
    for target in ("close", "classes", "volatility"):
        baseline = summary["verdicts"][target]["baseline"]
        # A constant that was fitted to the test days has no stored forecasts to plot.
        if baseline not in predictions.forecasts:
            baseline = PRIMARY_BASELINES[target][0]
        lines = {}
        for model in models:
            gains = predictions.compute_losses(baseline, target) - predictions.compute_losses(model, target)
            if not np.isnan(gains).all():
                daily_gains = np.bincount(date_indices, np.nan_to_num(gains)) / np.bincount(date_indices)
                lines[model] = np.cumsum(daily_gains)
        title = (
            f"{TARGET_LABELS[target].capitalize()}: cumulative reduction in {_LOSS_LABELS[target]} against "
            f"{BASELINE_LABELS[baseline]} (skill would rise steadily)"
        )
        yield render_line_chart(title, lines, _format_dates(dates))


def render_calibration_charts(summary: RunSummary) -> Iterator[Markup]:
    bins_by_event = summary["calibration"][summary["headline"]]
    for event, label in (("up", "a rise"), ("big_move", "a big move")):
        bins = bins_by_event.get(event, [])
        if len(bins) > 1:
            probabilities = np.array([entry["forecast"] for entry in bins])
            frequencies = np.array([entry["observed"] for entry in bins])
            yield render_line_chart(
                f"Forecast probability of {label}",
                {"perfect": probabilities, "observed frequency": frequencies},
                probabilities,
                number_format=".1%",
                reference="perfect",
                width=_HALF_WIDTH,
            )


def render_backtest_charts(backtest: BacktestResult) -> Iterator[Markup]:
    curves, benchmark = backtest.curves, backtest.benchmark
    dates = _format_dates(curves.index)
    equity = {"strategy": curves["equity"], benchmark: curves["hold"]}
    if backtest.relative_outcome.index_name:
        equity[backtest.index_label] = backtest.relative_curves["benchmark_with_dividends"].reindex(
            curves.index
        )
    yield render_line_chart("Equity", equity, dates, number_format=",.0f", reference=benchmark)
    drawdowns = {"strategy": curves["drawdown"], benchmark: curves["hold_drawdown"]}
    yield render_line_chart("Drawdown", drawdowns, dates, number_format=".1%", reference=benchmark)


def render_relative_charts(backtest: BacktestResult) -> Iterator[Markup]:
    curves = backtest.relative_curves
    dates = _format_dates(curves.index)
    lines = {"relative equity": curves["relative"], "relative drawdown": curves["relative_drawdown"]}
    title = f"Equity relative to {backtest.index_label}"
    yield render_line_chart(title, lines, dates, number_format="+.1%", reference="relative drawdown")
    parts = {name: curves[name] for name in backtest.relative_outcome.overall.parts}
    yield render_line_chart("Cumulative excess return by source", parts, dates, number_format="+.1%")


def render_capacity_chart(backtest: BacktestResult) -> Markup:
    points = backtest.capacity
    lines = {
        "excess return": [point.excess_return for point in points],
        "costs": [point.annual_cost for point in points],
    }
    labels = [format_capital(point.capital) for point in points]
    return render_line_chart(
        "Yearly figures by capital", lines, labels, number_format="+.1%", reference="costs"
    )


def render_activity_charts(backtest: BacktestResult) -> Iterator[Markup]:
    activity = backtest.activity
    dates = _format_dates(activity.index)
    yield render_line_chart("Position count", {"positions": activity["positions"]}, dates, width=_HALF_WIDTH)
    turnover = {f"{TURNOVER_SESSIONS}-day mean": backtest.mean_turnover}
    yield render_line_chart("Daily turnover", turnover, dates, number_format=".1%", width=_HALF_WIDTH)


def render_risk_chart(risk: RiskResult) -> Markup:
    daily = risk.daily
    lines = {"loss": daily["loss"].clip(lower=0), "99% VaR": daily["var_99"]}
    dates = _format_dates(daily["date"])
    title = "Each day's loss against its forecast"
    return render_line_chart(title, lines, dates, number_format=",.0f", reference="loss")


def render_loss_charts(epochs: Iterable[Epoch]) -> Iterator[Markup]:
    """Yield the loss curves of each stage's first ensemble member. `epochs` belong to one fold."""
    # Keyed by epoch number because a resumed run repeats epochs.
    epochs_by_stage: dict[str, dict[int, Epoch]] = {}
    for epoch in epochs:
        if epoch.member == 0:
            epochs_by_stage.setdefault(epoch.stage, {})[epoch.epoch] = epoch
    for stage, stage_epochs in epochs_by_stage.items():
        lines = {
            "training": np.array([epoch.loss for epoch in stage_epochs.values()]),
            "validation": np.array([epoch.validation_loss for epoch in stage_epochs.values()], float),
        }
        labels = [str(number) for number in stage_epochs]
        yield render_line_chart(
            f"{stage}: loss by epoch", lines, labels, reference="training", width=_HALF_WIDTH
        )
