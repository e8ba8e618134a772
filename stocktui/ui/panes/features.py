"""The Features pane: the progress and result of recursive feature elimination, and factor research."""

from rich.text import Text

from stocktui.engine.events import EliminationRound, Selected
from stocktui.ui.charts.bar_chart import Bar, BarChart, format_progress_bar
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes import factors
from stocktui.ui.panes.base import PanelSpec, PaneSpec
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import Cell, Column, TableModel

PROGRESS_BAR_WIDTH = 12


def _require_rounds(state: AppState) -> list[EliminationRound]:
    """Return the selected fold's elimination rounds, or raise `NoContentError` with the reason."""
    run = state.require_run()
    if rounds := state.get_selected_fold_value(state.require_training_history().elimination_rounds):
        return rounds
    if run.config.features:
        raise NoContentError(f"No feature elimination: the run uses {', '.join(run.config.features)}.")
    if (plan := run.get_plan(state.symbol)) and "selection" not in plan.stages:
        reason = " A pretrained network has its own inputs." if run.config.pretrained else ""
        raise NoContentError(f"No model of this run uses feature elimination.{reason}")
    raise NoContentError("Waiting for the first round." if run.is_active else "No features were eliminated.")


def build_importance_document(state: AppState) -> Document:
    """Return importance bars in descending order: of the latest round, or of round 1 once selection ends."""
    rounds = _require_rounds(state)
    latest_round = rounds[-1]
    if selection := state.require_training_history().selections.get(latest_round.fold):
        status = Text(f"Selected {len(selection.kept)} of {len(selection.ranking)} features", "success")
        importances = rounds[0].importances
        retained_features = set(selection.kept)
    else:
        progress_bar = format_progress_bar(len(rounds) / max(latest_round.rounds, 1), PROGRESS_BAR_WIDTH)
        status = Text.assemble((progress_bar, "primary"), f" round {len(rounds)} of {latest_round.rounds}")
        importances = latest_round.importances
        retained_features = importances.keys() - latest_round.dropped
    bars = [
        Bar(feature, importance, "primary" if feature in retained_features else "muted")
        for feature, importance in sorted(importances.items(), key=lambda item: -item[1])
    ]
    return Document([status, BarChart(bars, ".1%")], f"fold {latest_round.fold + 1}")


def build_score_figure(state: AppState) -> Figure:
    rounds = _require_rounds(state)
    scores = [elimination_round.score for elimination_round in rounds]
    best_scores = [score if score == max(scores) else None for score in scores]
    return Figure(
        [str(len(elimination_round.importances)) for elimination_round in rounds],
        [Series("score", scores, "primary"), Series("best", best_scores, "accent", "dots")],
        format="+.4f",
        x_axis_name="features left",
        title=f"fold {rounds[0].fold + 1}",
    )


def _build_rank_cell(feature: str, selection: Selected) -> Cell:
    rank = selection.ranking.index(feature) + 1 if feature in selection.ranking else None
    return Cell(rank, "success", f"✓ {rank}") if feature in selection.kept else Cell(rank, "muted")


def build_ranking_table(state: AppState) -> TableModel:
    selections = [selection for _, selection in sorted(state.require_training_history().selections.items())]
    if not selections:
        # Raises with a more specific reason if elimination has not started.
        _require_rounds(state)
        raise NoContentError("This appears when feature elimination ends in a fold.")
    columns = [
        Column("Feature"),
        Column("Selected", "d", "The number of folds that selected the feature"),
        *(
            Column(f"Fold {selection.fold + 1}", "d", "The rank in this fold; ✓ marks a selected feature")
            for selection in selections
        ),
    ]
    features = selections[-1].ranking
    rows = [
        [
            feature,
            sum(feature in selection.kept for selection in selections),
            *(_build_rank_cell(feature, selection) for selection in selections),
        ]
        for feature in features
    ]
    return TableModel(columns, rows, features)


SCORE_PANEL = PanelSpec(
    Chart,
    "Score",
    "The cross-validated R² on the training rows as features are dropped. Higher is better.",
    build_score_figure,
    is_live=True,
)

_ELIMINATION_LAYOUT = [
    "importances importances score score score",
    "importances importances ranking ranking ranking",
]

PANE_SPEC = PaneSpec(
    description=(
        "Recursive feature elimination: a random forest ranks the features and the weakest are dropped, "
        "round by round. Each fold uses only its training rows. The other views analyse a factor that you "
        "type, with no training."
    ),
    panels={
        "importances": PanelSpec(
            DocumentView,
            "Importance",
            "Each feature's percentage of the forest's gain in the latest round, or in round 1 once "
            "elimination has ended. Dropped features are grey.",
            build_importance_document,
            is_live=True,
        ),
        "score": SCORE_PANEL,
        "ranking": PanelSpec(
            Table,
            "Ranking",
            "Each feature's rank in each fold. Rank 1 is eliminated last.",
            build_ranking_table,
            is_live=True,
        ),
        **factors.PANELS,
    },
    narrow={
        "Elimination": ["importances importances importances score score"],
        "Ranking": ["ranking"],
        "Factor": [
            *2 * ["factor factor factor"],
            *3 * ["factor_rank_ic factor_rank_ic factor_decay"],
        ],
        "Returns": ["factor_spread factor_spread factor_spread factor_quantiles factor_quantiles"],
        "Robustness": ["factor_years factor_known"],
        "Tried": ["factors"],
    },
    wide={
        "Elimination": _ELIMINATION_LAYOUT,
        "Factor": [
            "factor factor factor",
            *2 * ["factor_rank_ic factor_rank_ic factor_decay"],
            "factors factors factors",
        ],
        "Returns": [
            "factor_spread factor_spread factor_years",
            "factor_quantiles factor_known factor_years",
        ],
    },
    large={
        "Elimination": _ELIMINATION_LAYOUT,
        "Factor": [
            *2 * [8 * "factor "],
            *5 * [3 * "factor_rank_ic " + 3 * "factor_spread " + 2 * "factor_years "],
            *4 * [2 * "factor_decay " + 2 * "factor_quantiles " + 2 * "factor_known " + 2 * "factor_years "],
            *3 * [8 * "factors "],
        ],
    },
    view_conditions=dict.fromkeys(("Returns", "Robustness", "Tried"), lambda state: state.factor_session),
)
