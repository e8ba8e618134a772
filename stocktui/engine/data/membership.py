"""`Membership`: the dates on which each symbol belongs to a universe."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from stocktui.engine.arrays import BoolArray, DateArray
from stocktui.engine.data.symbols import get_symbol_key

# The bounds of a spell that is open at its start or at its end.
MIN_DATE, MAX_DATE = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")

SURVIVORSHIP_WARNING = (
    "The result is open to survivorship bias: the universe has no date on which a member leaves, so it may "
    "lack the stocks that failed. Give --universe a file of symbol,start_date,end_date with former members."
)


class Spell(NamedTuple):
    """`symbol` is a member from `start_date` to `end_date`, both inclusive."""

    symbol: str
    start_date: np.datetime64
    end_date: np.datetime64


@lru_cache
def get_member_key(symbol: str) -> str:
    """Return a key that is equal for all spellings of `symbol`, including BRK.B, BRK-B and BRK.B.US."""
    key = get_symbol_key(symbol).removesuffix(".US")
    return re.sub(r"^0+(?=\d+\.HK$)", "", re.sub("[-/_]", ".", key))


@dataclass(frozen=True)
class Membership:
    """The spells of each member, by `get_member_key`. Spells may overlap."""

    spells_by_key: dict[str, list[Spell]]

    @classmethod
    def from_spells(cls, spells: Iterable[Spell]) -> Self:
        spells_by_key: dict[str, list[Spell]] = {}
        for spell in spells:
            spells_by_key.setdefault(get_member_key(spell.symbol), []).append(spell)
        return cls(spells_by_key)

    @property
    def survivorship_warning(self) -> str:
        """A warning if no member ever leaves, as in a list without dates, and otherwise an empty string."""
        end_dates = {max(spell.end_date for spell in spells) for spells in self.spells_by_key.values()}
        return SURVIVORSHIP_WARNING if len(end_dates) == 1 else ""

    def __contains__(self, symbol: str) -> bool:
        return get_member_key(symbol) in self.spells_by_key

    def get_mask(self, symbol: str, dates: DateArray) -> BoolArray:
        """Return whether `symbol` is a member on each of `dates`."""
        # Integers compare several times as fast as dates.
        days = dates.astype("datetime64[D]", copy=False).view(np.int64)
        mask = np.zeros(len(days), bool)
        for spell in self.spells_by_key.get(get_member_key(symbol), ()):
            first_day, last_day = np.array(spell[1:], "datetime64[D]").view(np.int64)
            mask |= (days >= first_day) & (days <= last_day)
        return mask

    def list_members(
        self, first_date: np.datetime64 = MIN_DATE, last_date: np.datetime64 = MAX_DATE
    ) -> list[str]:
        """Return the symbols that are members on any date from `first_date` to `last_date`."""
        return [
            spells[0].symbol
            for spells in self.spells_by_key.values()
            if any(spell.start_date <= last_date and first_date <= spell.end_date for spell in spells)
        ]
