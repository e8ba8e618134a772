"""The items of the status bar, the tab bar and the footer."""

import time
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

from stocktui.ui.actions import ACTIONS, PANES
from stocktui.ui.charts.bar_chart import format_progress_bar
from stocktui.ui.key_bindings import has_yielded_key
from stocktui.ui.roles import STATUS_ROLES, format_duration
from stocktui.ui.state.app_state import AppState
from stocktui.ui.widgets.item_bar import BarItem

if TYPE_CHECKING:
    from stocktui.engine.reporting.progress import ProgressTracker
    from stocktui.ui.workers.tasks import BackgroundTask

# After this long without an event, the status bar shows the age of the last event.
EVENT_AGE_WARNING_SECONDS = 15
_PROGRESS_BAR_WIDTH = 12

# Action ids, separated by spaces -> the condition under which the footer suggests them.
_HINT_CONDITIONS: dict[str, Callable[[AppState], object]] = {
    "what_if scenario predict export orders less more pane_scores pane_backtest": lambda state: state.results,
    "factor tune sweep": lambda state: state.config.sources,
    "add_factor factor_run save_factor": lambda state: state.factor_session and state.factor_session.factors,
    "resume": lambda state: state.run and not state.run.is_active and state.run.status != "done",
    "fold model": lambda state: state.run,
    "symbol": lambda state: len(state.symbols) > 1,
    "pretrained": lambda state: state.symbols and not state.config.pooled,
    "save_orders": lambda state: state.account and state.results,
}

# The left-aligned and the right-aligned items of a bar.
type BarItems = tuple[list[BarItem], list[BarItem]]


class _TabFormat(NamedTuple):
    use_short_titles: bool
    padding: str
    key_separator: str


# From widest to narrowest. With the default keys, the last one takes 80 columns.
_TAB_FORMATS = (
    _TabFormat(use_short_titles=False, padding=" ", key_separator=" "),
    _TabFormat(use_short_titles=False, padding="", key_separator=" "),
    _TabFormat(use_short_titles=True, padding="", key_separator=" "),
    _TabFormat(use_short_titles=True, padding="", key_separator=""),
)


def build_status_items(state: AppState, tasks: Sequence[BackgroundTask]) -> BarItems:
    """Return the current selection on the left, and the status of the run or `tasks` on the right."""
    return _build_selection_items(state), _build_activity_items(state, tasks)


def _build_item(text: str, role: str = "", optional: bool = False) -> BarItem:
    return BarItem(Text.assemble((text, role), " "), optional=optional)


def _build_selection_items(state: AppState) -> list[BarItem]:
    run = state.run
    symbol_data = (run.loaded if run else state.preview).get(state.symbol)
    sources = ", ".join(Path(source).name for source in state.config.sources)
    # Without symbols, the config may be a `StartupConfig`.
    universe = Path(state.config.universe or "").name if state.symbols else ""
    items = [
        _build_item(" stocktui ", "primary"),
        _build_item(universe or state.symbol or sources or "no data", "strong"),
    ]
    if symbol_data and symbol_data.simulated:
        items.append(_build_item(" SIMULATED ", "badge"))
    elif symbol_data and symbol_data.name and not universe:
        items.append(_build_item(symbol_data.name, optional=True))
    if state.config.leakage_options:
        items.append(_build_item(" LEAKAGE ", "alarm"))
    if len(state.symbols) > 1:
        items.append(_build_item(f"· {len(state.symbols):,} symbols", "muted", optional=True))
    if state.symbols and state.config.pretrained:
        items.append(_build_item("· pretrained", "accent"))
    if run and run.metadata["name"]:
        items.append(_build_item(f"· {run.metadata['name']}", optional=True))
    if run:
        model_role = "accent" if state.model else "muted"
        items.append(_build_item(f"· {state.displayed_model}", model_role, optional=not state.model))
    if run and state.config.horizon > 1:
        items.append(_build_item(f"· {state.config.horizon} days ahead", "accent"))
    if state.fold is not None:
        items.append(_build_item(f"· fold {state.fold + 1}", "accent"))
    items.append(_build_item(f"· {state.config.preset}", "muted", optional=True))
    return items


def _build_activity_items(state: AppState, tasks: Sequence[BackgroundTask]) -> list[BarItem]:
    run = state.run
    if any(task.cancel_event.is_set() for task in tasks):
        return [_build_item("cancelling…", "warning")]
    if run and run.is_active:
        return _build_progress_items(run.progress)
    if tasks:
        task = tasks[-1]
        progress_items = _build_progress_items(task.progress) if task.progress.last_event_time else []
        return [_build_item(f"{task.title}…", "accent"), *progress_items]
    return [_build_item(run.status, STATUS_ROLES[run.status])] if run else []


def _build_progress_items(progress: ProgressTracker) -> list[BarItem]:
    if progress.seconds_to_wait:
        return [_build_item(f"rate limit: resuming in {progress.seconds_to_wait} s", "warning")]
    items = [
        _build_item(format_progress_bar(progress.fraction, _PROGRESS_BAR_WIDTH), "primary"),
        _build_item(f"{progress.fraction:.0%}"),
    ]
    seconds_since_event = time.time() - progress.last_event_time if progress.last_event_time else 0
    if seconds_since_event > EVENT_AGE_WARNING_SECONDS:
        items.append(_build_item(f"· last event {format_duration(seconds_since_event)} ago", "warning"))
    elif progress.remaining_seconds is not None:
        items.append(_build_item(f"· {format_duration(progress.remaining_seconds)} left", "muted"))
    return items


def build_tab_items(state: AppState, current_pane_id: str, available_width: int) -> list[BarItem]:
    """Return one tab per pane, in the widest format that fits `available_width` columns."""
    key_labels = {pane_id: state.get_key_label(f"pane_{pane_id}") for pane_id in PANES}
    for tab_format in _TAB_FORMATS:
        items = _format_tabs(key_labels, current_pane_id, tab_format)
        if sum(item.text.cell_len for item in items) <= available_width:
            break
    return items


def _format_tabs(key_labels: dict[str, str], current_pane_id: str, tab_format: _TabFormat) -> list[BarItem]:
    items: list[BarItem] = []
    for pane_id, entry in PANES.items():
        prefix = tab_format.padding + key_labels[pane_id] + tab_format.key_separator
        title = (entry.short_title if tab_format.use_short_titles else entry.title) + tab_format.padding
        gap = " " if items else ""
        if pane_id == current_pane_id:
            text = Text.assemble(gap, (prefix + title, "tab"))
        else:
            text = Text.assemble(gap, (prefix, "muted"), title)
        items.append(BarItem(text, f"app.do('pane_{pane_id}')"))
    return items


def build_footer_items(state: AppState, scopes: tuple[str, str], is_busy: bool) -> BarItems:
    """Return the key hints for `scopes`, the pane id and the panel's scope, in order of importance.

    The hints for run or cancel, the palette, help and quit are never dropped.
    """
    pane_id, panel_scope = scopes
    panel_ids = [name for name, action in ACTIONS.items() if action.hint and panel_scope in action.scopes]
    hidden_ids = " ".join(ids for ids, condition in _HINT_CONDITIONS.items() if not condition(state)).split()
    optional_ids = [
        action_id
        for action_id in dict.fromkeys(
            ["resume", *PANES[pane_id].hints.split(), *panel_ids, "open", "settings", "maximise"]
        )
        if action_id not in hidden_ids and not has_yielded_key(action_id, state.keys)
    ]
    left = _build_hint_items(state, ["cancel" if is_busy else "run"])
    left += _build_hint_items(state, optional_ids, optional=True)
    return left, _build_hint_items(state, ["palette", "help", "quit"])


def _build_hint_items(state: AppState, action_ids: list[str], optional: bool = False) -> list[BarItem]:
    """Return the footer items of `action_ids`. Consecutive actions with the same hint share one item."""
    items = []
    for hint, group in groupby(action_ids, lambda action_id: ACTIONS[action_id].hint):
        group_ids = list(group)
        keys = "".join(map(state.get_key_label, group_ids))
        text = Text.assemble((f" {keys} ", "accent"), f"{hint} ")
        items.append(BarItem(text, f"app.do({group_ids[0]!r})", optional))
    return items
