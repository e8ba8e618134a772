"""Write planned orders to a file. It imports no pandas, so a file name is checked at once."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from stocktui.engine.core.errors import InputError
from stocktui.engine.core.paths import write_if_changed

if TYPE_CHECKING:
    from stocktui.engine.reporting.order_result import OrdersResult
    from stocktui.engine.storage.run_directory import RunDirectory


def require_orders_path(path: Path, holdings_path: Path | None, label: str) -> None:
    """Raise `InputError` unless orders can be written to `path`, which the message calls `label`."""
    if path.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"{label} must end in .csv or .json; got {path}.")
    if holdings_path and path.resolve() == holdings_path.resolve():
        raise InputError(f"{label} would overwrite the holdings file {holdings_path}. Choose another name.")


def write_orders(run: RunDirectory, result: OrdersResult, path: Path) -> None:
    """Write `result` to `path`, as CSV or JSON by its suffix.

    A file with the same plan is left untouched, so that a program that watches it sends the orders once.
    """
    if path.suffix.lower() == ".csv":
        write_if_changed(path, result.to_csv().encode())
        return
    document = {"run_dir": str(run.path), **result.to_json()}
    with suppress(OSError, TypeError, ValueError):
        # The notes depend on the time of day.
        if json.loads(path.read_bytes()) | {"notes": document["notes"]} == document:
            return
    write_if_changed(path, json.dumps(document, indent=1).encode())
