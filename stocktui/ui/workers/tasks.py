"""The handle of a long-running, cancellable operation."""

import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stocktui.engine.events import Event
from stocktui.engine.reporting.progress import ProgressTracker, get_warning_text
from stocktui.engine.storage.run_metadata import ACTIVE_STATUSES
from stocktui.ui.state.error_text import replace_options

if TYPE_CHECKING:
    from stocktui.engine.storage.experiment_directory import ExperimentDirectory
    from stocktui.engine.storage.run_directory import RunDirectory


@dataclass(eq=False)
class BackgroundTask:
    """An operation that runs in the worker process or in a thread.

    `run_directories` are the runs that it trains, and start with its `experiment` if it has one. The UI sets
    `cancel_event`, and the manager sets `finished_event` at the end.
    """

    title: str
    run_directories: list[RunDirectory] = field(default_factory=list)
    experiment: ExperimentDirectory | None = None
    cancel_event: threading.Event = field(default_factory=threading.Event)
    finished_event: threading.Event = field(default_factory=threading.Event)
    warnings: list[str] = field(default_factory=list)
    progress: ProgressTracker = field(default_factory=ProgressTracker)

    @property
    def is_training(self) -> bool:
        """Whether the task trains runs. Such a task continues after the terminal hangs up."""
        return bool(self.run_directories)

    @property
    def current_run(self) -> RunDirectory | None:
        """The run that is being trained, or is next."""
        if self.experiment is None:
            return next(iter(self.run_directories), None)
        # Only a sweep's runs exist from the start.
        runs = self.run_directories[1:] or self.experiment.list_member_runs().values()
        return next((run for run in runs if run.status in ACTIVE_STATUSES), None)

    def emit(self, event: Event) -> None:
        """Record the progress and any warning in an engine `event`."""
        self.progress.update(event)
        if warning := get_warning_text(event):
            self.warnings.append(replace_options(warning))
