"""Ranks within matrix rows, against pandas."""

import numpy as np
import pandas as pd
import pytest

from stocktui.engine.data.ranks import SortedMatrix, compute_percentile_ranks, rank_rows


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(30, 17), (3, 1), (0, 4), (1, 66_000)])
def test_ranks_equal_those_of_pandas(dtype, shape):
    generator = np.random.default_rng(0)
    choices = [*generator.normal(size=12), 0.0, -0.0, np.nan, np.inf, -np.inf]
    values = generator.choice(choices, shape[::-1]).astype(dtype).T
    frame = pd.DataFrame(np.where(np.isfinite(values), values, np.nan).astype(float))
    np.testing.assert_array_equal(rank_rows(values), frame.rank(axis=1))
    np.testing.assert_array_equal(compute_percentile_ranks(values), frame.rank(axis=1, pct=True))

    cells = np.isfinite(values) & (generator.random(shape) < 0.7)
    expected = pd.DataFrame(np.where(cells, frame, np.nan)).rank(axis=1).to_numpy()
    expected = np.nan_to_num(expected - (cells.sum(axis=1, keepdims=True) + 1) / 2)
    np.testing.assert_array_equal(SortedMatrix(values).compute_ranks(cells), expected)
