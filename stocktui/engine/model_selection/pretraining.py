"""The choice of a pretrained network for each fold of a stock, such that it has seen no later label."""

from dataclasses import replace

import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.pretrained_weights import PretrainedBase
from stocktui.engine.data.bars import Bars
from stocktui.engine.model_selection.walk_forward import Fold


def assign_network(fold: Fold, base: PretrainedBase, bars: Bars, config: RunConfig) -> Fold:
    """Return `fold` with the newest network of `base` whose labels were known at the fold's cutoff.

    If a halt or the horizon puts the cutoff before the first network's, although the test starts after it,
    the fold starts as few bars later as it must. Otherwise, raise `InputError` if there is no such network.
    """
    # Another market may close later on the same date.
    is_same_market = len({base.market, bars.market} - {"other"}) <= 1
    known_dates = pd.DatetimeIndex([network.cutoff for network in base.networks])
    known_dates += pd.Timedelta(days=0 if is_same_market else 1)
    if network_count := known_dates.searchsorted(fold.cutoff, "right"):
        return replace(fold, pretrained_weights=base.networks[network_count - 1])
    dates = bars.frame.index
    start_index = int(dates.searchsorted(known_dates[0])) + config.days_ahead
    is_within_fold = start_index < len(dates) and dates[start_index] <= (fold.next_cutoff or dates[-1])
    if is_within_fold and fold.start > known_dates[0]:
        cutoff = dates[start_index - config.days_ahead]
        return assign_network(replace(fold, start=dates[start_index], cutoff=cutoff), base, bars, config)
    first_start = (
        f"The first test_start that would do is {dates[start_index]:%Y-%m-%d}."
        if start_index < len(dates)
        else f"No test_start would do, because its bars end on {dates[-1]:%Y-%m-%d}."
    )
    raise InputError(
        f"{bars.symbol} is forecast from its close of {fold.cutoff:%Y-%m-%d}, but the earliest network of "
        f"run {base.run_id} learnt from returns up to {base.networks[0].cutoff}. {first_start} "
        "For an earlier test, train the universe with an earlier test_start, or use --pretrained none."
    )
