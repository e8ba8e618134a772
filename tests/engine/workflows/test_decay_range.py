"""The expected range of a forward test's rolling statistics."""

import numpy as np
import pandas as pd

from stocktui.engine.workflows.decay import _build_mean_entry


def test_the_range_of_the_coverage_ends_at_100_percent():
    reference = pd.Series(np.random.default_rng(0).random(500) < 0.9, dtype=float)
    observed = pd.Series(1.0, pd.bdate_range("2020-01-06", periods=3))
    entry = _build_mean_entry(reference, observed, bounds=(0, 1))
    assert entry["hi"] == [1, 1, 1]
    assert entry["state"] == "within"
