"""A run's state, reconstructed from its journal.

The journal is the only input, so the app's own run, another process's run and a finished run
are displayed by the same code.
"""

from collections import deque
from typing import TYPE_CHECKING

from stocktui.engine import events
from stocktui.engine.core.prediction_schema import BASELINES
from stocktui.engine.reporting.progress import ProgressTracker, describe_event
from stocktui.engine.storage.run_metadata import ACTIVE_STATUSES
from stocktui.ui.state.error_text import replace_options
from stocktui.ui.state.training_history import TrainingHistory

if TYPE_CHECKING:
    from stocktui.engine.storage.run_directory import RunDirectory
    from stocktui.engine.storage.run_metadata import RunStatus
    from stocktui.ui.state.membership import MembershipHistory

# A read of this size takes a few milliseconds, so key presses are handled while a long journal loads.
MAX_BYTES_PER_READ = 100_000
# A read that returns more events than this is assumed not to have reached the end of the journal.
BACKLOG_EVENT_COUNT = 50
MAX_LOG_LINES = 2_000
MAX_CACHED_HISTORIES = 32


class LiveRun:
    """The state of the run in `run_directory`, updated by `poll_journal`. It is not thread-safe."""

    def __init__(self, run_directory: RunDirectory) -> None:
        self.run_directory = run_directory
        self.config = run_directory.config
        self.metadata = run_directory.metadata
        self.status: RunStatus = run_directory.status
        self.is_universe = self.config.pooled and not run_directory.has_legacy_pool
        self.has_backlog = False
        self.is_settled = False
        self.is_queued_elsewhere = False
        self.selected_unit = ""
        # A universe's members or the error from reading them. It is "" while they load, and None before.
        self.membership: MembershipHistory | str | None = None
        self._journal = run_directory.open_journal()
        self._reset_progress()

    def _reset_progress(self) -> None:
        self.progress = ProgressTracker()
        self.log: deque[tuple[events.Event, str]] = deque(maxlen=MAX_LOG_LINES)
        self.loaded: dict[str, events.Loaded] = {}
        self.failures: dict[str, str] = {}
        self.plans: dict[str, events.Planned] = {}
        self.training_histories: dict[str, TrainingHistory] = {}
        self.attributions: dict[str, events.Drivers] = {}
        self.folds_done: dict[str, list[int]] = {}
        self.planned_fold_count = 0
        self.phase = "data"
        self.final_message = ""

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE_STATUSES

    def get_training_history(self, symbol: str) -> TrainingHistory:
        """Return the cached history of the unit that trains `symbol`, or an empty history."""
        return self.training_histories.get(self.config.get_training_unit(symbol)) or TrainingHistory()

    def get_plan(self, symbol: str) -> events.Planned | None:
        """Return the planned folds and stages of the unit that trains `symbol`."""
        return self.plans.get(self.config.get_training_unit(symbol))

    def poll_journal(self, is_trained_here: bool) -> None:
        """Apply the next batch of journal events and refresh `status`.

        `is_trained_here` means that this app is training the run. The run then counts
        as running even if its directory still holds the status of an earlier attempt.
        """
        status = self.run_directory.status
        new_events = self._journal.read(MAX_BYTES_PER_READ)
        for event in new_events:
            self._apply_event(event)
        self.has_backlog = len(new_events) > BACKLOG_EVENT_COUNT
        if status != self.status:
            self.metadata = self.run_directory.metadata
        self.status = "running" if is_trained_here and status not in ("done", "queued") else status
        self.is_queued_elsewhere = status == "queued" and not is_trained_here
        self.is_settled = not self.is_active and not new_events

    def cache_training_history(self, training_unit: str, history: TrainingHistory) -> None:
        """Store `history`. If the cache is full, evict the oldest entry other than `selected_unit`."""
        self.training_histories[training_unit] = history
        if len(self.training_histories) > MAX_CACHED_HISTORIES:
            oldest_unit = next(unit for unit in self.training_histories if unit != self.selected_unit)
            del self.training_histories[oldest_unit]

    def _apply_event(self, event: events.Event) -> None:
        if isinstance(event, events.Started):
            self._reset_progress()
        self.progress.update(event)
        if (line := describe_event(event)) and getattr(event, "stage", None) not in BASELINES:
            self.log.append((event, replace_options(line)))
        match event:
            case events.Loaded():
                self.loaded[event.symbol] = event
            case events.UnitFailed():
                self.failures[event.unit] = replace_options(event.message)
            case events.Planned():
                self.plans[event.unit] = event
                self.planned_fold_count += len(event.fold_starts)
                # A run with explicit features has no feature elimination phase.
                if self.config.features:
                    self.phase = "training"
            case events.Drivers():
                self.attributions[event.symbol] = event
            case events.FoldDone():
                self.folds_done.setdefault(event.unit, []).append(event.fold)
            case events.Finished():
                self.final_message = replace_options(event.message)
            case events.StageEvent():
                self._apply_stage_event(event)

    def _apply_stage_event(self, event: events.StageEvent) -> None:
        history = self.training_histories.get(event.unit)
        if history is None:
            history = TrainingHistory()
            self.cache_training_history(event.unit, history)
        history.apply_event(event)
        if isinstance(event, events.Epoch | events.CascadeLayer | events.FineTuned):
            self.phase = "training"
        elif isinstance(event, events.EliminationRound) and self.phase == "data":
            self.phase = "features"


def replay_journal(run_directory: RunDirectory, training_unit: str) -> TrainingHistory:
    """Read the whole journal and return the history of `training_unit` in the run's latest attempt."""
    history = TrainingHistory()
    journal = run_directory.open_journal()
    while batch := journal.read(MAX_BYTES_PER_READ):
        for event in batch:
            if isinstance(event, events.Started):
                history = TrainingHistory()
            elif isinstance(event, events.StageEvent) and event.unit == training_unit:
                history.apply_event(event)
    return history
