"""The Textual app. It owns the application state and the workers, and dispatches actions to handlers."""

import asyncio
import inspect
import os
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Unpack, cast

from textual.screen import Screen
from textual.widget import AwaitMount

from stocktui.engine.core.errors import InputError, StocktuiError
from stocktui.ui.actions import ACTIONS, PANES
from stocktui.ui.key_bindings import has_yielded_key
from stocktui.ui.main_screen import MainScreen
from stocktui.ui.state.app_state import AppState, AppStateChanges, NoContentError, StartupConfig
from stocktui.ui.state.error_text import format_app_error
from stocktui.ui.state.preferences import Preferences
from stocktui.ui.styles import Styles, to_single_line
from stocktui.ui.textual_internals import CrashLoggingApp
from stocktui.ui.themes import DEFAULT_THEME, load_themes
from stocktui.ui.widgets.base import LineWidget
from stocktui.ui.workers.journal_poller import JournalPoller
from stocktui.ui.workers.manager import WorkerManager

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.storage.run_directory import RunDirectory

MESSAGE_SECONDS = 3
ERROR_MESSAGE_SECONDS = 8
_STARTUP_HANDLER = "runs:handle_startup"
# The handlers of this module do not read the config unless a run is open.
_NAVIGATION_PREFIX = "navigation:"


def resolve_handler(target: str) -> Callable[..., object]:
    """Import and return the function that `target` names as `module:function` in `stocktui.ui.handlers`."""
    return pkgutil.resolve_name(f"stocktui.ui.handlers.{target}")


class StockApp(CrashLoggingApp[str], inherit_bindings=False):
    """The app. Its return value is a message to print after the terminal has been restored.

    `config` is the initial config, and `attached_run` is a run to display at start-up.
    `after_first_frame` is called once, for initialisation that must not delay the first frame.
    """

    TITLE = "stocktui"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self,
        config: RunConfig | StartupConfig,
        attached_run: RunDirectory | None = None,
        after_first_frame: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(ansi_color="NO_COLOR" in os.environ)
        self.animation_level = "none"
        self.themes, self.startup_errors = load_themes()
        self.preferences = self._load_preferences()
        # The start-up handler replaces a `StartupConfig` with a `RunConfig` before any other reads it.
        initial_config = cast("RunConfig", config)
        self.state = AppState(initial_config, initial_config, self.preferences.keys)
        self.worker_manager = WorkerManager(partial(self.call_later, self.call_with_error_handling))
        self.journal_poller = JournalPoller(self)
        self.main_screen = MainScreen()
        self.role_styles = self._build_role_styles()
        self._attached_run = attached_run
        self._after_first_frame = after_first_frame
        self._pending_dialog_mount: AwaitMount | None = None
        self._event_loop: asyncio.AbstractEventLoop | None = None
        self._is_exit_requested = False
        self._has_run_startup = False
        self._apply_theme()

    def _load_preferences(self) -> Preferences:
        """Return the stored preferences, or the defaults if invalid. Errors go to `startup_errors`."""
        try:
            preferences = Preferences.load()
        except InputError as error:
            self.startup_errors.append(str(error))
            return Preferences()
        if preferences.theme not in self.themes:
            self.startup_errors.append(
                f"Unknown theme {preferences.theme!r} in preferences.toml; using {DEFAULT_THEME!r}. "
                f"Choose from {', '.join(self.themes)}."
            )
        return preferences

    def get_default_screen(self) -> Screen[None]:
        return self.main_screen

    def on_load(self) -> None:
        self._event_loop = asyncio.get_running_loop()

    def on_mount(self) -> None:
        self.set_keymap(self.preferences.keys)

    def on_ready(self) -> None:
        # Panels paint only when they know their size, which is one refresh later.
        self.call_after_refresh(self._finish_startup)

    async def _finish_startup(self) -> None:
        self._after_first_frame()
        if self._is_exit_requested:
            # A signal arrived before the event loop existed.
            self.request_exit()
        for message in self.startup_errors:
            self.show_message(message, error=True)
        # The config and the handler take 0.15 s to import. Keys that select a view work in the meantime.
        self.worker_manager.journal_worker.submit_request(
            "startup", self._import_startup_modules, self._run_startup, self._run_startup
        )

    def _import_startup_modules(self) -> None:
        resolve_handler(_STARTUP_HANDLER)
        if self._attached_run:
            # Its pane opens at once, and an import in the UI thread is slow beside the import of pandas.
            for entry in PANES.values():
                pkgutil.resolve_name(entry.target)

    async def _run_startup(self, *_: object) -> None:
        """Call the start-up handler, unless it has been called."""
        if not self._has_run_startup:
            self._has_run_startup = True
            await self.call_with_error_handling(resolve_handler(_STARTUP_HANDLER), self, self._attached_run)

    @property
    def is_busy(self) -> bool:
        """Whether a background task or the displayed run is active."""
        return bool(self.worker_manager.tasks) or bool(self.state.run and self.state.run.is_active)

    def update_state(self, **changes: Unpack[AppStateChanges]) -> None:
        """Replace the `AppState` fields given in `changes` and redraw."""
        session = self.state.factor_session
        if session and "draft_config" in changes and not session.applies_to(changes["draft_config"]):
            changes["factor_session"] = None
        self.state = replace(self.state, **changes)
        self.refresh_styles()
        self.main_screen.redraw()

    def _build_role_styles(self) -> Styles:
        preferences, state = self.preferences, self.state
        up_colour = preferences.up_colour
        if up_colour == "market":
            symbol_data = (state.run.loaded if state.run else state.preview).get(state.symbol)
            up_colour = "red" if symbol_data and symbol_data.market == "cn" else "green"
        return Styles(
            theme=self.themes.get(preferences.theme, self.themes[DEFAULT_THEME]),
            is_gain_red=up_colour == "red",
            markers=preferences.markers,
            use_colour=not self.no_color,
        )

    def _apply_theme(self) -> None:
        self.register_theme(self.role_styles.theme.to_textual_theme())
        # Textual emits no colour codes only with an ANSI theme, which uses the terminal's default colours.
        self.theme = "ansi-dark" if self.no_color else self.role_styles.theme.name

    def refresh_styles(self) -> None:
        """Rebuild the styles from the preferences and the symbol's market, and repaint if they changed."""
        role_styles = self._build_role_styles()
        if role_styles != self.role_styles:
            self.role_styles = role_styles
            self._apply_theme()
            for widget in self.main_screen.query(LineWidget):
                widget.repaint()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action != "do":
            return True
        action_id = str(parameters[0])
        is_enabled = ACTIONS[action_id].is_enabled(self.main_screen.scopes)
        return is_enabled and not has_yielded_key(action_id, self.preferences.keys)

    async def action_do(self, action_id: str) -> None:
        """Run the entry `action_id` of `ACTIONS`."""
        action = ACTIONS[action_id]
        if action.is_handler:
            await self.run_handler(action.target, *action.arguments)
        else:
            await self.run_action(action.target, self.main_screen.panel)

    async def run_handler(self, target: str, *arguments: object) -> None:
        """Call the handler that `target` names as `module:function` with the app and `arguments`."""
        if not target.startswith(_NAVIGATION_PREFIX):
            await self._run_startup()
        await self.call_with_error_handling(resolve_handler(target), self, *arguments)

    async def call_with_error_handling(self, callback: Callable[..., object], *arguments: object) -> None:
        """Call or await `callback` with `arguments`, and show an expected error as a notification.

        If `callback` opens a dialog, wait until it is mounted, so that it receives the next key.
        """
        if not (self.is_running and self.main_screen.is_attached):
            return
        try:
            if inspect.iscoroutine(result := callback(*arguments)):
                await result
        except NoContentError as error:
            self.show_message(str(error), error=True)
        except (StocktuiError, OSError) as error:
            self.show_message(format_app_error(error), error=True)
        dialog_mount, self._pending_dialog_mount = self._pending_dialog_mount, None
        if dialog_mount is not None:
            await dialog_mount

    def schedule_call(self, delay_seconds: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
        # Textual's `set_timer` never fires if the thread is preempted for `delay_seconds` while it starts.
        loop = asyncio.get_running_loop()
        return loop.call_later(delay_seconds, self.call_next, self.call_with_error_handling, callback)

    def show_dialog[T](
        self, dialog: Screen[T | None], on_result: Callable[[T], object] = lambda result: None
    ) -> None:
        """Open `dialog`, and call `on_result` with its result unless the user cancels."""

        async def handle_dismissal(result: T | None) -> None:
            if result is not None:
                await self.call_with_error_handling(on_result, result)

        self._pending_dialog_mount = self.push_screen(dialog, handle_dismissal)

    def show_message(self, message: str, error: bool = False, seconds: float = MESSAGE_SECONDS) -> None:
        """Show `message` as a plain-text notification. Unless it is an `error`, it replaces earlier ones."""
        text = "\n".join(map(to_single_line, message.splitlines()))
        if error:
            self.notify(text, severity="error", timeout=ERROR_MESSAGE_SECONDS, markup=False)
        else:
            self.clear_notifications()
            self.notify(text, severity="information", timeout=seconds, markup=False)

    def request_exit(self, *_: object) -> None:
        """Ask the app to exit. This is safe to call from any thread and as a signal handler."""
        self._is_exit_requested = True
        if self._event_loop is not None and not self._event_loop.is_closed():
            self._event_loop.call_soon_threadsafe(self.call_later, self.exit)
