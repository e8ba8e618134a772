"""Progress from events: the completed fraction, the remaining time and log lines."""

import time
from dataclasses import dataclass, field

from stocktui.engine import events
from stocktui.engine.core.prediction_schema import POOL
from stocktui.engine.core.text import format_count

# Approximate relative training times. Any other stage costs 1.
_STAGE_COSTS = {
    "selection": 8,
    "deep-lstm": 30,
    "lstm-tcn": 12,
    "tcn": 10,
    "pretraining": 4,
    "lstm": 4,
    "lstm-rf-df": 5,
    "boost": 3,
}
# Early stopping typically ends training near this epoch.
_TYPICAL_EPOCH_COUNT = 7
# The work, in training units, below which the speed is too uncertain to estimate the remaining time.
_MIN_WORK_FOR_ESTIMATE = 0.02
_WAIT_LOG_INTERVAL_SECONDS = 10
_MAX_LOGGED_FEATURES = 6
_READING_ACTIVITY = "Reading the data"


@dataclass
class _UnitProgress:
    fold_count: int
    total_cost: float
    completed_cost: float = 0
    # The completed fraction of each stage, by fold number and stage name.
    stage_fractions: dict[tuple[int, str], float] = field(default_factory=dict)


class ProgressTracker:
    """Estimates a run's progress from the events that are passed to `update`."""

    def __init__(self) -> None:
        self.last_event_time: float | None = None
        self.seconds_to_wait = 0
        self._reset(time.time())

    def _reset(self, now: float) -> None:
        self.activity = _READING_ACTIVITY
        self.finished: events.Finished | None = None
        self._units: dict[str, _UnitProgress] = {}
        self._expected_units: set[str] = set()
        self._start_time = now
        self._download: events.Downloading | None = None
        self._trial: events.TrialDone | None = None
        # Work is measured in training units, so a finished unit counts 1.
        self._completed_work = 0.0
        self._reused_work = 0.0

    def update(self, event: events.Event) -> None:
        self.last_event_time = event.at
        self.seconds_to_wait = event.seconds_left if isinstance(event, events.Waiting) else 0
        match event:
            case events.Started():
                self._reset(event.at)
            case events.Loaded():
                self._expected_units.add(event.symbol)
            case events.Waiting():
                self.activity = f"{event.reason} ({event.seconds_left} s)"
            case events.Downloading():
                is_done = event.completed == event.total
                self._download = None if is_done else event
                self.activity = _READING_ACTIVITY if is_done else _describe_download(event)
                # The download's duration says nothing about the speed of training.
                self._start_time = event.at
            case events.Planned():
                self._download = None
                fold_count = len(event.fold_starts)
                total_cost = fold_count * sum(map(_get_stage_cost, event.stages))
                self._units[event.unit] = _UnitProgress(fold_count=fold_count, total_cost=total_cost)
                if event.unit == POOL:
                    self._expected_units = {POOL}
            case events.UnitFailed():
                self._expected_units.discard(event.unit)
                if unit := self._units.pop(event.unit, None):
                    self._completed_work -= unit.completed_cost / unit.total_cost
            case events.StageEvent() if event.unit in self._units:
                self._advance_stage(event)
            case events.TrialDone():
                self._trial, self.activity = event, "Searching"
            case events.Finished():
                self.finished, self.activity = event, event.status.capitalize()

    def _advance_stage(self, event: events.StageEvent) -> None:
        unit = self._units[event.unit]
        stage_cost = _get_stage_cost(event.stage)
        fraction, step = _measure_stage(event)
        previous_fraction = unit.stage_fractions.get((event.fold, event.stage), 0)
        unit.stage_fractions[event.fold, event.stage] = max(previous_fraction, fraction)
        added_cost = max(fraction - previous_fraction, 0) * stage_cost
        unit.completed_cost += added_cost
        self._completed_work += added_cost / unit.total_cost
        if isinstance(event, events.StageDone) and event.reused:
            self._reused_work += stage_cost / unit.total_cost
        prefix = f"{event.unit} " if len(self._expected_units) > 1 else ""
        self.activity = f"{prefix}fold {event.fold + 1}/{unit.fold_count} {event.stage} {step}".rstrip()

    def get_unit_fraction(self, unit: str) -> float:
        progress = self._units.get(unit) or self._units.get(POOL)
        return min(progress.completed_cost / progress.total_cost, 1) if progress else 0

    @property
    def _unit_count(self) -> int:
        return max(len(self._expected_units), len(self._units), 1)

    @property
    def fraction(self) -> float:
        if self.finished and self.finished.status == "done":
            return 1
        if self._download:
            return self._download.completed / self._download.total
        if self._trial:
            return self._trial.fraction
        return min(self._completed_work / self._unit_count, 1)

    @property
    def remaining_seconds(self) -> float | None:
        """The estimated time left, or None before enough work is done and after the run has finished."""
        if self._download and not self.finished:
            return self._download.seconds_left
        if self._trial and not self.finished:
            return self._trial.seconds_left
        computed_work = self._completed_work - self._reused_work
        if self.finished or self.last_event_time is None or computed_work < _MIN_WORK_FOR_ESTIMATE:
            return None
        return (
            (self.last_event_time - self._start_time)
            * max(self._unit_count - self._completed_work, 0)
            / computed_work
        )


def _get_stage_cost(stage: str) -> int:
    return _STAGE_COSTS.get(stage, 1)


def _measure_stage(event: events.StageEvent) -> tuple[float, str]:
    """Return the completed fraction of the event's stage, and a label for its current step."""
    match event:
        case events.StageDone():
            return 1, ""
        case events.EliminationRound():
            return event.round / event.rounds, f"round {event.round}/{event.rounds}"
        case events.Epoch():
            expected_epochs = event.max_epochs
            if event.validation_loss is not None:
                expected_epochs = min(max(_TYPICAL_EPOCH_COUNT, event.epoch + 2), event.max_epochs)
            return event.epoch / expected_epochs, f"epoch {event.epoch}"
        case events.CascadeLayer():
            return 0, f"layer {event.layer}"
    return 0, ""


def describe_event(event: events.Event) -> str | None:
    """Return the log line of `event`, or None if it is not logged."""
    match event:
        case events.Note() | events.TrialDone():
            return event.text
        case events.Waiting() if event.seconds_left % _WAIT_LOG_INTERVAL_SECONDS == 0:
            return f"{event.reason}: {event.seconds_left} s left"
        case events.Downloading() if event.is_logged:
            has_estimate = event.seconds_left is not None and event.completed < event.total
            return _describe_download(event) + (
                f", {format_remaining_time(event.seconds_left)}" if has_estimate else ""
            )
        case events.Loaded() if not event.in_universe:
            label = " ".join(
                filter(None, [event.symbol, event.name, "(simulated)" if event.simulated else ""])
            )
            return f"{label}: {event.rows} rows, {event.first_date} to {event.last_date}"
        case events.Planned():
            folds = format_count(len(event.fold_starts), "fold")
            return f"{event.unit}: {folds}, testing from {event.fold_starts[0]}"
        case events.StageEvent() if detail := _describe_stage(event):
            return f"{event.unit} fold {event.fold + 1} {event.stage}: {detail}"
        case events.FoldDone():
            return f"{event.unit} fold {event.fold + 1} done"
        case events.UnitFailed():
            return f"{event.unit} is excluded: {event.message}"
        case events.Finished():
            return event.message or "Done."
    return None


def _describe_download(event: events.Downloading) -> str:
    return f"{event.task}: {event.completed:,} of {event.total:,}"


def format_remaining_time(total_seconds: float | None) -> str:
    """Return a text such as "2:05 left" or "1:02:05 left", or an empty string for None."""
    if total_seconds is None:
        return ""
    minutes, seconds = divmod(int(total_seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02} left" if hours else f"{minutes}:{seconds:02} left"


def get_warning_text(event: events.Event) -> str | None:
    """Return the log line of `event` if it is a warning or a failure, else None."""
    is_warning = isinstance(event, events.UnitFailed) or (isinstance(event, events.Note) and event.warning)
    return describe_event(event) if is_warning else None


def describe_fine_tuning(event: events.FineTuned) -> str:
    start = f"pretrained on returns up to {event.cutoff}"
    if event.gain is None:
        return f"{start}, not fine-tuned"
    outcome = "kept" if event.kept else "discarded, as it shows no clear gain"
    return f"{start}; fine-tuning {outcome} (validation loss {-event.gain:+.4f})"


def _describe_stage(event: events.StageEvent) -> str | None:
    match event:
        case events.EliminationRound():
            features = format_count(len(event.importances), "feature")
            return f"round {event.round}/{event.rounds}, {features}, cross-validated R² {event.score:+.4f}"
        case events.Selected():
            names = ", ".join(event.kept[:_MAX_LOGGED_FEATURES])
            ellipsis = ", ..." if len(event.kept) > _MAX_LOGGED_FEATURES else ""
            return f"selected {len(event.kept)} of {len(event.ranking)}: {names}{ellipsis}"
        case events.Epoch():
            validation = "" if event.validation_loss is None else f", validation {event.validation_loss:.4f}"
            if event.validation_rank_ic is not None:
                validation += f", validation RankIC {event.validation_rank_ic:+.3f}"
            return f"epoch {event.epoch}, loss {event.loss:.4f}{validation}"
        case events.FineTuned():
            return describe_fine_tuning(event)
        case events.CascadeLayer():
            return f"{event.classes} classes, layer {event.layer}, {event.metric} {event.score:.4f}"
        case events.StageDone():
            return "reused" if event.reused else f"done in {event.seconds:.1f} s"
    return None
