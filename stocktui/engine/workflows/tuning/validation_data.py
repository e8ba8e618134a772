"""The rows that a search may read, and the folds on which it scores its trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.pretrained_weights import PretrainedBase
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.universe import get_member_dates
from stocktui.engine.evaluation.significance import get_min_test_days
from stocktui.engine.model_selection.pool import select_shared_dates, truncate_bars
from stocktui.engine.model_selection.walk_forward import get_default_test_start
from stocktui.engine.storage.search_log import ValidationPeriod

_MAX_VALIDATION_SESSIONS = 750
_MAX_VALIDATION_FRACTION = 0.4
_FOLD_COUNT = 3


@dataclass(frozen=True)
class ValidationData:
    """`bars` end at the origin of the test's first forecast, so no choice depends on a row after it."""

    bars: dict[str, Bars]
    test_start: date
    fold_starts: list[pd.Timestamp]
    last_date: pd.Timestamp

    @classmethod
    def from_bars(
        cls, all_bars: Sequence[Bars], config: RunConfig, days_ahead: int, base: PretrainedBase | None
    ) -> Self:
        """Fix the test start, and drop the later rows. `days_ahead` is the largest of any trial.

        With a pretrained `base`, the folds start after the rows from which its first network learnt.
        """
        row_dates = np.concatenate([_get_forecast_dates(bars, config) for bars in all_bars])
        all_sessions = pd.DatetimeIndex(np.unique(row_dates))
        sessions = select_shared_dates(row_dates, min_fraction=0.5) if config.pooled else all_sessions
        test_start = pd.Timestamp(config.test_start or get_default_test_start(sessions))
        if test_start > all_sessions[-1]:
            raise InputError(
                f"The bars end on {all_sessions[-1]:%Y-%m-%d}, before the test starts on "
                f"{test_start:%Y-%m-%d}. Set an earlier test_start."
            )
        visible_bars = {}
        for bars in all_bars:
            dates = all_sessions if config.pooled else bars.frame.index
            if (cutoff_index := int(dates.searchsorted(test_start)) - days_ahead) >= 0:
                truncated = truncate_bars(bars, dates[cutoff_index])
                if len(_get_forecast_dates(truncated, config)):
                    visible_bars[bars.symbol] = replace(truncated, frame=truncated.frame.copy())
        sessions = sessions[: max(int(sessions.searchsorted(test_start)) - days_ahead + 1, 0)]
        session_count = min(int(_MAX_VALIDATION_FRACTION * len(sessions)), _MAX_VALIDATION_SESSIONS)
        if session_count < (required_count := get_min_test_days(1)):
            raise InputError(
                f"A search needs {required_count / _MAX_VALIDATION_FRACTION:.0f} sessions before the test, "
                f"and there are {len(sessions)} before {test_start:%Y-%m-%d}. Use a longer history, or a "
                "later test_start."
            )
        if base:
            first_cutoff = base.networks[0].cutoff
            later_count = len(sessions) - int(sessions.searchsorted(first_cutoff, "right")) - days_ahead
            if (session_count := min(session_count, later_count)) < required_count:
                raise InputError(
                    f"A search needs {required_count} sessions between {first_cutoff}, up to which the first "
                    f"network of run {base.run_id} learnt, and the test on {test_start:%Y-%m-%d}. Set a "
                    "later test_start, train the universe with an earlier one, or use --pretrained none."
                )
        blocks = np.array_split(np.arange(len(sessions) - session_count, len(sessions)), _FOLD_COUNT)
        last_date = max(bars.frame.index[-1] for bars in visible_bars.values())
        return cls(visible_bars, test_start.date(), [sessions[block[0]] for block in blocks], last_date)

    def describe_period(self, is_screened: bool) -> ValidationPeriod:
        return ValidationPeriod(
            fold_starts=[f"{start:%Y-%m-%d}" for start in self.fold_starts],
            last_date=f"{self.last_date:%Y-%m-%d}",
            is_screened=is_screened,
        )

    def get_fold_end(self, number: int) -> pd.Timestamp:
        """Return the first date after the fold `number`."""
        return [*self.fold_starts, self.last_date + pd.Timedelta(days=1)][number + 1]


def _get_forecast_dates(bars: Bars, config: RunConfig) -> pd.Index:
    return get_member_dates(bars) if config.universe else bars.frame.index
