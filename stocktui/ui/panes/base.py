"""The pane widget, which lays out a `PaneSpec` for the terminal size and updates its panels' content."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from rich.text import Text
from textual.app import ComposeResult
from textual.widget import Widget

from stocktui.ui.runtime.process_tuning import import_dataframe_libraries
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.state.error_text import format_app_error
from stocktui.ui.widgets.base import PanelWidget
from stocktui.ui.widgets.item_bar import BarItem, ItemBar
from stocktui.ui.widgets.table import Table

if TYPE_CHECKING:
    from stocktui.ui.app import StockApp

# A grid template, as in CSS: each string is a row of panel names, and a repeated name spans those cells.
type Layout = Sequence[str]
# View name -> layout.
type Views = Mapping[str, Layout]
type ContentBuilder = Callable[[AppState], Any]

LOADING_PLACEHOLDER = "Loading…"
# The fields of `AppState` whose change makes a panel's content outdated.
_INPUT_FIELDS = ("results", "account", "compared")


@dataclass(frozen=True)
class PanelSpec:
    """The declaration of a panel.

    Attributes:
        build_content: Returns the content for a state. It runs in the content worker unless the panel
            is live.
        is_live: The content is rebuilt on the UI thread on every redraw, so `build_content` may read
            `LiveRun`, must be fast and must not import pandas.
        is_live_until_done: As `is_live`, but only until the run has results.
        on_select: The handler, as `module:function`, that receives the key of a selected table row.
        select_label: The effect of `on_select`, for the table's border.
        slow_placeholder: If given, the content is built in the slow content worker, and this text is
            displayed while it is built for other values of `_INPUT_FIELDS`.
    """

    widget_class: type[PanelWidget[Any]]
    title: str
    description: str
    build_content: ContentBuilder
    is_live: bool = False
    is_live_until_done: bool = False
    on_select: str = ""
    select_label: str = ""
    slow_placeholder: str = ""


class ViewSet(NamedTuple):
    """Views for each terminal size class. `large` defaults to `wide`."""

    narrow: Views
    wide: Views
    large: Views | None = None


@dataclass(frozen=True)
class PaneSpec:
    """The declaration of a pane: its panels by name and its views for each terminal size class.

    `large` defaults to `wide`. `universe` replaces the views while a universe run is displayed. If
    `depends_on_run` is true, opening another run clears the panels. A view whose name is in
    `view_conditions` is offered only while its condition is true. If `slow_placeholder` is given, every
    panel is built in the slow content worker, and displays that text until it has its first content.
    """

    description: str
    panels: Mapping[str, PanelSpec]
    narrow: Views
    wide: Views
    large: Views | None = None
    universe: ViewSet | None = None
    depends_on_run: bool = True
    slow_placeholder: str = ""
    view_conditions: Mapping[str, Callable[[AppState], object]] = field(default_factory=dict)


class Pane(Widget):
    """A bar of view names above a grid with the panels of the current view.

    `views` are the views that apply to the terminal size and the state.
    """

    app: StockApp

    def __init__(self, name: str, spec: PaneSpec) -> None:
        super().__init__(name=name)
        self.spec = spec
        self.panels = {
            panel_name: panel_spec.widget_class(panel_spec.title, panel_spec.description)
            for panel_name, panel_spec in spec.panels.items()
        }
        for panel_name, panel in self.panels.items():
            if isinstance(panel, Table):
                panel.select_label = spec.panels[panel_name].select_label
        self.current_panel = next(iter(spec.panels))
        self.views = spec.narrow
        self._view_set: PaneSpec | ViewSet = spec
        self._view_bar = ItemBar()
        self._grid = Widget(*self.panels.values(), classes="grid")
        self._applied_layout: Layout = ()
        self._last_state_by_panel: dict[str, AppState] = {}
        self._selected_view = ""
        # The panels whose content is for earlier results, until the worker replaces it.
        self._outdated_panels: set[str] = set()

    def compose(self) -> ComposeResult:
        yield self._view_bar
        yield self._grid

    @property
    def current_view(self) -> str:
        """The name of the selected view if it contains the current panel, else of the first that does."""
        names = [name for name, panel in self._list_view_panels() if panel == self.current_panel]
        return self._selected_view if self._selected_view in names else names[0]

    def select_view_set(self, state: AppState) -> None:
        """Select the views for the displayed run. If they change, start at the first of them."""
        view_set = (self.spec.universe if state.is_universe_run else None) or self.spec
        is_changed, self._view_set = view_set is not self._view_set, view_set
        views = getattr(view_set, self.app.main_screen.size_class) or view_set.wide
        conditions = self.spec.view_conditions
        self.views = {
            name: layout
            for name, layout in views.items()
            if name not in conditions or conditions[name](state)
        }
        if is_changed or all(panel != self.current_panel for _, panel in self._list_view_panels()):
            self._selected_view = next(iter(self.views))
            self.current_panel = self._get_first_panel(self._selected_view)

    def _get_first_panel(self, view: str) -> str:
        """Return the name of the first declared panel of `view`."""
        return next(panel for panel in self.panels if panel in list_panel_names(self.views[view]))

    def cycle_view(self, step: int) -> None:
        names = list(self.views)
        self.action_view(names[(names.index(self.current_view) + step) % len(names)])

    def action_view(self, name: str) -> None:
        self._selected_view = name
        self.focus_panel(self._get_first_panel(name))

    def cycle_panel(self, step: int) -> None:
        pairs = self._list_view_panels()
        self._selected_view, name = pairs[
            (pairs.index((self.current_view, self.current_panel)) + step) % len(pairs)
        ]
        self.focus_panel(name)

    def focus_panel(self, name: str) -> None:
        self.current_panel = name
        self.app.main_screen.redraw()

    def on_descendant_focus(self) -> None:
        focused = next((name for name, panel in self.panels.items() if panel is self.screen.focused), None)
        if focused not in (None, self.current_panel):
            self.focus_panel(focused)

    def redraw(self, state: AppState, is_maximised: bool) -> None:
        """Lay out the current view, or only the current panel if `is_maximised`, and update the content."""
        self.select_view_set(state)
        self._selected_view = self.current_view
        layout = [self.current_panel] if is_maximised else self.views[self.current_view]
        if layout != self._applied_layout:
            self._apply_layout(layout)
        self._view_bar.display = len(self.views) > 1 and not is_maximised
        self.screen.set_focus(self.panels[self.current_panel], scroll_visible=False)
        for name in list_panel_names(layout):
            self._update_panel(name, state)
        self._update_view_bar(state)

    def _list_view_panels(self) -> list[tuple[str, str]]:
        """Return each view of the current size class with each of its panels."""
        return [(view, name) for view, layout in self.views.items() for name in list_panel_names(layout)]

    def _update_view_bar(self, state: AppState) -> None:
        current_view = self.current_view
        view_items = [
            BarItem(
                Text.assemble((f" {name} ", "cursor" if name == current_view else "muted")), f"view({name!r})"
            )
            for name in self.views
        ]
        key_hint = Text.assemble((f" {state.get_key_label('view')}", "accent"), (" next ", "muted"))
        right_item = BarItem(key_hint, "app.do('view')")
        if not self._outdated_panels.isdisjoint(list_panel_names(self._applied_layout)):
            right_item = BarItem(Text(" updating… ", "warning"))
        width = self.app.size.width - right_item.text.cell_len
        self._view_bar.set_items(
            _scroll_view_items(view_items, list(self.views).index(current_view), width), [right_item]
        )

    def _apply_layout(self, layout: Layout) -> None:
        self._applied_layout = layout
        rows = [row.split() for row in layout]
        self._grid.styles.grid_size_columns = len(rows[0])
        self._grid.styles.grid_size_rows = len(rows)
        visible_names = list_panel_names(layout)
        for name, panel in self.panels.items():
            panel.display = name in visible_names
            if name in visible_names:
                panel.styles.column_span = max(row.count(name) for row in rows)
                panel.styles.row_span = sum(name in row for row in rows)
        indices: dict[Widget, int] = {self.panels[name]: index for index, name in enumerate(visible_names)}
        self._grid.sort_children(key=lambda panel: indices.get(panel, len(indices)))

    def _update_panel(self, name: str, state: AppState) -> None:
        panel_spec, panel = self.spec.panels[name], self.panels[name]
        last_state = self._last_state_by_panel.get(name)
        self._last_state_by_panel[name] = state
        if panel_spec.is_live or (panel_spec.is_live_until_done and not state.results):
            panel.set_content(build_panel_content(panel_spec.build_content, state))
        elif last_state is not state:
            slow_placeholder = panel_spec.slow_placeholder or self.spec.slow_placeholder
            if last_state is None or (last_state.run is not state.run and self.spec.depends_on_run):
                panel.set_content(slow_placeholder or LOADING_PLACEHOLDER)
            elif any(getattr(last_state, key) is not getattr(state, key) for key in _INPUT_FIELDS):
                if panel_spec.slow_placeholder:
                    panel.set_content(panel_spec.slow_placeholder)
                else:
                    self._outdated_panels.add(name)
            is_slow = bool(slow_placeholder)
            request_content(
                self.app, panel, panel_spec.build_content, partial(self._show_content, name), is_slow=is_slow
            )

    def _show_content(self, name: str, content: Any) -> None:
        self.panels[name].set_content(content)
        if name in self._outdated_panels:
            self._outdated_panels.remove(name)
            self._update_view_bar(self.app.state)


def _scroll_view_items(items: list[BarItem], current_index: int, width: int) -> list[BarItem]:
    """Return the `items` that fit `width`, including the current one and the next. Arrows mark the others."""

    def select_items(start: int, stop: int) -> list[BarItem]:
        left = [BarItem(Text("◂", "accent"), items[start - 1].action)] if start else []
        right = [BarItem(Text("▸", "accent"), items[stop].action)] if stop < len(items) else []
        return [*left, *items[start:stop], *right]

    start, stop = 0, len(items)
    while stop - start > 1 and sum(item.text.cell_len for item in select_items(start, stop)) > width:
        if stop > current_index + 2 or start == current_index:
            stop -= 1
        else:
            start += 1
    return select_items(start, stop)


def request_content(
    app: StockApp,
    key: object,
    build_content: ContentBuilder,
    show_content: Callable[[Any], None],
    *,
    is_slow: bool = False,
) -> None:
    """Run `build_content` in a content worker and pass its result or error message to `show_content`.

    A later request with the same `key` supersedes this one.
    """

    def build_in_worker(state: AppState) -> Any:
        import_dataframe_libraries()
        return build_panel_content(build_content, state)

    manager = app.worker_manager
    (manager.slow_content_worker if is_slow else manager.content_worker).submit_request(
        key,
        partial(build_in_worker, app.state),
        show_content,
        lambda error: show_content(format_app_error(error)),
    )


def build_panel_content(build_content: ContentBuilder, state: AppState) -> Any:
    """Return `build_content(state)`, or the message of the `NoContentError` that it raises."""
    try:
        return build_content(state)
    except NoContentError as error:
        return str(error)


def list_panel_names(layout: Layout) -> list[str]:
    """Return the distinct panel names of `layout` in row-major order."""
    return list(dict.fromkeys(" ".join(layout).split()))
