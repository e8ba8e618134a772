"""Decompose a change of reference price into a cash dividend and a change in the number of shares."""

import math
from typing import NamedTuple

# With no stated dividend, a smaller fall is assumed to be cash. One bonus share per ten is a fall of 9.1%.
MAX_ASSUMED_DIVIDEND = 0.09
# A smaller relative change of the reference price is the rounding of adjusted prices.
MIN_ADJUSTMENT = 5e-5
# Exchanges round the reference price to the cent. The relative bound applies to prices below 1.
_ROUNDING_ERROR = 0.0051
# With no stated split, a smaller change in the share count is attributed to rounding.
_MAX_ROUNDING_RATIO_ERROR = 0.01


class CorporateAction(NamedTuple):
    """Each old share receives `cash_dividend` and becomes `share_ratio` shares. `reason` is for the log."""

    cash_dividend: float
    share_ratio: float
    reason: str


def resolve_corporate_action(
    previous_close: float, reference: float, cash_dividend: float, split_ratio: float
) -> CorporateAction:
    """Return the action for which `cash_dividend + share_ratio * reference` equals `previous_close`.

    The equality holds up to the rounding of `reference`. The arguments `cash_dividend` and `split_ratio`
    are the source's values, or NaN where it states none.
    """
    stated_ratio = 1.0 if math.isnan(split_ratio) else split_ratio
    tolerance = _ROUNDING_ERROR * min(reference, 1) * stated_ratio
    if not 0 <= cash_dividend < previous_close:
        residual = previous_close - reference * stated_ratio
        min_dividend = 0 if stated_ratio == 1 else tolerance
        cash_dividend = residual if min_dividend < residual < MAX_ASSUMED_DIVIDEND * previous_close else 0.0
    remaining_value = previous_close - cash_dividend
    has_stated_action = cash_dividend > 0 or stated_ratio != 1
    if has_stated_action and abs(remaining_value - reference * stated_ratio) <= tolerance:
        return CorporateAction(cash_dividend, stated_ratio, "split or bonus shares")
    share_ratio = remaining_value / reference
    if abs(share_ratio / stated_ratio - 1) < _MAX_ROUNDING_RATIO_ERROR and stated_ratio == 1:
        return CorporateAction(cash_dividend, share_ratio, "rounding of adjusted prices")
    reason = "split or bonus shares" if math.isnan(split_ratio) else "rights issue or other adjustment"
    return CorporateAction(cash_dividend, share_ratio, reason)
