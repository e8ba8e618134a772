"""The Experiments pane: comparisons, searches, sweeps, scenarios, reproductions and the look-ahead audit."""

from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from stocktui.engine.reporting import summary_tables
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric
from stocktui.engine.reporting.paper_tables import build_paper_tables, format_conclusion
from stocktui.engine.reporting.validity_text import format_leakage_warning
from stocktui.ui.panes import comparison, sweep, tuning
from stocktui.ui.panes.base import PanelSpec, PaneSpec, ViewSet
from stocktui.ui.panes.renderables import (
    build_bullet_list,
    build_grid,
    build_heading,
    get_metric_terms,
    get_values,
)
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.widgets.chart import Chart
from stocktui.ui.widgets.document_view import Document, DocumentView
from stocktui.ui.widgets.table import Table

if TYPE_CHECKING:
    from stocktui.engine.reporting.paper_result import PaperResult
    from stocktui.engine.storage.summary_schema import ForecastRow

MAX_FORECAST_ROWS = 500
AUDIT_STATUS_ROLES = {"passed": "success", "inconclusive": "warning", "failed": "error"}


def build_scenario_document(state: AppState) -> Document:
    """Return the forecasts of the saved models. One symbol's forecast is shown beside the run's forecast."""
    from stocktui.engine.reporting.forecast_rows import build_forecast_rows

    if (scenario := state.scenario) is None:
        raise NoContentError(
            f"Press {state.get_key_label('scenario')} to forecast after a hypothetical bar, "
            f"or {state.get_key_label('predict')} to forecast from the newest bars."
        )
    summary, model = scenario.results.summary, scenario.results.config.primary_model
    stored_forecasts = scenario.results.stored.next_forecasts
    warning_role = "error" if summary["flaw"] else "warning"
    blocks: list[RenderableType] = [build_bullet_list(scenario.warnings, "warning")]
    blocks += [Text(warning, warning_role) for warning in summary["warnings"]]
    forecasts = build_forecast_rows(scenario.predictions, model, pool=stored_forecasts)
    if len(forecasts) == 1:
        is_same_symbol = stored_forecasts["symbol"] == forecasts[0]["symbol"]
        (stored_forecast,) = build_forecast_rows(stored_forecasts[is_same_symbol], model)
        blocks.append(_build_forecast_pair_grid(stored_forecast, forecasts[0], model))
    else:
        table = summary_tables.build_forecast_table(forecasts)
        blocks.append(build_grid(table.headers, table.rows[:MAX_FORECAST_ROWS], table.text_column_count))
    return Document(blocks, scenario.title, terms=get_metric_terms(*summary_tables.FORECAST_METRICS))


def _build_forecast_pair_grid(stored: ForecastRow, new: ForecastRow, model: str) -> RenderableType:
    keys = summary_tables.FORECAST_METRICS
    rows = [["Date", summary_tables.format_forecast_date(stored), summary_tables.format_forecast_date(new)]]
    rows += [
        [METRICS[key].label, format_metric(key, stored_value), format_metric(key, new_value)]
        for key, stored_value, new_value in zip(
            keys, get_values(stored, keys), get_values(new, keys), strict=True
        )
    ]
    return build_grid([f"{stored['symbol']} by {model}", "The run's forecast", "New forecast"], rows)


def build_paper_document(state: AppState) -> Document:
    if (experiment := state.experiments.get("reproduce")) is None:
        raise NoContentError(
            f"Press {state.get_key_label('reproduce')} to reproduce a paper, both as written and leak-free."
        )
    if experiment.status != "done":
        raise NoContentError(tuning.describe_unfinished_experiment(state, experiment))
    result: PaperResult = experiment.read_result()
    leakage_options = result["shortcuts"]
    row_counts = f"{result['rows']:,} rows, of which {result['test_rows']:,} are test rows."
    blocks: list[RenderableType] = [
        f"{row_counts} {format_conclusion(result)}",
        Text(f"As written: {format_leakage_warning(leakage_options)}", "warning") if leakage_options else "",
        build_bullet_list(result["notes"], "warning"),
    ]
    for table in build_paper_tables(result):
        blocks += ["", build_heading(table.title), build_grid(table.headers, table.rows)]
    if verdicts := result["verdicts"]:
        sentences = [verdict["text"] for verdict in verdicts.values()]
        blocks += ["", build_heading("Leak-free verdicts"), build_bullet_list(sentences)]
    return Document(blocks, result["title"])


def build_audit_document(state: AppState) -> Document:
    if state.audit is None:
        raise NoContentError(
            f"Press {state.get_key_label('audit')} to perturb the rows after a cutoff and check that "
            "earlier forecasts do not change."
        )
    result = state.audit.result
    coverage = (
        f"Checked every feature, and {', '.join(result['stages'])}. Cutoffs: {', '.join(result['cuts'])}."
    )
    blocks: list[RenderableType] = [
        Text(result["text"], AUDIT_STATUS_ROLES[result["status"]]),
        build_bullet_list(result["notes"], "warning"),
        *(build_bullet_list([finding["text"]]) for finding in result["findings"]),
        "",
        Text(coverage, "muted"),
    ]
    return Document(blocks, ", ".join(Path(source).name for source in state.audit.sources))


_NARROW_VIEWS = {
    "Compare": ["table"],
    "Tests": ["significance"],
    "Curves": ["forecasts losses"],
    "Tune": ["trials"],
    "Best": ["best_trial"],
    "Progress": [*["search_progress"] * 3, *["importances"] * 2],
    "Sweep": ["sweep"],
    "Heat maps": ["heat_maps"],
    "Scenario": ["scenario"],
    "Paper": ["paper"],
    "Audit": ["audit"],
}
_WIDE_VIEWS = {
    "Compare": [
        *["table table table forecasts forecasts"] * 3,
        "table table table losses losses",
        *["significance significance significance losses losses"] * 2,
    ],
    "Tune": [
        *["trials trials trials best_trial best_trial"] * 3,
        *["search_progress search_progress search_progress importances importances"] * 2,
    ],
    "Sweep": [*["sweep"] * 2, *["heat_maps"] * 3],
    "Scenario": ["scenario"],
    "Paper": ["paper"],
    "Audit": ["audit"],
}

PANE_SPEC = PaneSpec(
    description="The results of experiments. Each config is a trial, and the verdict shows the trial count.",
    panels={
        "table": PanelSpec(
            Table,
            "Side by side",
            "The settings that differ, then the scores.",
            comparison.build_comparison_table,
            slow_placeholder="Comparing the runs…",
        ),
        "significance": PanelSpec(
            DocumentView,
            "Significance tests",
            "Two-sided tests on the test days that the runs have in common.",
            comparison.build_significance_document,
            slow_placeholder="Comparing the runs…",
        ),
        "forecasts": PanelSpec(
            Chart,
            "Forecasts",
            "The predicted close of each run's primary model.",
            comparison.build_forecasts_figure,
        ),
        "losses": PanelSpec(
            Chart,
            "Validation loss",
            "The loss of each run's network in its last fold.",
            comparison.build_losses_figure,
        ),
        "sweep": PanelSpec(
            Table,
            "Sweep",
            "One row per run. Enter opens the run.",
            sweep.build_sweep_table,
            on_select="history:reopen_run",
            select_label="opens",
        ),
        "heat_maps": PanelSpec(
            DocumentView, "Heat maps", "Each score over the sweep's grid.", sweep.build_heat_maps_document
        ),
        "scenario": PanelSpec(
            DocumentView,
            "Forecast",
            "A forecast by the run's saved models, without training.",
            build_scenario_document,
        ),
        "paper": PanelSpec(
            DocumentView,
            "Paper",
            "The paper's reported scores, and the scores reproduced as written and leak-free.",
            build_paper_document,
        ),
        "audit": PanelSpec(
            DocumentView,
            "Audit",
            "The features and forecasts that changed when later rows were perturbed.",
            build_audit_document,
        ),
        "trials": PanelSpec(
            Table,
            "Trials",
            "Trials on the validation days, newest first. Enter opens a trial's test run, or else selects "
            "its settings.",
            tuning.build_trials_table,
            on_select="tuning:open_trial",
            select_label="selects",
        ),
        "best_trial": PanelSpec(
            DocumentView,
            "Best trial",
            "The best settings so far, and at the end their test against the defaults.",
            tuning.build_best_trial_document,
        ),
        "search_progress": PanelSpec(
            Chart,
            "Search",
            "Each trial's gain over the defaults on the validation days. A pruned trial covers fewer days.",
            tuning.build_progress_figure,
        ),
        "importances": PanelSpec(
            DocumentView,
            "Which settings matter",
            "Each setting's share of the changes in the validation score. It is rough with few trials.",
            tuning.build_importances_document,
        ),
        "rankings": PanelSpec(
            Chart,
            "Cumulative RankIC",
            "The running sum of the daily RankIC of each run's primary model.",
            comparison.build_rankings_figure,
        ),
    },
    narrow=_NARROW_VIEWS,
    wide=_WIDE_VIEWS,
    universe=ViewSet(
        narrow={**_NARROW_VIEWS, "Curves": ["rankings"]},
        wide={
            **_WIDE_VIEWS,
            "Compare": [*["table table table rankings rankings"] * 2, "significance " * 5],
        },
    ),
    depends_on_run=False,
    view_conditions={
        **dict.fromkeys(("Tests", "Curves"), lambda state: state.compared),
        **dict.fromkeys(("Best", "Progress"), lambda state: "tune" in state.experiments),
        "Heat maps": lambda state: state.sweep,
    },
)
