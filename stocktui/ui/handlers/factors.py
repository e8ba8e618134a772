"""Handlers that analyse a typed factor, and that add it to the model, to a library or to a run of its own."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from stocktui.engine.config.factor_libraries import list_libraries
from stocktui.engine.config.factors import split_expressions
from stocktui.engine.config.imported_scores import ImportedScoreSettings
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.text import format_count
from stocktui.ui.app import StockApp
from stocktui.ui.dialogs.base import InputDialog
from stocktui.ui.handlers.runs import start_run
from stocktui.ui.handlers.sources import require_sources
from stocktui.ui.handlers.tasks import launch_task, require_idle
from stocktui.ui.state.factor_history import add_to_factor_history, read_factor_history
from stocktui.ui.state.factor_session import FactorDataLoader, FactorSession, has_same_data
from stocktui.ui.state.run_results import RunResults, StoredRun
from stocktui.ui.worker_process.messages import WorkerCall
from stocktui.ui.workers.tasks import BackgroundTask

if TYPE_CHECKING:
    from stocktui.engine.expressions.syntax import Factor
    from stocktui.engine.reporting.factor_result import FactorResult
    from stocktui.engine.reporting.factor_sample import EvaluatedFactor
    from stocktui.engine.storage.run_directory import RunDirectory
    from stocktui.ui.dialogs.factor_completion import Completion
    from stocktui.ui.worker_process.factor_source import FactorDataSummary

_DEFAULT_LIBRARY_NAME = "mine"


class _Request(NamedTuple):
    text: str
    factors: list[Factor]


def _open_session(app: StockApp) -> FactorSession:
    """Return the session of the open data. The app discards it when that data changes."""
    state = app.state
    config, run = state.draft_config, state.run
    if state.factor_session:
        return state.factor_session
    has_snapshot = run is not None and run.status == "done" and has_same_data(run.config, config)
    if not has_snapshot:
        require_sources(app)
    session = FactorSession(FactorDataLoader(config, run.run_directory if run and has_snapshot else None))
    app.update_state(factor_session=session)
    return session


def enter_factor(app: StockApp, text: str = "", error: InputError | None = None) -> None:
    """Prompt for a factor, and read the data while it is typed. `error` concerns the initial `text`."""
    from stocktui.ui.dialogs.factor_input import FactorDialog

    session = _open_session(app)
    if session.loader.data is None and not session.loader.is_loading:
        task = BackgroundTask("Reading")
        launch_task(app, task, partial(session.loader.load_data, task), lambda data: app.update_state())
    libraries = list_libraries()
    dialog = FactorDialog(
        partial(_parse_request, session, libraries),
        partial(_list_completions, session, libraries),
        read_factor_history(),
        text,
        error,
    )
    app.show_dialog(dialog, partial(_start_analysis, app, session.loader))


def _list_completions(session: FactorSession, libraries: list[str]) -> list[Completion]:
    from stocktui.engine.expressions.fields import FIELDS
    from stocktui.ui.dialogs.factor_completion import list_completions

    data = session.loader.data
    names = {factor.name: factor.expression for factor in session.factors if factor.name.isidentifier()}
    names |= dict.fromkeys(libraries, "A library. On its own, it analyses all its factors")
    return list_completions(data.fields if data else FIELDS, names)


def _parse_request(session: FactorSession, libraries: list[str], text: str) -> _Request:
    """Parse a library's name, or expressions that may name the factors of `session`."""
    from stocktui.engine.expressions.parser import load_factors, parse_factor
    from stocktui.engine.expressions.syntax import require_fields

    if text in libraries:
        factors = load_factors(libraries=[text])
    else:
        known_factors = {
            factor.name: parse_factor(factor.expression)
            for factor in session.factors
            if factor.name != factor.expression and factor.name in text
        }
        new_factors = {}
        for definition in split_expressions(text) or [text]:
            factor = parse_factor(definition, known_factors)
            known_factors[factor.name] = new_factors[factor.name] = factor
        factors = list(new_factors.values())
    if data := session.loader.data:
        require_fields(factors, data.fields)
    return _Request(text, factors)


async def _start_analysis(app: StockApp, loader: FactorDataLoader, request: _Request) -> None:
    from stocktui.engine.expressions.syntax import ExpressionError

    task = BackgroundTask(f"Analysing {format_count(len(request.factors), 'factor')}")

    def compute_analysis() -> tuple[list[EvaluatedFactor], int] | ExpressionError:
        add_to_factor_history(request.text)
        return loader.analyse_factors(task, request.factors)

    async def show_analysis(outcome: tuple[list[EvaluatedFactor], int] | ExpressionError) -> None:
        session = app.state.factor_session
        if session is None or session.loader is not loader or loader.data is None:
            app.update_state()
        elif isinstance(outcome, ExpressionError):
            # The columns were not known yet when the text was parsed.
            app.update_state()
            enter_factor(app, request.text, outcome)
        else:
            factors, trial_count = outcome
            app.update_state(factor_session=session.add_factors(factors, loader.data, trial_count))

    app.journal_poller.is_following = False
    launch_task(app, task, compute_analysis, show_analysis)
    await _open_factor_view(app, "factors" if len(request.factors) > 1 else "")


async def _open_factor_view(app: StockApp, panel_name: str = "") -> None:
    """Open `panel_name`. By default, stay on a chart of the factor, and otherwise open its summary."""
    pane = app.main_screen.pane
    if not panel_name and not (pane.name == "features" and pane.current_panel.startswith("factor_")):
        panel_name = "factor"
    await app.main_screen.open_pane("features", panel_name)


async def select_factor(app: StockApp, name: str) -> None:
    """Select the factor `name`, and open its summary unless that is displayed beside the table."""
    if session := app.state.factor_session:
        app.update_state(factor_session=replace(session, selected_name=name))
    if not app.main_screen.pane.panels["factor"].display:
        await _open_factor_view(app)


def _require_selection(app: StockApp) -> tuple[Factor, FactorResult, FactorDataSummary]:
    """Return the factor under the table's cursor, or else the selected one, with its result and its data."""
    from stocktui.engine.expressions.parser import parse_factor

    result, session, pane = app.state.require_factor(), app.state.factor_session, app.main_screen.pane
    assert session and session.analysis and session.loader.data
    if pane.current_panel == "factors" and (name := getattr(app.main_screen.panel, "selected_key", None)):
        result = session.analysis[name]
    return replace(parse_factor(result.expression), name=result.name), result, session.loader.data


def add_factor_to_model(app: StockApp) -> None:
    """Train with the factor as a further feature, and compare with the run without it.

    That run is the displayed one if it was trained on the same data. Otherwise it is trained first.
    """
    from stocktui.engine.expressions.parser import load_factors

    require_idle(app)
    factor, result, data = _require_selection(app)
    if result.result == "suspected_leakage":
        raise InputError(f"{factor.name} is not added, because leakage is suspected.")
    reference = app.state.results
    if reference and (
        reference.config.has_imported_scores or not has_same_data(reference.config, data.config)
    ):
        reference = None
    config = reference.config if reference else _get_trainable_config(app)
    if factor.is_cross_sectional and not config.pooled:
        config, reference = config.with_changes(pooled=True, pretrained=None), None
    if any(other.root == factor.root for other in load_factors(config.expressions, config.libraries)):
        raise InputError(f"The model already has the factor {factor.name}.")
    candidate = config.with_changes(
        expressions=(*config.expressions, factor.definition),
        features=(*config.features, factor.name) if config.features else (),
    )
    # Raises now if the name is taken, and not after the first run.
    load_factors(candidate.expressions, candidate.libraries)

    def start_candidate(baseline_run: RunDirectory) -> None:
        start_run(app, candidate, RunResults(StoredRun(baseline_run)))

    if reference:
        start_run(app, candidate, reference)
    else:
        start_run(app, config, on_done=start_candidate)
        app.show_message(f"Training first without {factor.name}, and then with it.")


def _get_trainable_config(app: StockApp) -> RunConfig:
    """Return the next run's settings, with the user's models in place of any imported scores."""
    config, base = app.state.draft_config, app.state.base_config
    if not config.has_imported_scores:
        return config
    models = None if base.has_imported_scores else base.get_overrides().get("models")
    return config.with_changes(models=models, **dict.fromkeys(ImportedScoreSettings.model_fields))


def make_factor_run(app: StockApp) -> None:
    """Make a run whose scores are the factor's values, and display it."""
    factor, _, _ = _require_selection(app)
    source = _open_session(app).loader.source
    call = WorkerCall("ui.worker_process.factors:make_factor_run", source, factor.definition)
    launch_task(app, BackgroundTask("Making a run"), call, app.journal_poller.show_run)


def save_factor(app: StockApp) -> None:
    from stocktui.engine.workflows.factor_library import add_to_library

    factor, _, _ = _require_selection(app)

    def submit_name(name: str) -> str:
        add_to_library(name, [factor])
        return name

    app.show_dialog(
        InputDialog(
            "Save the factor", f"The library to add {factor.name} to", submit_name, _DEFAULT_LIBRARY_NAME
        ),
        lambda name: app.show_message(f"Saved. Train with it by setting libraries={name}."),
    )
