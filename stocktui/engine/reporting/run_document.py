"""The JSON of a finished run, and the description of its pretraining."""

from typing import NotRequired, TypedDict, cast

from stocktui.engine.core.text import format_count
from stocktui.engine.events import FineTuned
from stocktui.engine.storage.pretrained import read_base
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import ForecastRow, RunSummary


class PretrainingEntry(TypedDict):
    """Of the `fits` that started from a network of the run `run_id`, `fine_tuned` kept their fine-tuning."""

    run_id: str
    fits: int
    fine_tuned: int
    text: str


class RunJson(RunSummary):
    """The JSON of `stocktui run`: the summary, and the primary model's `next` forecast of each symbol."""

    run_dir: str
    run_id: str
    next: list[ForecastRow]
    pretrained: NotRequired[PretrainingEntry]


def build_run_json(run: RunDirectory, summary: RunSummary) -> RunJson:
    # Imported here because it imports pandas, and the app imports this module on its event loop.
    from stocktui.engine.reporting.forecast_rows import build_forecast_rows

    # A key keeps its first position, so the ranking of a universe precedes the rest of the summary.
    leading = {"ranking": summary["ranking"]} if "universe" in summary else {}
    document = {"run_dir": str(run.path), "run_id": run.id, **leading, **summary}
    document["next"] = build_forecast_rows(run.next(), summary["headline"])
    if pretraining := build_pretraining_entry(run):
        document["pretrained"] = pretraining
    return cast(RunJson, document)


def build_pretraining_entry(run: RunDirectory) -> PretrainingEntry | None:
    """Return None unless `run` started from pretrained networks."""
    if not (base := read_base(run)):
        return None
    # A resumed run repeats events.
    is_kept_by_fit = {
        (event.unit, event.fold, event.stage): event.kept
        for event in run.open_journal().read()
        if isinstance(event, FineTuned)
    }
    fit_count, kept_count = len(is_kept_by_fit), sum(is_kept_by_fit.values())
    text = (
        f"The networks started from those of run {base.run_id}, which trained on {base.symbol_count:,} "
        f"symbols. Fine-tuning was kept in {kept_count:,} of {format_count(fit_count, 'fit')}."
    )
    return PretrainingEntry(run_id=base.run_id, fits=fit_count, fine_tuned=kept_count, text=text)
