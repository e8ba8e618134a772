"""A bounded cache of computed results, which are dataclasses of plain values, arrays and tables.

An entry is a ZIP archive of a JSON document and of the Arrow and NumPy files to which it refers. Reading one
verifies its checksums and unpickles nothing.
"""

import io
import json
import sys
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date
from enum import Enum
from typing import Any

import numpy as np
import pandas as pd

from stocktui.engine.core import paths
from stocktui.engine.storage.checkpoints import trim_directory

_MAX_MEGABYTES = 256
_DOCUMENT_NAME = "result.json"
# Only the dataclasses, named tuples and enumerations of these packages are constructed from a file.
_RESULT_PACKAGES = tuple(
    f"stocktui.engine.{name}." for name in ("backtest", "evaluation", "reporting", "risk")
)


def read_or_compute[T](key: str, compute: Callable[[], T]) -> T:
    """Return the result stored under `key`, which must be a digest of all that `compute` depends on.

    A missing or damaged entry is computed and stored. A cache that cannot be written costs only time.
    """
    path = paths.get_cache_directory() / "results" / f"{key}.zip"
    # A damaged archive can raise almost any exception type, depending on the byte that changed.
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        result: T = _decode_value(json.loads(archive.read(_DOCUMENT_NAME)), archive)
        with suppress(OSError):
            path.touch()
        return result
    result = compute()
    with suppress(OSError):
        with paths.open_atomic_writer(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_DOCUMENT_NAME, json.dumps(_encode_value(result, archive)))
        trim_directory(path.parent, _MAX_MEGABYTES)
    return result


def _encode_value(value: Any, archive: zipfile.ZipFile) -> Any:
    """Return `value` as a JSON scalar or a list [kind, *parts]. Tables and arrays are added to `archive`."""

    def encode_items(kind: str, items: Any) -> list[Any]:
        return [kind, *(_encode_value(item, archive) for item in items)]

    type_name = f"{type(value).__module__}:{type(value).__name__}"
    match value:
        case Enum():
            return encode_items(type_name, [value.value])
        case None | str() | int() | float():
            return value
        case pd.DataFrame() | np.ndarray():
            buffer, name = io.BytesIO(), str(len(archive.namelist()))
            if isinstance(value, pd.DataFrame):
                value.to_feather(buffer, compression="zstd")
            else:
                np.save(buffer, value, allow_pickle=False)
            archive.writestr(name, buffer.getvalue())
            return [type(value).__name__, name]
        case np.datetime64() | date():
            return [type(value).__name__, str(value)]
        case np.generic():
            return value.item()
        case dict():
            return encode_items("dict", value.items())
        case tuple() if hasattr(value, "_fields"):
            return encode_items(type_name, [dict(zip(value._fields, value, strict=True))])
        case list() | tuple():
            return encode_items(type(value).__name__, value)
        case _:
            return encode_items(type_name, [{item.name: getattr(value, item.name) for item in fields(value)}])


def _decode_value(document: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(document, list):
        return document
    kind, parts = document[0], [_decode_value(part, archive) for part in document[1:]]
    match kind:
        case "DataFrame":
            return pd.read_feather(io.BytesIO(archive.read(parts[0])))
        case "ndarray":
            return np.load(io.BytesIO(archive.read(parts[0])), allow_pickle=False)
        case "datetime64":
            return np.datetime64(parts[0])
        case "date":
            return date.fromisoformat(parts[0])
        case "dict":
            return dict(parts)
        case "list":
            return parts
        case "tuple":
            return tuple(parts)
    result_type = _find_result_type(*kind.split(":"))
    return result_type(parts[0]) if issubclass(result_type, Enum) else result_type(**parts[0])


def _find_result_type(module_name: str, name: str) -> Any:
    """Return a type of a module that is already imported. Raise `TypeError` unless it is plain data."""
    found = getattr(sys.modules[module_name], name)
    if found.__module__.startswith(_RESULT_PACKAGES) and (
        is_dataclass(found) or issubclass(found, tuple | Enum)
    ):
        return found
    raise TypeError(f"{module_name}.{name} is not a result type.")
