"""Progress estimates from a real journal."""

import pytest

from stocktui.engine.reporting.progress import ProgressTracker


def test_progress_is_monotonic(full_run):
    progress, fractions = ProgressTracker(), []
    for event in full_run.open_journal().read()[:-1]:
        progress.update(event)
        fractions.append(progress.fraction)
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1], progress.remaining_seconds) == pytest.approx((0, 1, 0))
