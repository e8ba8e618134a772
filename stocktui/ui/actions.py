"""The tables of panes and actions. Key bindings, the palette, the footer and help are built from them."""

from dataclasses import dataclass
from typing import NamedTuple


class PaneEntry(NamedTuple):
    """`module` in `stocktui.ui.panes` has the pane's `PANE_SPEC`, and is imported on first use.

    `hints` are the ids of the actions that the footer suggests in this pane, separated by spaces.
    """

    short_title: str
    title: str
    module: str
    hints: str

    @property
    def target(self) -> str:
        return f"stocktui.ui.panes.{self.module}:PANE_SPEC"


EXPERIMENTS_PANE = "lab"
# Pane id -> entry. The action id `pane_ID` is stored in users' key bindings, so the ids never change.
PANES = {
    "data": PaneEntry("Data", "Data", "data", "open settings factor symbol pretrained pane_history"),
    "features": PaneEntry(
        "Features", "Features", "features", "factor add_factor factor_run save_factor fold"
    ),
    "training": PaneEntry("Train", "Training", "training", "pane_scores fold model"),
    "charts": PaneEntry("Charts", "Charts", "charts", "pane_scores what_if model symbol"),
    "scores": PaneEntry("Scores", "Scores", "scores", "what_if tune pane_backtest export model"),
    "why": PaneEntry("Explain", "Explain", "explanation", "symbol fold scenario what_if"),
    "backtest": PaneEntry("Trade", "Backtest", "backtest", "orders save_orders less more export"),
    "watchlist": PaneEntry("Watch", "Watchlist", "watchlist", "pane_backtest predict export"),
    "history": PaneEntry("Runs", "History", "history", "mark compare filter name delete"),
    EXPERIMENTS_PANE: PaneEntry(
        "Experiments", "Experiments", "experiments", "what_if tune sweep pane_backtest experiments"
    ),
}
# The actions of a typical session, in order, with their labels.
SESSION_STEPS = {
    "factor": "factors",
    "run": "train",
    "what_if": "compare",
    "tune": "tune",
    "pane_backtest": "backtest",
    "orders": "orders",
}


@dataclass(frozen=True)
class Action:
    """A user command with its default `keys`, separated by commas.

    `target` is either `module:function` in `stocktui.ui.handlers`, which is called with the app and
    `arguments`, or a Textual action of the focused panel. `hint` is its label in the footer. `scopes` are
    the pane ids or panel scopes in which the action is enabled; an action without scopes is always enabled.
    If `yields_keys`, a user may bind its keys to another action: stored preferences may have done so before
    the action existed.
    """

    keys: str
    title: str
    target: str
    hint: str = ""
    scopes: tuple[str, ...] = ()
    arguments: tuple[object, ...] = ()
    yields_keys: bool = False

    @property
    def is_handler(self) -> bool:
        return ":" in self.target

    def is_enabled(self, active_scopes: tuple[str, ...]) -> bool:
        return not self.scopes or any(scope in self.scopes for scope in active_scopes)


_SCROLLABLE = ("table", "document")
_CHART = ("chart",)
_TABLE = ("table",)
_HISTORY = ("history",)
_BACKTEST = ("backtest",)
_FEATURES = ("features",)
_FOLD_PANES = ("features", "training", "why")

# Action id -> action. The ids are the keys of `[keys]` in `preferences.toml`, so they never change.
ACTIONS = {
    "run": Action("r", "Run with the current settings", "runs:start_draft_run", "run"),
    "cancel": Action("x", "Cancel the run", "runs:cancel_run", "cancel"),
    "open": Action("o", "Open a file, directory, symbol or sample", "sources:choose_source", "open"),
    "settings": Action("s", "Change settings", "runs:edit_settings", "settings"),
    "what_if": Action(
        "w", "What-if: change this run's settings and compare", "experiments:start_what_if", "what-if"
    ),
    "factor": Action(
        "i",
        "Try a factor: type an expression and see its IC",
        "factors:enter_factor",
        "factor",
        yields_keys=True,
    ),
    "pretrained": Action(
        "P",
        "Start from a pretrained universe run, or set the default",
        "pretraining:choose_base_run",
        "pretrained",
        yields_keys=True,
    ),
    "scenario": Action(
        "n", "Scenario: forecast after a hypothetical bar", "experiments:start_scenario", "scenario"
    ),
    "sweep": Action("g", "Sweep a grid of one or two settings", "experiments:start_sweep", "sweep"),
    "tune": Action(
        "G", "Tune settings on the rows before the test", "tuning:start_search", "tune", yields_keys=True
    ),
    "experiments": Action(
        "X",
        "Open a search, a sweep or a reproduction",
        "experiment_tasks:choose_experiment",
        "reopen",
        yields_keys=True,
    ),
    "audit": Action("a", "Audit these settings for look-ahead bias", "experiments:start_audit"),
    "reproduce": Action("p", "Reproduce a paper", "experiments:start_reproduction"),
    "predict": Action(
        "f", "Forecast from the latest bars, without training", "experiments:start_prediction", "forecast"
    ),
    "resume": Action("u", "Resume an unfinished run", "runs:resume_run", "resume"),
    "export": Action("e", "Export CSV, JSON and an HTML report", "export:export_results", "export"),
    "config": Action("c", "Show the config as a command line and as TOML", "export:show_config"),
    "copy": Action("y", "Copy the focused panel as text", "export:copy_panel"),
    "symbol": Action("l", "Select another symbol of the watchlist", "navigation:choose_symbol", "symbol"),
    "model": Action("m", "Select the next model", "navigation:cycle_model", "model", arguments=(1,)),
    "model_back": Action("M", "Select the previous model", "navigation:cycle_model", arguments=(-1,)),
    "fold": Action("F", "Select the next fold", "navigation:cycle_fold", "fold", _FOLD_PANES),
    "token": Action("T", "Enter a Tushare token", "tushare_token:prompt_for_token"),
    "save_watchlist": Action("W", "Save the sources as a watchlist", "sources:save_watchlist"),
    **{
        f"pane_{pane_id}": Action(
            str(number % 10),
            f"Go to {entry.title}",
            "navigation:open_pane",
            entry.title.lower(),
            arguments=(pane_id,),
        )
        for number, (pane_id, entry) in enumerate(PANES.items(), 1)
    },
    "view": Action("v", "Next view of this pane", "navigation:cycle_view", arguments=(1,)),
    "view_back": Action("V", "Previous view of this pane", "navigation:cycle_view", arguments=(-1,)),
    "panel": Action("tab", "Next panel", "navigation:cycle_panel", arguments=(1,)),
    "panel_back": Action("shift+tab", "Previous panel", "navigation:cycle_panel", arguments=(-1,)),
    "maximise": Action(
        "z", "Maximise or restore the focused panel", "navigation:toggle_maximised", "maximise"
    ),
    "theme": Action("t", "Next theme", "appearance:cycle_theme"),
    "up_colour": Action("U", "Colour of gains: red, green or by market", "appearance:cycle_up_colour"),
    "markers": Action("B", "Draw charts in braille, blocks or ASCII", "appearance:cycle_markers"),
    "palette": Action("ctrl+p,colon", "Command palette", "help:show_palette", "commands"),
    "help": Action("question_mark,f1", "Help", "help:show_help", "help"),
    "leave": Action("Q", "Quit and keep training in the background", "runs:detach_and_quit"),
    "quit": Action("q,ctrl+c,ctrl+q", "Quit", "runs:quit_app", "quit"),
    "filter": Action("slash", "Filter the runs", "history:filter_runs", "filter", _HISTORY),
    "mark": Action("space", "Mark a run to compare", "history:toggle_run_mark", "mark", _HISTORY),
    "compare": Action("C", "Compare the marked runs", "history:compare_marked_runs", "compare", _HISTORY),
    "name": Action("N", "Rename a run", "history:rename_selected_run", "rename", _HISTORY),
    "delete": Action("D,delete", "Delete a run", "history:delete_selected_run", "delete", _HISTORY),
    "add_factor": Action(
        "A",
        "Add the factor to the model and compare",
        "factors:add_factor_to_model",
        "add to model",
        _FEATURES,
        yields_keys=True,
    ),
    "save_factor": Action(
        "L", "Save the factor to a library", "factors:save_factor", "save", _FEATURES, yields_keys=True
    ),
    "factor_run": Action(
        "R",
        "Make a run of the factor, to backtest it",
        "factors:make_factor_run",
        "backtest",
        scopes=_FEATURES,
        yields_keys=True,
    ),
    "less": Action(
        "comma",
        "Decrease the selected trading setting",
        "trading:step_trading_setting",
        "adjust",
        _BACKTEST,
        arguments=(-1,),
    ),
    "more": Action(
        "full_stop",
        "Increase the selected trading setting",
        "trading:step_trading_setting",
        "adjust",
        _BACKTEST,
        arguments=(1,),
    ),
    "orders": Action(
        "O",
        "Plan orders for your holdings and cash",
        "orders:enter_account",
        "orders",
        yields_keys=True,
    ),
    "save_orders": Action(
        "E",
        "Save the planned orders to a file",
        "orders:save_orders",
        "save",
        scopes=_BACKTEST,
        yields_keys=True,
    ),
    "crosshair_left": Action("left", "Move the crosshair left", "move_crosshair(-1)", "values", _CHART),
    "crosshair_right": Action("right", "Move the crosshair right", "move_crosshair(1)", "values", _CHART),
    "zoom_in": Action("plus,equals_sign,up", "Zoom in", "zoom(0.5)", "zoom", _CHART),
    "zoom_out": Action("minus,down", "Zoom out", "zoom(2)", "zoom", _CHART),
    "pan_left": Action("left_square_bracket,shift+left", "Pan left", "pan(-0.4)", "pan", _CHART),
    "pan_right": Action("right_square_bracket,shift+right", "Pan right", "pan(0.4)", "pan", _CHART),
    "chart_start": Action("home", "Pan to the start", "pan(-1e9)", scopes=_CHART),
    "chart_end": Action("end", "Pan to the end", "pan(1e9)", scopes=_CHART),
    "stretch": Action("d", "Zoom to a date range", "navigation:choose_date_range", "dates", _CHART),
    "reset": Action("escape", "Reset the zoom and the crosshair", "reset_view", scopes=_CHART),
    "choose": Action("enter", "Open the selected row", "select_row", scopes=_TABLE),
    "sort": Action("S", "Sort by the column, or reverse the order", "sort_rows", "sort", _TABLE),
    "column_left": Action(
        "left", "Previous column, with its definition", "move_column(-1)", "column", _TABLE
    ),
    "column_right": Action("right", "Next column, with its definition", "move_column(1)", "column", _TABLE),
    "up": Action("up,k", "Move up", "move_rows(-1)", scopes=_SCROLLABLE),
    "down": Action("down,j", "Move down", "move_rows(1)", scopes=_SCROLLABLE),
    "page_up": Action("pageup", "Move up one page", "move_pages(-1)", scopes=_SCROLLABLE),
    "page_down": Action("pagedown", "Move down one page", "move_pages(1)", scopes=_SCROLLABLE),
    "top": Action("home", "Move to the top", "move_rows(-9999999)", scopes=_SCROLLABLE),
    "bottom": Action("end", "Move to the bottom", "move_rows(9999999)", scopes=_SCROLLABLE),
}
