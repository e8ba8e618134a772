"""Polling of the displayed run's journal. The timer stops when no further events can arrive."""

import time
from asyncio import TimerHandle
from contextlib import suppress
from typing import TYPE_CHECKING

from stocktui.engine.core.errors import InputError
from stocktui.ui.actions import EXPERIMENTS_PANE
from stocktui.ui.runtime.process_tuning import import_dataframe_libraries
from stocktui.ui.state.error_text import format_app_error
from stocktui.ui.state.run_results import RunResults, StoredRun

if TYPE_CHECKING:
    from stocktui.engine.storage.run_directory import RunDirectory
    from stocktui.ui.app import StockApp
    from stocktui.ui.state.live_run import LiveRun

POLL_INTERVAL_SECONDS = 0.7
BACKLOG_POLL_INTERVAL_SECONDS = 0.005
BACKLOG_POLLS_PER_REDRAW = 20
# Without a minimum, the loss curves of a short run would disappear before the user could see them.
MIN_TRAINING_PANE_SECONDS = 1.5


class JournalPoller:
    """Reads new events of the displayed run and updates the screen.

    While `is_following` is true, the poller opens the pane of the run's current phase. Selecting a pane by
    hand clears the flag. `reference_results` is the run with which the finished run is compared.
    """

    def __init__(self, app: StockApp) -> None:
        self.is_following = False
        self.reference_results: RunResults | None = None
        self._app = app
        self._timer: TimerHandle | None = None
        self._content_key: object = None
        self._poll_count = 0
        # The monotonic time until which the Training pane stays open, or 0 if it has not been opened.
        self._training_pane_deadline = 0.0
        self._was_active_when_opened = False
        self._has_active_experiment = False

    @property
    def is_idle(self) -> bool:
        return self._timer is None

    def show_run(
        self, run_directory: RunDirectory, follow: bool = True, reference_results: RunResults | None = None
    ) -> None:
        """Display the run in `run_directory`. The other arguments set the public attributes."""
        from stocktui.ui.state.live_run import LiveRun

        run = LiveRun(run_directory)
        self.is_following = follow
        self.reference_results = reference_results
        self._training_pane_deadline = 0.0
        self._was_active_when_opened = run.is_active
        self._app.update_state(
            run=run,
            draft_config=run.config,
            results=None,
            preview={},
            symbol="",
            model="",
            fold=None,
            error="",
        )
        # No panel needs pandas while a universe is read, and the factor prompt would block to import it.
        if run.is_universe:
            self._app.worker_manager.prefetch_worker.submit_request("imports", import_dataframe_libraries)
        self.schedule_poll()

    def schedule_poll(self, delay_seconds: float = 0) -> None:
        """Poll after `delay_seconds`, replacing any scheduled poll."""
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._app.schedule_call(delay_seconds, self._poll_once)

    async def _poll_once(self) -> None:
        app, timer = self._app, self._timer
        task = app.worker_manager.training_task
        training_run = task.current_run if task else None
        if self.is_following and training_run and not self._is_displayed(training_run):
            self.show_run(training_run)
            return
        run = self._read_journal(training_run)
        self._poll_count += 1
        has_backlog = run is not None and run.has_backlog
        needs_results = run is not None and run.status == "done" and not app.state.results
        if not has_backlog or needs_results or self._poll_count % BACKLOG_POLLS_PER_REDRAW == 0:
            self._update_screen(run, training_run)
            if run and self.is_following:
                await self._follow_run(run)
            if run and run.is_universe:
                self._request_membership(run)
        # A handler may have scheduled another poll during the await.
        if self._timer is timer:
            self._timer = None
            if self._needs_another_poll(run):
                self.schedule_poll(BACKLOG_POLL_INTERVAL_SECONDS if has_backlog else POLL_INTERVAL_SECONDS)

    def _read_journal(self, training_run: RunDirectory | None) -> LiveRun | None:
        """Read new events and return the displayed run, or None if there is none or it is unreadable.

        `training_run` is the run that this app is training.
        """
        run = self._app.state.run
        if run is None:
            return None
        is_trained_here = bool(training_run and self._is_displayed(training_run))
        try:
            run.poll_journal(is_trained_here)
        except InputError, OSError:
            message = f"The directory of run {run.run_directory.id} was deleted or cannot be read."
            self._app.update_state(run=None, results=None, error=message)
            return None
        return run

    def _needs_another_poll(self, run: LiveRun | None) -> bool:
        if self._app.worker_manager.tasks or self._has_active_experiment:
            return True
        return run is not None and (not run.is_settled or (self.is_following and run.status == "done"))

    def _is_displayed(self, run_directory: RunDirectory) -> bool:
        run = self._app.state.run
        return run is not None and run.run_directory.path == run_directory.path

    def _update_screen(self, run: LiveRun | None, training_run: RunDirectory | None) -> None:
        app, state = self._app, self._app.state
        failures = run.failures if run else {}
        symbol = next((name for name in (state.symbol, *state.symbols) if name and name not in failures), "")
        # A new state makes panels read their files again, so one is created only when this key changes.
        content_key: list[object] = [symbol, training_run and training_run.id, self._poll_experiments()]
        if run is not None:
            run.selected_unit = run.config.get_training_unit(symbol)
            finished_fold_count = len(run.folds_done.get(run.selected_unit, ()))
            content_key += [run.run_directory.id, run.status, symbol in run.loaded, finished_fold_count]
        if run and run.status == "done" and state.results is None:
            results = RunResults(StoredRun(run.run_directory))
            compared = (self.reference_results, results) if self.reference_results else state.compared
            app.update_state(symbol=symbol, results=results, compared=compared)
            self._prefetch_backtest(run, results)
        elif content_key != self._content_key:
            app.update_state(symbol=symbol)
        else:
            app.main_screen.redraw()
        self._content_key = content_key

    def _prefetch_backtest(self, run: LiveRun, results: RunResults) -> None:
        """Request the backtest, which takes seconds for a universe unless it is stored, and then its risk."""
        manager = self._app.worker_manager
        is_watchlist = not run.is_universe and len(self._app.state.symbols) > 1
        if is_watchlist or (manager.training_task and manager.training_task.experiment):
            return
        manager.prefetch_worker.submit_request(
            "backtest", lambda: (results.backtest, run.is_universe and results.risk)
        )

    def _poll_experiments(self) -> list[object]:
        """Return a value that changes whenever the displayed experiments make progress."""
        versions: list[object] = []
        self._has_active_experiment = False
        for experiment in self._app.state.experiments.values():
            # Imported here to keep `json` out of the first frame.
            from stocktui.engine.storage.run_metadata import ACTIVE_STATUSES

            # Its panels report an experiment that was deleted.
            with suppress(InputError, OSError):
                versions.append(status := experiment.status)
                self._has_active_experiment |= status in ACTIVE_STATUSES
                versions.append(experiment.get_progress_version())
        return versions

    def _request_membership(self, run: LiveRun) -> None:
        """Read the universe's members once all bars are stored, and then select a current member."""
        from stocktui.ui.state.membership import MembershipHistory, load_membership_history

        if run.membership is not None or not run.plans:
            return
        run.membership = ""
        app, symbols = self._app, [symbol for symbol in run.loaded if symbol not in run.failures]

        def load_history() -> MembershipHistory:
            import_dataframe_libraries()
            return load_membership_history(run.run_directory, symbols)

        def show_history(history: MembershipHistory) -> None:
            run.membership = history
            if app.state.run is run and app.state.symbol not in history.current_members:
                app.update_state(symbol=history.current_members[0])
            app.main_screen.redraw()

        def show_error(error: Exception) -> None:
            run.membership = format_app_error(error)
            app.main_screen.redraw()

        # Queued behind the displayed panels, because a further busy thread would slow them and the screen.
        app.worker_manager.content_worker.submit_request("membership", load_history, show_history, show_error)

    async def _follow_run(self, run: LiveRun) -> None:
        """Open the pane of the run's current phase, or its results once it is done."""
        has_many_symbols = len(self._app.state.symbols) + len(run.failures) > 1
        # A short run can finish between two polls. Its loss curves are then shown before its results.
        has_unseen_epochs = (
            self._was_active_when_opened and run.phase == "training" and not self._training_pane_deadline
        )
        if run.status == "done" and (has_many_symbols or self.reference_results or not has_unseen_epochs):
            await self._open_results_pane(has_many_symbols)
        else:
            await self._open_progress_pane(
                "watchlist" if has_many_symbols and not run.config.pooled else run.phase
            )

    async def _open_results_pane(self, has_many_symbols: bool) -> None:
        task = self._app.worker_manager.training_task
        if (task and task.experiment) or time.monotonic() < self._training_pane_deadline:
            return
        self.is_following = False
        screen = self._app.main_screen
        if self.reference_results:
            await screen.open_pane(EXPERIMENTS_PANE, "table")
        elif self._app.state.is_universe_run:
            await screen.open_pane("scores", "cumulative_ic")
        elif has_many_symbols:
            await screen.open_pane("watchlist", "table")
        else:
            await screen.open_pane("charts", "forecast")

    async def _open_progress_pane(self, pane_id: str) -> None:
        screen = self._app.main_screen
        if pane_id == "training" and not self._training_pane_deadline:
            self._training_pane_deadline = time.monotonic() + MIN_TRAINING_PANE_SECONDS
        if pane_id != screen.pane.name:
            await screen.open_pane(pane_id, "importances" if pane_id == "features" else "")
        elif pane_id == "data" and screen.pane.current_panel == "sources":
            await screen.open_pane("data", "members" if self._app.state.is_universe_run else "candles")
