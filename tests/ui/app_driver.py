"""A test driver that sends keys to a headless app and reads its screen.

This is the only module that uses private Textual names to inspect the screen.
"""

import asyncio
import time
from contextlib import asynccontextmanager

from textual import events
from textual.keys import _character_to_key

from stocktui.engine.config.run_config import RunConfig
from stocktui.ui.actions import PANES
from stocktui.ui.app import StockApp

TIMEOUT_SECONDS = 90
POLL_INTERVAL_SECONDS = 0.005


class AppDriver:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def strips(self):
        """The screen's lines with their styles."""
        return self.app.screen._compositor.render_strips()

    @property
    def text(self):
        return "\n".join(strip.text for strip in self.strips)

    @property
    def normalized_text(self):
        """The screen's text without vertical borders, and with all whitespace collapsed."""
        return " ".join(self.text.replace("│", " ").split())

    @property
    def notifications(self):
        return [notification.message for notification in self.app._notifications]

    @property
    def panel(self):
        return self.app.main_screen.panel

    @property
    def location(self):
        """The id of the displayed pane and the name of its focused panel."""
        pane = self.app.main_screen.pane
        return pane.name, pane.current_panel

    async def wait_for_workers(self):
        manager = self.app.worker_manager
        # Two rounds, because new content can request a chart rendering.
        for _ in range(2):
            await self.pilot.pause(0)
            await self.wait_until(
                lambda: self.app.return_code is not None or not manager.has_pending_requests
            )

    async def wait_until(self, condition):
        """Wait until `condition()` is true. Fail on a timeout, and immediately if the app has crashed."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            assert not self.app.return_code, "The app crashed; the traceback is in the captured log."
            if condition():
                return
            assert time.monotonic() < deadline, (
                f"Timed out after {TIMEOUT_SECONDS} s. Notifications: {self.notifications}\n{self.text}"
            )
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def wait_for_text(self, text):
        await self.wait_until(lambda: text in self.normalized_text)

    async def wait_for_notification(self, text):
        await self.wait_until(lambda: any(text in message for message in self.notifications))

    async def wait_until_idle(self):
        """Wait until no task is running, polling has stopped and all panels are rendered."""
        await self.wait_until(lambda: not self.app.is_busy and self.app.journal_poller.is_idle)
        await self.wait_for_workers()

    def _post_key(self, key):
        event = events.Key(_character_to_key(key), key) if len(key) == 1 else events.Key(key, None)
        self.app.post_message(event)

    async def press(self, *keys):
        for key in keys:
            self._post_key(key)
            await self.wait_for_workers()

    async def submit_line(self, line):
        await self.send_key_burst(*line, "enter")

    async def send_key_burst(self, *keys):
        """Send `keys` without waiting between them, as a stalled connection delivers them."""
        for key in keys:
            self._post_key(key)
        await self.wait_for_workers()

    async def iterate_views(self):
        """Display every view of every pane, yielding the pane id and the view name."""
        for pane_id in PANES:
            await self.app.main_screen.open_pane(pane_id)
            for view in self.app.main_screen.pane.views:
                self.app.main_screen.pane.action_view(view)
                await self.wait_for_workers()
                yield pane_id, view


@asynccontextmanager
async def start_app(run=None, size=(80, 24), **settings):
    """Start a headless app with `settings`, attached to `run` if it is given, and yield its driver."""
    app = StockApp(RunConfig.from_settings(**settings), run)
    async with app.run_test(size=size, notifications=True) as pilot:
        driver = AppDriver(pilot)
        await driver.wait_for_workers()
        if run and run.status == "done":
            await driver.wait_until(lambda: app.state.results)
            await driver.wait_until_idle()
        try:
            yield driver
        finally:
            app.worker_manager.stop_tasks(TIMEOUT_SECONDS)
