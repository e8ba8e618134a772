"""Forecast from a run's saved models."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from stocktui.api.context import RunReference, open_call_context, open_with_warnings, to_source_list
from stocktui.engine.config.fractions import parse_change, parse_volume_factor

if TYPE_CHECKING:
    import pandas as pd

    from stocktui.engine.data.loader import Source


def predict(
    run: RunReference,
    source: Source | Sequence[Source] = (),
    *,
    end: date | str | None = None,
    universe: str | Path | None = None,
    benchmark: str | Path | None = None,
) -> pd.DataFrame:
    """Return each saved model's forecast from the source's last bar, without training.

    `end` is the last date to read. `universe` and `benchmark` replace the run's own with newer ones.
    """
    with open_call_context() as emit:
        from stocktui.engine.workflows.predict import predict_next
        from stocktui.engine.workflows.run_context import replace_context

        stored_run = replace_context(open_with_warnings(run, emit), universe, benchmark)
        return predict_next(stored_run, to_source_list(source), emit, end=str(end)[:10] if end else None)


def scenario(
    run: RunReference, change: float | str, volume_factor: float | str = 1, symbol: str = ""
) -> pd.DataFrame:
    """Return the forecast after a hypothetical bar with return `change` and `volume_factor` x mean volume.

    `change` is a fraction such as -0.03, or a percentage such as "-3%".
    """
    parsed_change = parse_change(change, "fraction")
    parsed_volume_factor = parse_volume_factor(volume_factor)
    with open_call_context() as emit:
        from stocktui.engine.workflows.predict import predict_scenario

        return predict_scenario(
            open_with_warnings(run, emit), symbol, parsed_change, parsed_volume_factor, emit
        )
