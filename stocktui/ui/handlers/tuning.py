"""Handlers that start a search and open its trials."""

from functools import partial

from stocktui.engine.storage.search_log import find_best_trial, read_search_log
from stocktui.ui.app import StockApp
from stocktui.ui.handlers.experiment_tasks import prompt_for_experiment
from stocktui.ui.handlers.sources import require_sources
from stocktui.ui.handlers.tasks import require_idle
from stocktui.ui.worker_process.messages import WorkerCall

_PROMPT = """Trials are scored on the rows before the test. Only the best trial and the defaults are tested. \
Give a budget, and optionally what to search:

trials=20                 the default ranges of this run's models
minutes=5 strategy        the trading strategy, for five minutes
trials=30 linear          the settings of one of those models
window=5..30 keep=5,10    your own ranges and choices
objective=volatility      another score to improve"""


def start_search(app: StockApp) -> None:
    """Prompt for a budget and ranges, and search from the draft config."""
    require_idle(app)
    require_sources(app)
    build_call = partial(
        WorkerCall, "ui.worker_process.experiments:create_typed_search", app.state.draft_config
    )
    prompt_for_experiment(app, "Tune", _PROMPT, build_call, "trials=20")


async def open_trial(app: StockApp, key: str) -> None:
    """Open the test run of the trial numbered `key`. Without one, its settings become the next run's."""
    experiment = app.state.experiments["tune"]
    if (log := read_search_log(experiment)) is None:
        return
    trial = log["trials"][int(key)]
    role = "best" if trial is find_best_trial(log["trials"]) else "" if trial["number"] else "default"
    if run := experiment.list_member_runs().get(role):
        app.journal_poller.show_run(run, follow=False)
        await app.main_screen.open_pane("scores")
        return
    app.update_state(draft_config=experiment.config.with_changes(**trial["settings"]))
    app.show_message(
        f"The next run has the settings of trial {key}. Press {app.state.get_key_label('run')} to test "
        "them, which counts as a trial."
    )
