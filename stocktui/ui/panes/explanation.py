"""The Explain pane: feature attribution, ensemble weights, skill by year and calibration."""

from functools import partial

from rich.console import RenderableType
from rich.text import Text

from stocktui.engine.core.prediction_schema import HAR
from stocktui.engine.events import Drivers
from stocktui.engine.reporting.metric_definitions import METRICS
from stocktui.ui.charts.bar_chart import Bar, BarChart
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes.base import PanelSpec, PaneSpec, ViewSet
from stocktui.ui.panes.renderables import build_heading, get_metric_terms, get_model_role, get_values
from stocktui.ui.roles import get_sign_role
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView

MAX_ATTRIBUTED_FEATURES = 7
MAX_SCORE_FEATURES = 12
# A smaller weight would be displayed as 0%.
MIN_DISPLAYED_WEIGHT = 0.005
# A chart's x axis counts rows, so probabilities are mapped to a grid with this many intervals.
CALIBRATION_GRID_STEPS = 200
CALIBRATION_AXIS_MARGIN = 0.01
FORECAST_COMPONENT_LABELS = {
    "mean": "Expected return",
    "sigma": "Sigma",
    "up": "Probability of a rise",
    "score": "Ranking",
}
TARGETS_BY_SKILL_METRIC = {"r2": "Close", "log_loss_saved": "Classes", "qlike_saved": "Volatility"}


def _require_attribution(state: AppState) -> Drivers:
    attribution = state.require_run().attributions.get(state.symbol)
    if attribution is None:
        # Raises with a more specific reason if the run is unfinished.
        state.require_results()
        raise NoContentError("The run recorded no feature attribution for this symbol.")
    return attribution


def _list_largest_effects(effects: dict[str, float], count: int) -> list[tuple[str, float]]:
    """Return the `count` nonzero effects of the largest magnitude, each with its feature."""
    return [item for item in sorted(effects.items(), key=lambda item: -abs(item[1]))[:count] if item[1]]


def build_score_attribution_document(state: AppState) -> Document:
    """Return the selected member's rank, and the features that raised and lowered its score."""
    from stocktui.engine.reporting.forecast_rows import build_forecast_rows

    forecasts = build_forecast_rows(state.require_results().stored.next_forecasts, state.config.primary_model)
    ranks = {forecast["symbol"]: forecast["rank"] for forecast in forecasts if forecast["rank"]}
    if state.symbol not in ranks:
        raise NoContentError(
            f"{state.symbol} has no rank, because it was not a member with a bar in the last session."
        )
    effects = _list_largest_effects(_require_attribution(state).score, MAX_SCORE_FEATURES)
    bars = [
        Bar(feature, effect, get_sign_role(effect))
        for feature, effect in sorted(effects, key=lambda item: -item[1])
    ]
    blocks: list[RenderableType] = [
        build_heading(f"Rank {ranks[state.symbol]:,} of {len(ranks):,}. Effects on the score:"),
        BarChart(bars, "+.3f") if bars else Text("No feature had an effect.", "muted"),
    ]
    return Document(blocks, state.symbol)


def build_attribution_document(state: AppState) -> Document:
    attribution = _require_attribution(state)
    blocks: list[RenderableType] = []
    for component, effects in (("mean", attribution.pred_return), ("sigma", attribution.sigma)):
        bars = [
            Bar(feature, effect, "accent" if component == "sigma" else get_sign_role(effect))
            for feature, effect in _list_largest_effects(effects, MAX_ATTRIBUTED_FEATURES)
        ]
        blocks += [
            build_heading(FORECAST_COMPONENT_LABELS[component]),
            BarChart(bars, "+.3%") if bars else Text("No feature had an effect.", "muted"),
        ]
    return Document(blocks, state.symbol)


def build_weights_document(state: AppState) -> Document:
    event = state.get_selected_fold_value(state.require_training_history().ensemble_weights)
    if event is None:
        has_blend = "blend" in state.config.models
        raise NoContentError(
            "The blend has not been fitted." if has_blend else "This run has no blend model."
        )
    blocks: list[RenderableType] = []
    components = list(event.shares)
    if state.is_universe_run:
        components.sort(key=lambda component: component != "score")
    for component in components:
        weights = event.shares[component]
        bars = [
            Bar(model, weight, get_model_role(model, state.config))
            for model, weight in sorted(weights.items(), key=lambda item: -item[1])
            if abs(weight) >= MIN_DISPLAYED_WEIGHT
        ]
        blocks += [
            build_heading(FORECAST_COMPONENT_LABELS.get(component, component)),
            BarChart(bars, ".0%") if bars else Text("Every weight is zero.", "muted"),
        ]
    return Document(blocks, f"fold {event.fold + 1}")


def build_calibration_figure(event: str, state: AppState) -> Figure:
    """Return the reliability diagram of HAR and the primary model for `event`, "up" or "big_move"."""
    calibration = state.require_results().summary["calibration"]
    bins_by_model = {
        model: calibration[model][event]
        for model in (HAR, state.config.primary_model)
        if event in calibration.get(model, {})
    }
    probabilities = [entry["forecast"] for bins in bins_by_model.values() for entry in bins]
    if not probabilities:
        raise NoContentError("No model predicts this probability.")
    lower = max(min(probabilities) - CALIBRATION_AXIS_MARGIN, 0)
    upper = min(max(probabilities) + CALIBRATION_AXIS_MARGIN, 1)
    grid_indices = range(CALIBRATION_GRID_STEPS + 1)
    grid = [lower + (upper - lower) * index / CALIBRATION_GRID_STEPS for index in grid_indices]
    series = [Series("ideal", grid, "muted")]
    for model, bins in bins_by_model.items():
        frequency_by_index = {
            round((entry["forecast"] - lower) / (upper - lower) * CALIBRATION_GRID_STEPS): entry["observed"]
            for entry in bins
        }
        frequencies = [frequency_by_index.get(index) for index in grid_indices]
        series.append(Series(model, frequencies, get_model_role(model, state.config), "dots"))
    labels = [f"{probability:.1%}" for probability in grid]
    return Figure(labels, series, format=".1%", x_axis_name="probability")


def build_yearly_skill_document(state: AppState) -> Document:
    summary = state.require_results().summary
    blocks: list[RenderableType] = []
    for key, target in TARGETS_BY_SKILL_METRIC.items():
        bars = [
            Bar(str(year), skill, "success" if (skill or 0) > 0 else "error")
            for year, skill in (get_values(row, ("year", key)) for row in summary["by_year"])
        ]
        blocks += [build_heading(f"{target}: {METRICS[key].label}"), BarChart(bars, METRICS[key].format_spec)]
    return Document(blocks, summary["headline"], terms=get_metric_terms(*TARGETS_BY_SKILL_METRIC))


_CALIBRATION_DESCRIPTION = (
    "The observed frequency against the predicted probability. A calibrated model lies on the line."
)

SCORE_ATTRIBUTION_PANEL = PanelSpec(
    DocumentView,
    "Rank attribution",
    "Each feature's effect on the member's latest score, versus its typical value. Positive effects "
    "raise the rank.",
    build_score_attribution_document,
)

PANE_SPEC = PaneSpec(
    description="The features behind the latest forecast, the ensemble weights and the calibration.",
    panels={
        "score_attribution": SCORE_ATTRIBUTION_PANEL,
        "attribution": PanelSpec(
            DocumentView,
            "Feature attribution",
            "Each feature's effect on the latest forecast versus its typical value, in percentage points.",
            build_attribution_document,
            is_live=True,
        ),
        "weights": PanelSpec(
            DocumentView,
            "Ensemble weights",
            "The blend's weights, fitted on earlier out-of-sample days.",
            build_weights_document,
            is_live=True,
        ),
        "skill": PanelSpec(
            DocumentView,
            "Skill by year",
            "The gain over the simplest baseline in each year.",
            build_yearly_skill_document,
        ),
        "up": PanelSpec(
            Chart, "Calibration of a rise", _CALIBRATION_DESCRIPTION, partial(build_calibration_figure, "up")
        ),
        "big_move": PanelSpec(
            Chart,
            "Calibration of a big move",
            _CALIBRATION_DESCRIPTION,
            partial(build_calibration_figure, "big_move"),
        ),
    },
    narrow={
        "Attribution": ["attribution"],
        "Weights and years": ["weights skill"],
        "Calibration": ["up big_move"],
    },
    wide={
        "Explain": [
            *["attribution attribution weights weights skill skill"] * 4,
            *["up up up big_move big_move big_move"] * 3,
        ],
    },
    universe=ViewSet(
        narrow={
            "Rank": ["score_attribution"],
            "Return and sigma": ["attribution"],
            "Weights and years": ["weights skill"],
            "Calibration": ["up big_move"],
        },
        wide={
            "Explain": ["score_attribution attribution weights"],
            "Calibration": ["skill up big_move"],
        },
    ),
)
