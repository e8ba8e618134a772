"""Conversion of values and tables to JSON and CSV."""

import math
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, BinaryIO

from stocktui.engine.core.text import escape_spreadsheet_text

if TYPE_CHECKING:
    import pandas as pd

EXPORT_FORMATS = ("csv", "json", "html")


def to_json_value(value: Any) -> Any:
    """Convert `value` to JSON-compatible types: NaN and infinity become None, and dates ISO strings."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, date):
        return value.isoformat()[:10]
    return to_json_value(value.item()) if hasattr(value, "item") else value


def to_json_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return to_json_value(table.astype(object).where(table.notna(), None).to_dict("records"))


def format_csv(table: pd.DataFrame, leakage_options: Sequence[str] = ()) -> str:
    return _escape_table(table, leakage_options).to_csv(
        index=False, date_format="%Y-%m-%d", lineterminator="\n"
    )


def write_predictions_csv(
    table: pd.DataFrame, file: BinaryIO, leakage_options: Sequence[str] = (), *, include_header: bool = True
) -> None:
    """Write a predictions `table` to `file` as CSV, using Arrow, which is much faster than pandas."""
    import pyarrow as pa
    from pyarrow import csv

    escaped_table = _escape_table(table, leakage_options).astype(
        dict.fromkeys(("date", "origin_date"), "date32[pyarrow]")
    )
    csv.write_csv(
        pa.Table.from_pandas(escaped_table, preserve_index=False),
        file,
        csv.WriteOptions(include_header=include_header, quoting_header="none"),
    )


def _escape_table(table: pd.DataFrame, leakage_options: Sequence[str]) -> pd.DataFrame:
    """Escape text that a spreadsheet would evaluate, and list `leakage_options` in an extra column."""
    new_columns = {}
    for name, column in table.items():
        texts = column.dropna().unique() if column.dtype.kind == "O" else ()
        escaped_texts = {text: escape_spreadsheet_text(str(text)) for text in texts}
        if any(text != escaped for text, escaped in escaped_texts.items()):
            new_columns[name] = column.map(escaped_texts)
    if leakage_options:
        new_columns["shortcuts"] = " ".join(leakage_options)
    return table.assign(**new_columns)
