"""Handlers that choose the pretrained run from which a stock's networks start, and the default one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from stocktui.engine.core.errors import InputError
from stocktui.engine.storage import pretrained
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base_run_picker import BaseRunChoice, BaseRunPicker
from stocktui.ui.handlers.tasks import launch_task
from stocktui.ui.workers.tasks import BackgroundTask

_MESSAGE_SECONDS = 8


def prompt_for_base_run(app: StockApp, on_chosen: Callable[[str | None], object]) -> None:
    """List the base runs, and pass the chosen run's id to `on_chosen`, or None for training from scratch."""

    def show_picker(base_runs: list[pretrained.BaseRunInfo]) -> None:
        has_default = pretrained.get_default_reference() is not None
        app.show_dialog(BaseRunPicker(base_runs, has_default), apply_choice)

    def apply_choice(choice: BaseRunChoice) -> None:
        if choice.is_default:
            save_default = partial(pretrained.set_default_base, choice.run_id)
            launch_task(app, BackgroundTask("Saving"), save_default, lambda _: on_chosen(choice.run_id))
        else:
            on_chosen(choice.run_id)

    launch_task(app, BackgroundTask("Listing"), pretrained.list_base_runs, show_picker)


def choose_base_run(app: StockApp) -> None:
    prompt_for_base_run(app, partial(_use_base_run, app))


def _use_base_run(app: StockApp, run_id: str | None) -> None:
    """Set `pretrained` to `run_id` for the next run, and for sources that are opened later."""
    state = app.state
    draft_config, base_config = (
        config if config.pretraining_conflicts else config.with_changes(pretrained=run_id)
        for config in (state.draft_config, state.base_config)
    )
    app.update_state(draft_config=draft_config, base_config=base_config)
    default_reference = pretrained.get_default_reference()
    if run_id is None:
        message = "The open data trains from scratch."
    elif draft_config.pretrained and draft_config.sources:
        message = f"The next run starts from run {run_id}. Press {state.get_key_label('run')} to train."
    elif base_config.pretrained or default_reference:
        message = f"Press {state.get_key_label('open')} to open a stock for the pretrained network."
    else:
        conflicts = ", ".join(draft_config.pretraining_conflicts)
        raise InputError(f"A pretrained run cannot be used with {conflicts}. Change that setting first.")
    default_name = Path(default_reference or "none").name
    app.show_message(f"{message}\nThe default base run is {default_name}.", seconds=_MESSAGE_SECONDS)
