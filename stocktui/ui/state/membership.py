"""The members of a run's universe over time, read from the run's stored bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path

    from stocktui.engine.arrays import BoolArray, DateArray
    from stocktui.engine.storage.run_directory import RunDirectory


class MembershipYear(NamedTuple):
    """One year's mean number of members with a bar, and the counts of its changes.

    `ended_count` counts the members whose bars end before the last session, after a delisting or a halt.
    """

    year: int
    mean_member_count: float
    joined_count: int
    left_count: int
    ended_count: int


@dataclass(frozen=True)
class MembershipHistory:
    """Counts for each session in `dates`, and the members that have a bar in the last session.

    `member_counts` are the members with a bar. `cumulative_counts` are the symbols that have been members.
    """

    dates: list[str]
    member_counts: list[int]
    cumulative_counts: list[int]
    years: list[MembershipYear]
    current_members: list[str]


def load_membership_history(run_directory: RunDirectory, symbols: Sequence[str]) -> MembershipHistory:
    """Read the membership from the stored bars of `symbols`. This reads files, so call it in a worker."""
    import numpy as np

    columns = [run_directory.read_file(run_directory.get_bars_path(name), _read_members) for name in symbols]
    first_date, last_date = min(dates[0] for dates, _ in columns), max(dates[-1] for dates, _ in columns)
    calendar = first_date + np.arange((last_date - first_date).astype(int) + 1).astype("m8[D]")
    is_trading, is_member, has_ended = np.zeros((3, len(symbols), len(calendar)), bool)
    for index, (bar_dates, member_mask) in enumerate(columns):
        days = (bar_dates - first_date).astype(int)
        is_trading[index, days] = member_mask
        # A halt changes no membership, so each day takes the value of the symbol's latest bar.
        is_member[index, days[0] :] = np.repeat(member_mask, np.diff(days, append=len(calendar)))
        has_ended[index, days[-1]] = member_mask[-1]
    is_session = is_trading.any(axis=0)
    dates = calendar[is_session]
    is_trading, is_member, has_ended = (matrix.T[is_session] for matrix in (is_trading, is_member, has_ended))
    changes = np.diff(is_member.astype(np.int8), axis=0, prepend=is_member[:1])
    has_ended[-1] = False

    member_counts = is_trading.sum(axis=1)
    session_years = dates.astype("datetime64[Y]")
    years = []
    for year in np.unique(session_years):
        is_in_year = session_years == year
        years.append(
            MembershipYear(
                year=year.item().year,
                mean_member_count=float(member_counts[is_in_year].mean()),
                joined_count=int((changes[is_in_year] > 0).sum()),
                left_count=int((changes[is_in_year] < 0).sum()),
                ended_count=int(has_ended[is_in_year].sum()),
            )
        )
    return MembershipHistory(
        dates=dates.astype(str).tolist(),
        member_counts=member_counts.tolist(),
        cumulative_counts=np.logical_or.accumulate(is_trading).sum(axis=1).tolist(),
        years=years,
        current_members=list(compress(symbols, is_trading[-1])),
    )


def _read_members(bars_path: Path) -> tuple[DateArray, BoolArray]:
    """Return the `dates` and the `member_mask` of stored bars, in a third of the time of building `Bars`."""
    from pyarrow import parquet

    table = parquet.ParquetFile(bars_path, pre_buffer=False).read(["date", "is_member"], use_threads=False)
    return table["date"].to_numpy().astype("datetime64[D]"), table["is_member"].to_numpy() != 0
