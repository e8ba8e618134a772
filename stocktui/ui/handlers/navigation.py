"""Handlers that select a pane, view, panel, symbol, model, fold or date range."""

import re
from functools import partial

from stocktui.engine.core.errors import InputError
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import InputDialog
from stocktui.ui.dialogs.picker import PickerDialog, filter_rows
from stocktui.ui.state.training_history import TrainingHistory
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.table_model import Column, TableModel

# A year, optionally followed by a month and a day.
_PARTIAL_DATE_PATTERN = re.compile(r"(\d{4})(?:[-/.]?(\d\d?)(?:[-/.]?(\d\d?))?)?")


async def open_pane(app: StockApp, name: str) -> None:
    """Open the pane `name`. If the user already selected that pane, show its next view."""
    screen = app.main_screen
    is_already_selected = name == screen.pane.name and not app.journal_poller.is_following
    app.journal_poller.is_following = False
    if is_already_selected:
        screen.pane.cycle_view(1)
    await screen.open_pane(name)
    if name == "history":
        # Reload the list, because other processes may have added runs.
        app.update_state()


def cycle_view(app: StockApp, step: int) -> None:
    app.main_screen.pane.cycle_view(step)


def cycle_panel(app: StockApp, step: int) -> None:
    app.main_screen.pane.cycle_panel(step)


def toggle_maximised(app: StockApp) -> None:
    app.main_screen.is_maximised = not app.main_screen.is_maximised
    app.main_screen.redraw()


def cycle_model(app: StockApp, step: int) -> None:
    models = app.state.require_run().config.forecast_models
    select_model(app, models[(models.index(app.state.displayed_model) + step) % len(models)])


def select_model(app: StockApp, model: str) -> None:
    app.update_state(model=model)


def cycle_fold(app: StockApp) -> None:
    """Select the next fold. After the last one, return to None, which tracks the latest fold."""
    plan = app.state.require_run().get_plan(app.state.symbol)
    folds = [None, *range(len(plan.fold_starts) if plan else 0)]
    app.update_state(fold=folds[(folds.index(app.state.fold) + 1) % len(folds)])


def choose_symbol(app: StockApp) -> None:
    state = app.state
    loaded_symbols = state.run.loaded if state.run else state.preview
    if len(loaded_symbols) < 2:
        raise InputError(
            f"There is no other symbol. Press {state.get_key_label('open')} to open a directory "
            "or several symbols."
        )
    rows = [[symbol, loaded.name] for symbol, loaded in loaded_symbols.items()]
    table = TableModel([Column("Symbol"), Column("Name")], rows, list(loaded_symbols))
    app.show_dialog(PickerDialog("Symbol", partial(filter_rows, table)), partial(_select_symbol, app))


async def open_symbol(app: StockApp, symbol: str) -> None:
    """Select `symbol` and open its charts, or its training progress if the run is unfinished."""
    run = app.state.require_run()
    if symbol in run.failures:
        raise InputError(run.failures[symbol])
    _select_symbol(app, symbol)
    app.journal_poller.is_following = False
    await app.main_screen.open_pane("charts" if app.state.results else "training")


async def explain_member(app: StockApp, symbol: str) -> None:
    """Select `symbol`, and open its rank attribution unless that is displayed beside the table."""
    _select_symbol(app, symbol)
    panel = app.main_screen.pane.panels.get("score_attribution")
    if panel is None or not panel.display:
        await app.main_screen.open_pane("why", "score_attribution")


def _select_symbol(app: StockApp, symbol: str) -> None:
    """Select `symbol`, and reload its training history from the journal if it is not cached."""
    from stocktui.ui.state.live_run import replay_journal

    app.update_state(symbol=symbol, fold=None)
    run = app.state.run
    if run is None:
        return
    training_unit = run.selected_unit = run.config.get_training_unit(symbol)
    if training_unit in run.training_histories:
        return

    def show_history(history: TrainingHistory) -> None:
        run.cache_training_history(training_unit, history)
        app.main_screen.redraw()

    load_history = partial(replay_journal, run.run_directory, training_unit)
    app.worker_manager.journal_worker.submit_request(
        "training_history", load_history, show_history, lambda error: None
    )


def choose_date_range(app: StockApp) -> None:
    chart = app.main_screen.panel
    if not isinstance(chart, Chart) or chart.content is None or chart.content.x_axis_name:
        raise InputError("This panel has no date axis.")
    dates = chart.content.labels
    start_index, stop_index = chart.visible_range

    def submit_range(input_text: str) -> bool:
        chart.zoom_to_dates(*_parse_date_range(input_text))
        return True

    prompt = (
        f"A start date and an end date, or a month or year such as {dates[-1][:7]}.\n"
        f"The chart covers {dates[0]} to {dates[-1]}."
    )
    current_range = f"{dates[start_index]} {dates[stop_index - 1]}"
    app.show_dialog(InputDialog("Show a date range", prompt, submit_range, current_range))


def _parse_date_range(input_text: str) -> tuple[str, str]:
    """Return the start and end as ISO date prefixes (YYYY, YYYY-MM or YYYY-MM-DD). One value is both."""
    tokens = input_text.replace(",", " ").replace(" to ", " ").split()
    matches = [match for token in tokens if (match := _PARTIAL_DATE_PATTERN.fullmatch(token))]
    if len(tokens) not in (1, 2) or len(matches) < len(tokens):
        raise InputError(
            f"Expected two dates, or one month or year, with the year first; got {input_text!r}."
        )
    dates = ["-".join(part.zfill(2) for part in match.groups() if part) for match in matches]
    return dates[0], dates[-1]
