"""The help screen and the command palette, both generated from `ACTIONS`."""

from functools import partial

from rich.console import RenderableType
from rich.text import Text

from stocktui.ui.actions import ACTIONS, PANES, Action
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import DocumentDialog
from stocktui.ui.dialogs.picker import PickerDialog, filter_rows
from stocktui.ui.panes.renderables import (
    build_definition_list,
    build_grid,
    build_heading,
    build_session_steps,
)
from stocktui.ui.widgets.document_view import Document
from stocktui.ui.widgets.table_model import Cell, Column, TableModel


def _is_available(app: StockApp, action: Action) -> bool:
    """Return whether `action` applies to the current pane and panel."""
    return action.is_enabled(app.main_screen.scopes)


def _format_scopes(action: Action) -> str:
    return ", ".join(PANES[scope].title if scope in PANES else scope for scope in action.scopes)


def show_palette(app: StockApp) -> None:
    """Show every action in a searchable list, with the available ones first."""
    action_ids = [action_id for action_id in ACTIONS if action_id != "palette"]
    action_ids.sort(key=lambda action_id: not _is_available(app, ACTIONS[action_id]))
    rows = [
        [
            Cell(ACTIONS[action_id].title, "" if _is_available(app, ACTIONS[action_id]) else "muted"),
            Cell(app.state.get_key_label(action_id), "accent"),
            Cell(_format_scopes(ACTIONS[action_id]), "muted"),
        ]
        for action_id in action_ids
    ]
    table = TableModel([Column("Action"), Column("Key"), Column("Scope")], rows, action_ids)
    app.show_dialog(PickerDialog("Commands", partial(filter_rows, table)), partial(_run_palette_action, app))


async def _run_palette_action(app: StockApp, action_id: str) -> None:
    """Run the action if it is available. Otherwise open its pane, or name the panel type that it requires."""
    action = ACTIONS[action_id]
    if _is_available(app, action):
        await app.action_do(action_id)
    elif action.scopes[0] in PANES:
        await app.action_do(f"pane_{action.scopes[0]}")
        description = action.title[0].lower() + action.title[1:]
        app.show_message(f"Press {app.state.get_key_label(action_id)} here to {description}.")
    else:
        app.show_message(
            f"That action requires a {action.scopes[0]}. "
            f"Press {app.state.get_key_label('panel')} to focus the next panel."
        )


def show_help(app: StockApp) -> None:
    """Show the descriptions of the current pane and panel, the terms in the panel, and the available keys."""
    pane, panel = app.main_screen.pane, app.main_screen.panel

    def build_key_section(title: str, is_scoped: bool) -> list[RenderableType]:
        rows = [
            (Text(app.state.get_key_label(action_id), "accent"), action.title, Text(action_id, "muted"))
            for action_id, action in ACTIONS.items()
            if _is_available(app, action) and bool(action.scopes) == is_scoped
        ]
        return ["", build_heading(title), build_grid(["Key", "Action", "Name"], rows, text_column_count=3)]

    blocks: list[RenderableType] = [pane.spec.description, "", build_heading(panel.title), panel.description]
    if definitions := panel.get_term_definitions():
        blocks += ["", build_definition_list(definitions, "primary")]
    blocks += ["", build_heading("A typical session"), build_session_steps(app.state)]
    blocks += build_key_section("Keys for this panel", is_scoped=True)
    blocks += build_key_section("Global keys", is_scoped=False)
    blocks += ["", Text("To change a key, set the action's name under [keys] in preferences.toml.", "muted")]
    app.show_dialog(DocumentDialog(f"Help: {PANES[str(pane.name)].title}", Document(blocks), {}))
