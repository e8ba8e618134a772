"""The Experiments pane's panels for a comparison of runs. The first run is the reference."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from rich.console import RenderableType
from rich.text import Text

from stocktui.engine.data.symbols import get_symbol_key
from stocktui.engine.reporting.comparison_tables import DIFFERENT_BASELINES_WARNING
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric
from stocktui.engine.reporting.result_labels import INVALID_REASON_LABELS, SURVIVORSHIP_LABEL
from stocktui.ui.charts.figure import Figure, Series
from stocktui.ui.panes.ranking import compute_cumulative_rank_ic
from stocktui.ui.panes.renderables import (
    build_definition_list,
    build_heading,
    format_date_labels,
    get_price_format,
)
from stocktui.ui.roles import get_difference_role
from stocktui.ui.state.app_state import AppState, NoContentError
from stocktui.ui.state.run_results import RunResults, compare_results
from stocktui.ui.styles import get_series_role
from stocktui.ui.widgets.document_view import Document
from stocktui.ui.widgets.table_model import BLANK_CELL, Cell, Column, TableModel, truncate_text

if TYPE_CHECKING:
    from stocktui.engine.reporting.comparison_result import ComparedRun, Comparison
    from stocktui.engine.storage.summary_schema import DifferenceEntry

# Metric key -> the subject of the significance test that is displayed in its row.
TEST_SUBJECTS = {
    "r2": "close",
    "accuracy": "direction",
    "log_loss_saved": "classes",
    "qlike_saved": "volatility",
    "reachable_rank_ic": "ranking",
    "total_return": "trading",
}
MAX_RUN_LABEL_LENGTH = 16
# With longer values, the column of tests would not fit in 80 columns.
MAX_SETTING_VALUE_LENGTH = 14
FORECAST_WINDOW_DAYS = 40


class _Row(NamedTuple):
    cells: list[Cell]
    note: str


def _require_labelled_runs(state: AppState) -> dict[str, RunResults]:
    """Return the compared runs by label: their names if those are distinct, or else generated labels."""
    if not state.compared:
        raise NoContentError(
            f"Press {state.get_key_label('what_if')} to vary the run, or press "
            f"{state.get_key_label('pane_history')} and mark runs to compare them."
        )
    metadata = [results.run_directory.metadata for results in state.compared]
    default_labels = [f"run {number}" for number in range(1, len(metadata) + 1)]
    if len(metadata) == 2:
        first_created, second_created = (datetime.fromisoformat(entry["created"]) for entry in metadata)
        default_labels = ["old", "new"] if first_created <= second_created else ["new", "old"]
    labels = [
        entry["name"][:MAX_RUN_LABEL_LENGTH] or default_label
        for entry, default_label in zip(metadata, default_labels, strict=True)
    ]
    are_distinct = len(set(labels)) == len(labels)
    return dict(zip(labels if are_distinct else default_labels, state.compared, strict=True))


def _get_comparison(runs: tuple[RunResults, ...]) -> Comparison:
    # The last run may have a pending trial that the other runs must count, so it is counted first.
    trial_counts = [results.count_trials() for results in reversed(runs)]
    return _compute_comparison(runs, tuple(reversed(trial_counts)))


@lru_cache(maxsize=1)
def _compute_comparison(runs: tuple[RunResults, ...], trial_counts: tuple[int, ...]) -> Comparison:
    """Compare `runs`. `trial_counts` is only a key of the cache, as a new trial changes the tests."""
    return compare_results(runs)


def _get_tests(run: ComparedRun) -> dict[str, DifferenceEntry]:
    """Return the tests of `run` against the reference run, by target or "trading"."""
    tests = {str(target): test for target, test in run.differences.items()}
    if run.trading_difference:
        tests["trading"] = run.trading_difference
    return tests


def _get_test_role(test: DifferenceEntry, *runs: ComparedRun) -> str:
    return get_difference_role(test["result"], is_valid=not any(run.invalid_reason for run in runs))


def _build_setting_rows(comparison: Comparison) -> Iterator[_Row]:
    for name in comparison.varied_settings:
        texts = [run.settings[name] or "–" for run in comparison.runs]
        cells = [Cell(truncate_text(text, MAX_SETTING_VALUE_LENGTH), "accent") for text in texts]
        yield _Row([Cell(name, "accent"), *cells], f"{name}: {' against '.join(texts)}")


def _build_warning_rows(comparison: Comparison) -> Iterator[_Row]:
    reasons = [INVALID_REASON_LABELS.get(run.invalid_reason, "") for run in comparison.runs]
    if any(reasons):
        cells = [Cell("Warning", "error"), *(Cell(reason.upper(), "error") for reason in reasons)]
        yield _Row(cells, "This biases a run's scores upward, so they show no skill")
    if any(run.has_survivorship_bias for run in comparison.runs):
        labels = [SURVIVORSHIP_LABEL if run.has_survivorship_bias else "" for run in comparison.runs]
        cells = [Cell(label, "warning") for label in ("Universe", *labels)]
        yield _Row(cells, "A list of members without dates was chosen with hindsight, which inflates scores")
    if not comparison.same_baselines:
        yield _Row([Cell("Baselines differ", "warning")], DIFFERENT_BASELINES_WARNING)


def _build_change_cell(key: str, reference_value: float | None, value: float | None) -> Cell:
    if reference_value is None or value is None or reference_value == value:
        return BLANK_CELL
    change = value - reference_value
    magnitude = format_metric(key, abs(change)).lstrip("+")
    return Cell(change, "muted", f"{'+' if change > 0 else '-'}{magnitude}")


def _build_score_rows(comparison: Comparison) -> Iterator[_Row]:
    """Yield a row per score, those that differ first. With two runs, add the change and its test."""
    runs = comparison.runs
    keys = dict.fromkeys(key for run in runs for key in run.scores)
    values_by_key = {key: [run.scores.get(key) for run in runs] for key in keys}
    for key, values in sorted(values_by_key.items(), key=lambda item: len(set(item[1])) == 1):
        if all(value is None for value in values):
            continue
        cells = [
            Cell(METRICS[key].label, ""),
            *(Cell(value, "", format_metric(key, value)) for value in values),
        ]
        note = METRICS[key].description
        if len(runs) == 2:
            cells.append(_build_change_cell(key, *values))
            if test := _get_tests(runs[1]).get(TEST_SUBJECTS.get(key, "")):
                cells.append(Cell(test["short"], _get_test_role(test, *runs)))
                note = test["text"]
        yield _Row(cells, note)


def build_comparison_table(state: AppState) -> TableModel:
    labels = list(_require_labelled_runs(state))
    comparison = _get_comparison(state.compared)
    rows = [
        *_build_setting_rows(comparison),
        *_build_warning_rows(comparison),
        *_build_score_rows(comparison),
    ]
    columns = [Column(""), *(Column(label, "s") for label in labels)]
    if len(labels) == 2:
        columns += [Column("Change", "s"), Column("Test")]
    padded_rows = [[*row.cells, *[BLANK_CELL] * (len(columns) - len(row.cells))] for row in rows]
    return TableModel(columns, padded_rows, notes=[row.note for row in rows], title=", ".join(labels))


def build_significance_document(state: AppState) -> Document:
    reference_label, *labels = _require_labelled_runs(state)
    blocks: list[RenderableType] = []
    reference, *candidates = _get_comparison(state.compared).runs
    for label, run in zip(labels, candidates, strict=True):
        if len(labels) > 1 or reference_label != "old":
            blocks.append(build_heading(f"{label} against {reference_label}"))
        if not run.differences:
            blocks.append(Text("The forecasts are the same: nothing was trained.", "muted"))
        blocks.append(
            build_definition_list(
                (Text(subject, _get_test_role(test, reference, run)), test["text"])
                for subject, test in _get_tests(run).items()
            )
        )
    return Document(blocks)


def _select_common_symbol(state: AppState, runs: Mapping[str, RunResults]) -> dict[str, str]:
    """Return each run's spelling of one symbol that all `runs` contain, preferably the selected symbol."""
    symbols_by_label = {
        label: {get_symbol_key(symbol): symbol for symbol in results.run_directory.symbols}
        for label, results in runs.items()
    }
    common_keys = set.intersection(*map(set, symbols_by_label.values()))
    if not common_keys:
        raise NoContentError("The runs have no symbol in common.")
    selected_key = get_symbol_key(state.symbol)
    key = selected_key if selected_key in common_keys else min(common_keys)
    return {label: symbols[key] for label, symbols in symbols_by_label.items()}


def build_forecasts_figure(state: AppState) -> Figure:
    import pandas as pd

    runs = _require_labelled_runs(state)
    symbols = _select_common_symbol(state, runs)
    predictions_by_label = {}
    for label, results in runs.items():
        predictions = results.stored.get_symbol_predictions(symbols[label])
        is_primary = predictions["model"] == results.config.primary_model
        predictions_by_label[label] = predictions[is_primary].set_index("date")
    joined = pd.concat(predictions_by_label, axis="columns", sort=True)
    # The runs may cover different dates, so each date takes the first actual close that any run has.
    actual_close = joined.xs("actual_close", axis="columns", level=1).bfill(axis="columns").iloc[:, 0]
    series = [
        Series(label, joined[label, "pred_close"].tolist(), get_series_role(index))
        for index, label in enumerate(runs)
    ]
    series.append(Series("actual", actual_close.tolist(), "foreground"))
    return Figure(
        format_date_labels(joined.index),
        series,
        format=get_price_format(actual_close),
        window=FORECAST_WINDOW_DAYS,
        title=next(iter(symbols.values())),
    )


def build_rankings_figure(state: AppState) -> Figure:
    """Return the cumulative RankIC of each run's primary model, on the test days of any of the runs."""
    totals_by_label = {}
    for label, results in _require_labelled_runs(state).items():
        ranking = results.summary["ranking"]
        if results.config.pooled and ranking and ranking.get("dates"):
            totals = compute_cumulative_rank_ic(ranking["leaderboard"][0])
            totals_by_label[label] = dict(zip(ranking["dates"], totals, strict=True))
    if not totals_by_label:
        raise NoContentError("None of these runs ranks a universe.")
    dates = sorted(set().union(*totals_by_label.values()))
    series = [
        Series(label, [totals_by_date.get(date) for date in dates], get_series_role(index))
        for index, (label, totals_by_date) in enumerate(totals_by_label.items())
    ]
    return Figure(dates, series, format="+.1f", reference_level=0)


def build_losses_figure(state: AppState) -> Figure:
    """Return each run's validation loss by epoch, or its training loss if it had no validation rows."""
    runs = _require_labelled_runs(state)
    symbols = _select_common_symbol(state, runs)
    curves = []
    for index, (label, results) in enumerate(runs.items()):
        history = results.stored.get_training_history(symbols[label])
        if epochs := history.get_loss_curve(fold=None, model=state.model or results.config.models[0]):
            losses = [
                epoch.loss if epoch.validation_loss is None else epoch.validation_loss for epoch in epochs
            ]
            curves.append(Series(f"{label}: {epochs[0].stage}", losses, get_series_role(index)))
    if not curves:
        raise NoContentError("No network was trained in these runs.")
    epoch_count = max(len(curve.values) for curve in curves)
    series = [
        Series(curve.label, [*curve.values, *[None] * (epoch_count - len(curve.values))], curve.role)
        for curve in curves
    ]
    return Figure(
        [str(epoch) for epoch in range(1, epoch_count + 1)], series, format=".4g", x_axis_name="epoch"
    )
