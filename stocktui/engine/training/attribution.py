"""Feature attribution of each symbol's latest forecast, by mean substitution."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats, Rows
from stocktui.engine.core.concurrency import map_ahead
from stocktui.engine.events import Drivers
from stocktui.engine.features.feature_table import FeatureTable
from stocktui.engine.models.fold_data import FoldData
from stocktui.engine.models.neural.sequences import SEQUENCE_LENGTH
from stocktui.engine.training.numeric_threads import configure_numeric_libraries

_MAX_REPORTED_FEATURES = 12
_MIN_EFFECT = 1e-12
_SYMBOLS_PER_BATCH = 40


def compute_attributions(fold: FoldData, model_name: str) -> Iterator[Drivers]:
    """Return each symbol's largest feature effects on its latest mean, sigma and, in a pooled run, score.

    An effect is the forecast minus the forecast with that feature at its training mean in the whole window.
    """
    table, feature_means = fold.table, fold.prepared.scaler.means
    names = list(feature_means.index)
    # The forecast component of each `Drivers` field.
    components = {"pred_return": "mean", "sigma": "sigma"}
    # One extra day, because a price-level forecast also uses the previous row's window.
    window_length = fold.config.window + 1
    if fold.config.pooled:
        components["score"], window_length = "score", SEQUENCE_LENGTH
    elif fold.config.pretrained:
        window_length = max(window_length, SEQUENCE_LENGTH)
    last_rows = np.intersect1d(table.get_last_rows(), fold.split.test_rows)

    @configure_numeric_libraries()
    def attribute_batch(rows: Rows) -> list[Drivers]:
        fold.stages.raise_if_cancelled()
        variants = _build_variants(table, rows, feature_means, window_length)
        variant_fold = replace(fold, table=variants, cache={})
        forecast = fold.stages.get_forecast(model_name, variant_fold, variants.get_last_rows())
        values = forecast[list(components.values())].to_numpy().reshape(len(rows), -1, len(components))
        effects = values[:, :1] - values[:, 1:]
        events = []
        for symbol, symbol_effects in zip(table.row_metadata["symbol"].iloc[rows], effects, strict=True):
            fields: dict[str, Any] = {
                field_name: _select_largest_effects(names, field_effects)
                for field_name, field_effects in zip(components, symbol_effects.T, strict=True)
            }
            events.append(Drivers(symbol, **fields))
        return events

    batches = fold.iterate_batches(last_rows, _SYMBOLS_PER_BATCH)
    return chain.from_iterable(map_ahead(attribute_batch, batches, fold.stages.thread_count))


def _build_variants(table: FeatureTable, rows: Rows, feature_means: pd.Series, length: int) -> FeatureTable:
    """Return, for each of `rows`, its window and then one copy per feature with that feature at its mean."""
    variant_count = len(feature_means) + 1
    variants = table.extract_windows(np.repeat(rows, variant_count), length)
    values = variants.values.reshape(len(rows), variant_count, length, -1, copy=False)
    for variant_index, (name, mean) in enumerate(feature_means.items(), 1):
        values[:, variant_index, :, table.columns.index(str(name))] = mean
    return variants


def _select_largest_effects(names: list[str], effects: Floats) -> dict[str, float]:
    magnitudes = np.abs(effects)
    largest_indices = np.argsort(-magnitudes, kind="stable")[:_MAX_REPORTED_FEATURES]
    return {
        names[index]: float(effects[index]) for index in largest_indices if magnitudes[index] > _MIN_EFFECT
    }
