"""Resolution of the `groups` setting to a table of each symbol's group, such as its industry."""

import pandas as pd

from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files.formats import read_file
from stocktui.engine.data.files.grouping import encode_labels
from stocktui.engine.data.files.layout import Layout, TextRows
from stocktui.engine.data.files.roles import find_group_column, find_roles
from stocktui.engine.data.files.table import CellTable, describe_header
from stocktui.engine.data.files.vocabulary import MISSING_VALUE_MARKERS
from stocktui.engine.data.membership import get_member_key
from stocktui.engine.data.universe import load_industries
from stocktui.engine.data.watchlists import find_existing_path
from stocktui.engine.events import Emit, ignore_event

_LAYOUT_HINT = "Write one stock on each line: symbol,group."


def load_groups(config: RunConfig, emit: Emit = ignore_event, cancel: Cancel | None = None) -> pd.DataFrame:
    """Return rows of `symbol`, `group`, `start_date` and `end_date`. A file has NaT for both dates."""
    if not (path := find_existing_path(str(config.groups))):
        if config.groups == "industry":
            return load_industries(config, emit, cancel)
        raise InputError(f"groups: there is no file {config.groups}.\n{_LAYOUT_HINT}")
    try:
        table = read_file(path, DataSettings(encoding=config.encoding), _find_layout)[0]
        return _read_group_table(table).assign(start_date=pd.NaT, end_date=pd.NaT)
    except InputError as error:
        raise InputError(f"The groups file {path}: {error}") from None


def _find_layout(rows: TextRows, settings: DataSettings) -> Layout:
    """The header is the first row that names a column. Without one, two columns are a symbol and a group."""
    for index, row in enumerate(rows):
        if sum(map(bool, row)) > 1 and (named_columns := _find_named_columns(list(row))):
            return Layout(list(row), index + 1, len(named_columns))
    width = max(map(len, rows), default=0)
    return Layout(["symbol", "group"] if width == 2 else [str(index + 1) for index in range(width)], 0, 0)


def _find_named_columns(header: list[str]) -> dict[str, int]:
    columns = {role: index for role, index in find_roles(header).column_indices.items() if role == "symbol"}
    group_index = find_group_column(header)
    return {**columns} if group_index is None else {**columns, "group": group_index}


def _read_group_table(table: CellTable) -> pd.DataFrame:
    columns = _find_named_columns(table.header)
    if len(table.header) == 2 and len(columns) == 1:
        columns = dict.fromkeys(("symbol", "group"), 1 - sum(columns.values())) | columns
    if len(columns) < 2:
        raise InputError(f"it needs a symbol and a group. {describe_header(table.header)}\n{_LAYOUT_HINT}")
    labels = {role: encode_labels(table.columns[index]) for role, index in columns.items()}
    frame = pd.DataFrame({role: pd.Index(texts, dtype=str)[codes] for role, (codes, texts) in labels.items()})
    has_group = (frame["group"] != "") & ~frame["group"].str.lower().isin(MISSING_VALUE_MARKERS)
    frame = frame[(frame["symbol"] != "") & has_group]
    if frame.empty:
        raise InputError(f"it gives no symbol a group.\n{_LAYOUT_HINT}")
    frame = frame.assign(key=frame["symbol"].map(get_member_key)).drop_duplicates(["key", "group"])
    if len(repeated := frame[frame["key"].duplicated()]):
        symbol, group = repeated.iloc[0][["symbol", "group"]]
        raise InputError(
            f"line {table.line_numbers[repeated.index[0]]} gives {symbol} a second group, {group}.\n"
            "Give each symbol one group."
        )
    return frame[["symbol", "group"]]
