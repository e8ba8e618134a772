"""The result of reproducing a paper, as text."""

from typing import Literal

from stocktui.engine.core.prediction_schema import FREQUENCY, NO_CHANGE
from stocktui.engine.reporting.metric_definitions import METRICS, format_metric
from stocktui.engine.reporting.paper_result import PaperResult, ScoresByModel
from stocktui.engine.reporting.result_labels import BASELINE_LABELS
from stocktui.engine.reporting.summary_tables import TextTable
from stocktui.engine.storage.summary_schema import ClassificationEntry

type _Metric = Literal["rmse", "mape_pct", "accuracy", "accuracy_4"]

_CLASSIFICATION_PAPER = "lstm-rf-df"
_CLASS_METRICS: tuple[Literal["precision", "recall", "f1"], ...] = ("precision", "recall", "f1")


def build_paper_tables(result: PaperResult) -> list[TextTable]:
    metrics = _get_metrics(result)
    tables = [_build_score_table(result, metric) for metric in metrics]
    if result["paper"] == _CLASSIFICATION_PAPER:
        tables.append(_build_class_table(result, "direction", "Two classes"))
        tables.append(_build_class_table(result, "classes", "Four classes"))
    if result["without"]:
        tables.append(_build_ablation_table(result, metrics[0]))
    return tables


def format_conclusion(result: PaperResult) -> str:
    """Compare the paper's main model, run as written, with the baseline and with the paper's claim."""
    metric = _get_metrics(result)[0]
    model, scores = next(iter(result["as_written"].items()))
    baseline_score = result["as_written"][NO_CHANGE][metric]
    text = (
        f"{METRICS[metric].label} of {model} as written: {format_metric(metric, scores[metric])}, against "
        f"{format_metric(metric, baseline_score)} for {_get_model_label(NO_CHANGE, metric)}."
    )
    claim = _format_claim(result, model, metric, metric)
    return f"{text} The paper claims {claim}." if claim else text


def _get_metrics(result: PaperResult) -> tuple[_Metric, ...]:
    """Return the metrics that the paper reports, its main one first."""
    if result["paper"] == _CLASSIFICATION_PAPER:
        return "accuracy", "accuracy_4", "rmse"
    return "rmse", "mape_pct"


def _get_protocol_columns(result: PaperResult) -> dict[str, ScoresByModel]:
    """Return the scores of each protocol that was run, by column header."""
    columns = {"Reproduced, as written": result["as_written"]}
    if "leak_free" in result:
        columns["Reproduced, leak-free"] = result["leak_free"]
    return columns


def _get_model_label(model: str, metric: _Metric) -> str:
    """The random walk predicts no class, so its class scores are those of the unconditional distribution."""
    return BASELINE_LABELS[FREQUENCY] if model == NO_CHANGE and metric.startswith("accuracy") else model


def _format_claim(result: PaperResult, model: str, claim_key: str, metric: str) -> str:
    """Return the paper's figure in the format of `metric`, its own words, or "" if it gives neither."""
    claim = result["claims"].get(model, {}).get(claim_key, "")
    return claim if isinstance(claim, str) else format_metric(metric, claim)


def _build_score_table(result: PaperResult, metric: _Metric) -> TextTable:
    columns = _get_protocol_columns(result)
    rows = [
        [
            _get_model_label(model, metric),
            _format_claim(result, model, metric, metric),
            *(format_metric(metric, scores[model][metric]) for scores in columns.values()),
        ]
        for model in result["as_written"]
    ]
    return TextTable(METRICS[metric].label, ["Model", "Paper", *columns], rows)


def _build_class_table(result: PaperResult, target: Literal["direction", "classes"], title: str) -> TextTable:
    columns = _get_protocol_columns(result)
    rows = [
        [
            f"{_get_model_label(model, 'accuracy')}: {class_name.replace('_', ' ')}",
            _format_claim(result, model, f"recall_{class_name}", "recall"),
            *(_format_class_scores(scores[model][target], class_name) for scores in columns.values()),
        ]
        for model, model_scores in result["as_written"].items()
        for class_name in (*model_scores[target]["per_class"], "average")
    ]
    return TextTable(f"{title}: precision / recall / F1", ["Model", "Paper's recall", *columns], rows)


def _format_class_scores(classification: ClassificationEntry, class_name: str) -> str:
    scores = classification["average"] if class_name == "average" else classification["per_class"][class_name]
    return " / ".join(format_metric(metric, scores[metric]) for metric in _CLASS_METRICS)


def _build_ablation_table(result: PaperResult, metric: _Metric) -> TextTable:
    models = list(result["as_written"])
    scores_by_run = {"as written": result["as_written"]}
    scores_by_run |= {f"without {option}": scores for option, scores in result["without"].items()}
    rows = [
        [name, *(format_metric(metric, scores[model][metric]) for model in models)]
        for name, scores in scores_by_run.items()
    ]
    headers = ["Run", *(_get_model_label(model, metric) for model in models)]
    return TextTable(f"{METRICS[metric].label} with one leakage option disabled", headers, rows)
