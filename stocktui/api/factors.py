"""Analyse factor expressions without training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stocktui.api.context import build_config, list_frames, open_call_context, to_source_list
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.events import Note

if TYPE_CHECKING:
    from stocktui.engine.data.loader import Source
    from stocktui.engine.reporting.factor_result import FactorAnalysis


def factor(
    source: Source | Sequence[Source] = (),
    expressions: str | Sequence[str] | Mapping[str, str] = (),
    *,
    values: bool = False,
    out: str | Path | None = None,
    save: str | None = None,
    run: bool | str | Path = False,
    cancel: Cancel | None = None,
    **settings: Any,
) -> FactorAnalysis:
    """Analyse `expressions`, each `NAME=TEXT` or `TEXT`, and the setting `libraries`. Each is a trial.

    With `values`, the result has the raw values, and `out` is a Parquet file for them. `save` names a
    library for the factors. `run` makes a run of the only factor: it is true, or the run's directory.
    """
    if isinstance(expressions, Mapping):
        expressions = [f"{name}={text}" for name, text in expressions.items()]
    sources = to_source_list(source)
    config = build_config(sources, {**settings, "expressions": expressions})
    with open_call_context() as emit:
        from stocktui.engine.workflows.factor_analysis import run_factor_analysis

        analysis = run_factor_analysis(
            config,
            frames=list_frames(sources),
            keep_values=values,
            output_path=Path(out) if out else None,
            library_name=save,
            make_run=bool(run),
            run_path=None if isinstance(run, bool) else Path(run),
            emit=emit,
            cancel=cancel,
        )
        leaks = [result.text for result in analysis.factors if result.result == "suspected_leakage"]
        for text in (*analysis.sample.warnings, *leaks):
            emit(Note(text, warning=True))
        return analysis
