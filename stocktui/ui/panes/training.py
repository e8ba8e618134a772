"""The Training pane: loss curves, the log and the progress of each fold."""

import time
from dataclasses import replace
from typing import NamedTuple

from rich.text import Text

from stocktui.engine import events
from stocktui.engine.core.prediction_schema import BASELINES
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes import features, pretraining
from stocktui.ui.panes.base import PanelSpec, PaneSpec, Views, ViewSet
from stocktui.ui.roles import format_duration
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.state.training_history import StageKey
from stocktui.ui.styles import get_series_role
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table
from stocktui.ui.widgets.table_model import Cell, Column, TableModel

CASCADE_MODEL = "lstm-rf-df"


def _require_epochs(state: AppState) -> list[events.Epoch]:
    run = state.require_run()
    epochs = state.require_training_history().get_loss_curve(state.fold, state.displayed_model)
    if not epochs:
        raise NoContentError(
            "Waiting for the first epoch."
            if run.is_active
            else "This run trained no network, or loaded every network from the cache."
        )
    return epochs


def build_loss_figure(state: AppState) -> Figure:
    epochs = _require_epochs(state)
    series = [Series("training loss", [epoch.loss for epoch in epochs], get_series_role(0))]
    validation_losses = [epoch.validation_loss for epoch in epochs]
    min_loss = min((loss for loss in validation_losses if loss is not None), default=None)
    if min_loss is not None:
        series += [
            Series("validation loss", validation_losses, get_series_role(1)),
            Series(
                "best", [loss if loss == min_loss else None for loss in validation_losses], "success", "dots"
            ),
        ]
    labels = [str(epoch.epoch) for epoch in epochs]
    return Figure(labels, series, format=".4g", x_axis_name="epoch", title=_format_title(state, epochs[-1]))


def build_rank_ic_figure(state: AppState) -> Figure:
    """Return a ranking network's validation RankIC by epoch, with a marker on the latest value."""
    epochs = _require_epochs(state)
    # The network that is saved for pretraining is not validated.
    if all(epoch.validation_rank_ic is None for epoch in epochs):
        return build_loss_figure(state)
    rank_ics = {
        str(epoch.epoch): epoch.validation_rank_ic for epoch in epochs if epoch.validation_rank_ic is not None
    }
    values = list(rank_ics.values())
    series = [
        Series("validation RankIC", values, get_series_role(0)),
        Series(f"latest {values[-1]:+.3f}", [*[None] * (len(values) - 1), values[-1]], "accent", "dots"),
    ]
    title = _format_title(state, epochs[-1])
    return Figure(list(rank_ics), series, format="+.3f", x_axis_name="epoch", title=title)


def _format_title(state: AppState, last_epoch: events.Epoch) -> str:
    fold_label = f"fold {last_epoch.fold + 1}"
    if plan := state.require_run().plans.get(last_epoch.unit):
        fold_label += f"/{len(plan.fold_starts)}"
    return f"{last_epoch.stage} · {fold_label} · epoch {last_epoch.epoch}/{last_epoch.max_epochs}"


class _LogLine(NamedTuple):
    """A log entry that is formatted lazily, when it scrolls into view."""

    event: events.Event
    message: str
    redundant_prefix: str

    def __rich__(self) -> Text:
        match self.event:
            case events.UnitFailed() | events.Finished(status="failed"):
                role = "error"
            case events.Note(warning=True) | events.Waiting() | events.Finished(status="cancelled"):
                role = "warning"
            case events.FoldDone() | events.Finished():
                role = "success"
            case _:
                role = ""
        return Text.assemble(
            (time.strftime("%H:%M:%S ", time.localtime(self.event.at)), "muted"),
            (self.message.removeprefix(self.redundant_prefix), role),
        )


def build_log_document(state: AppState) -> Document:
    run = state.require_run()
    # With a single training unit, its name at the start of every line adds nothing.
    prefix = f"{run.config.get_training_unit(state.symbol)} " if len(run.plans) == 1 else ""
    return Document([_LogLine(event, message, prefix) for event, message in run.log], tail=True)


def _build_stage_cell(latest_event: events.StageEvent | None) -> Cell:
    match latest_event:
        case None:
            return Cell(None, "muted", "·")
        case events.StageDone(seconds=seconds, reused=is_cached):
            return Cell(seconds, "success", "cached" if is_cached else f"✓ {format_duration(seconds)}")
        case events.Epoch():
            return Cell(None, "accent", f"{latest_event.epoch}/{latest_event.max_epochs}")
        case _:
            return Cell(None, "accent", "running")


def build_folds_table(state: AppState) -> TableModel:
    plan = state.require_run().get_plan(state.symbol)
    if plan is None:
        raise NoContentError("The folds are not planned yet.")
    latest_events = state.require_training_history().latest_events
    fold_columns = [
        Column(str(number), "s", f"The test period starts on {start_date}; training uses earlier days")
        for number, start_date in enumerate(plan.fold_starts, 1)
    ]
    stages = [stage for stage in plan.stages if stage not in BASELINES]
    folds = range(len(fold_columns))
    rows = [
        [stage, *(_build_stage_cell(latest_events.get(StageKey(fold, stage))) for fold in folds)]
        for stage in stages
    ]
    return TableModel([Column("Stage"), *fold_columns], rows, stages)


def build_cascade_figure(state: AppState) -> Figure:
    """Return the validation score by depth of each cascade forest, with the selected depth marked."""
    layers = state.get_selected_fold_value(state.require_training_history().cascade_layers)
    if not layers:
        if CASCADE_MODEL in state.config.models and state.require_run().is_active:
            raise NoContentError("Waiting for the first layer.")
        raise NoContentError(f"No cascade forest was trained. It is part of the model {CASCADE_MODEL}.")
    depths = sorted({layer.layer for layer in layers})
    series = []
    for index, class_count in enumerate(sorted({layer.classes for layer in layers}, reverse=True)):
        layers_by_depth = {layer.layer: layer for layer in layers if layer.classes == class_count}
        best_depth = layers_by_depth[max(layers_by_depth)].best
        scores = [layers_by_depth[depth].score if depth in layers_by_depth else None for depth in depths]
        best_scores = [
            score if depth == best_depth else None for depth, score in zip(depths, scores, strict=True)
        ]
        series += [
            Series(f"{class_count} classes", scores, get_series_role(index)),
            Series("best", best_scores, "success", "dots"),
        ]
    title = f"fold {layers[0].fold + 1} · {layers[0].metric}"
    return Figure(list(map(str, depths)), series, format=".4f", x_axis_name="layer", title=title)


def _can_have_epochs(state: AppState) -> bool:
    """Return False for a pretrained run whose networks were not trained by epoch."""
    return not (state.run and state.config.pretrained) or bool(state.require_training_history().epochs)


def _build_wide_views(curve_panel: str) -> Views:
    curve = f"{curve_panel} " * 3
    return {
        "Pretraining": [*["pretraining " * 3 + "folds folds"] * 2, *["log log log cascade cascade"] * 2],
        "Training": [
            *[f"{curve} folds folds"] * 2,
            f"{curve} elimination elimination",
            "log log log elimination elimination",
            *["log log log cascade cascade"] * 2,
        ],
    }


_NARROW_STAGE_VIEWS = {"Folds": ["folds"], "Cascade": ["cascade"]}

PANE_SPEC = PaneSpec(
    description="Walk-forward training: each fold trains on earlier days, then forecasts its test period.",
    panels={
        "loss": PanelSpec(
            Chart,
            "Loss",
            "A network's loss by epoch. The epoch with the lowest validation loss is selected.",
            build_loss_figure,
            is_live=True,
        ),
        "rank_ic": PanelSpec(
            Chart,
            "Network",
            "A network's RankIC on held-out days of the training period, by epoch. The last epochs train "
            "on those days too, so they have no validation value. A network without any shows its loss.",
            build_rank_ic_figure,
            is_live=True,
        ),
        "pretraining": pretraining.PANEL,
        "log": PanelSpec(
            DocumentView,
            "Log",
            "The run's events. The log follows new lines until you scroll back.",
            build_log_document,
            is_live=True,
        ),
        "folds": PanelSpec(
            Table,
            "Folds",
            "The current epoch or the duration of each stage in each fold.",
            build_folds_table,
            is_live=True,
        ),
        "cascade": PanelSpec(
            Chart,
            "Cascade",
            "The validation score of the cascade forest as layers are added. Higher is better.",
            build_cascade_figure,
            is_live=True,
        ),
        "elimination": replace(features.SCORE_PANEL, title="Elimination"),
    },
    narrow={
        "Pretraining": ["pretraining", "pretraining", "log"],
        "Loss": ["loss", "loss", "log"],
        **_NARROW_STAGE_VIEWS,
    },
    wide=_build_wide_views("loss"),
    universe=ViewSet(
        narrow={"RankIC": ["rank_ic", "rank_ic", "rank_ic", "log"], **_NARROW_STAGE_VIEWS},
        wide=_build_wide_views("rank_ic"),
    ),
    view_conditions={
        "Pretraining": lambda state: state.run and state.config.pretrained,
        "Training": _can_have_epochs,
        "Loss": _can_have_epochs,
        "Cascade": lambda state: state.run and CASCADE_MODEL in state.config.models,
    },
)
