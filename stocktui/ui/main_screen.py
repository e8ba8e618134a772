"""The main screen: status bar, tab bar, the current pane, verdict bar and footer."""

import pkgutil
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.geometry import Size
from textual.screen import Screen
from textual.widget import Widget

from stocktui.ui.actions import PANES
from stocktui.ui.key_bindings import get_handler_bindings
from stocktui.ui.panes.base import Pane, request_content
from stocktui.ui.state.app_state import AppState
from stocktui.ui.widgets import status_bar, verdict_bar
from stocktui.ui.widgets.base import PanelWidget
from stocktui.ui.widgets.item_bar import ItemBar, Notice
from stocktui.ui.widgets.table import Table

if TYPE_CHECKING:
    from stocktui.ui.app import StockApp

# Size class -> minimum terminal size, largest first. A smaller terminal is "narrow".
MIN_TERMINAL_SIZES = {"large": Size(150, 44), "wide": Size(110, 32)}


class MainScreen(Screen[None], inherit_bindings=False):
    """The app's only non-modal screen. `pane` is the displayed pane."""

    app: StockApp

    BINDINGS = get_handler_bindings()
    AUTO_FOCUS = ""

    def __init__(self) -> None:
        super().__init__()
        self.is_maximised = False
        self.status = ItemBar(classes="bar")
        self.tabs = ItemBar()
        self.verdict = Notice()
        self.footer = ItemBar(classes="bar")
        self._panes: dict[str, Pane] = {}
        # The state for which the final verdict was last requested, or None while there are no results.
        self._verdict_state: AppState | None = None
        self.pane = self._get_or_create_pane("data")
        self._pane_container = Widget(self.pane, classes="body")

    def compose(self) -> ComposeResult:
        yield from (self.status, self.tabs, self._pane_container, self.verdict, self.footer)

    @property
    def size_class(self) -> str:
        """The layout that fits the terminal: "narrow", "wide" or "large"."""
        width, height = self.app.size
        for size_class, min_size in MIN_TERMINAL_SIZES.items():
            if width >= min_size.width and height >= min_size.height:
                return size_class
        return "narrow"

    @property
    def panel(self) -> PanelWidget[Any]:
        """The focused panel."""
        return self.pane.panels[self.pane.current_panel]

    @property
    def scopes(self) -> tuple[str, str]:
        """The active action scopes: the pane id and the focused panel's scope."""
        return str(self.pane.name), self.panel.scope

    def _get_or_create_pane(self, pane_id: str) -> Pane:
        if pane_id not in self._panes:
            self._panes[pane_id] = Pane(pane_id, pkgutil.resolve_name(PANES[pane_id].target))
        return self._panes[pane_id]

    async def mount_pane(self, pane_id: str) -> Pane:
        """Return the pane, mounting it hidden on first use, so that the first frame waits for only one."""
        pane = self._get_or_create_pane(pane_id)
        # The container is detached once the app has begun to shut down.
        if pane.parent is None and self._pane_container.is_attached:
            pane.display = False
            await self._pane_container.mount(pane)
        return pane

    async def open_pane(self, pane_id: str, panel_name: str = "") -> None:
        """Display the pane and focus `panel_name`, by default the panel that last had the focus."""
        pane = await self.mount_pane(pane_id)
        if pane is not self.pane:
            self.pane.display = False
            pane.display = True
            self.pane = pane
        pane.select_view_set(self.app.state)
        pane.focus_panel(panel_name or pane.current_panel)

    def on_resize(self) -> None:
        self.redraw()

    def on_mount(self) -> None:
        self.redraw()

    async def on_table_row_selected(self, message: Table.RowSelected) -> None:
        if handler_target := self.pane.spec.panels[self.pane.current_panel].on_select:
            await self.app.run_handler(handler_target, message.key)

    def redraw(self) -> None:
        """Update the pane and all bars from the app's state."""
        app, state = self.app, self.app.state
        if not self.pane.is_attached:
            return  # The app is shutting down.
        self.pane.redraw(state, self.is_maximised)
        self.status.set_items(*status_bar.build_status_items(state, app.worker_manager.tasks))
        self.tabs.display = not self.is_maximised
        self.tabs.set_items(status_bar.build_tab_items(state, str(self.pane.name), app.size.width))
        self.footer.set_items(*status_bar.build_footer_items(state, self.scopes, is_busy=app.is_busy))
        self._update_verdict(state)

    def _update_verdict(self, state: AppState) -> None:
        if state.results is None:
            self._verdict_state = None
            self.verdict.set_paragraphs(verdict_bar.build_pending_verdict(state))
        elif state is not self._verdict_state:
            self._verdict_state = state
            request_content(self.app, self.verdict, verdict_bar.build_final_verdict, self._show_verdict)

    def _show_verdict(self, verdict: RenderableType) -> None:
        """Display the content worker's result. A plain string is an error message."""
        if self._verdict_state is not None:
            self.verdict.set_paragraphs(Text(verdict, "error") if isinstance(verdict, str) else verdict)
