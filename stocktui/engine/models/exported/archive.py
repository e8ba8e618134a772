"""Reading and writing skops archives of plain data, and reading their exported estimators, without skops.

Importing skops imports every estimator of scikit-learn, which takes longer than the rest of a forecast.
"""

import io
import json
import zipfile
from typing import Any

import numpy as np

from stocktui.engine.models.exported.runtime import ExportedEstimator

type SchemaNode = dict[str, Any]

SCHEMA_FILENAME = "schema.json"
# The key of an estimator's node that names the archive member with its ONNX graph.
GRAPH_KEY = "onnx_file"
# Stands for the module of the project's classes, so that they can move.
STORED_MODULE = "stocktui"
_PROTOCOL = {"protocol": 2, "_skops_version": "0.16.0"}


def write_attributes(name: str, attributes: dict[str, Any], format_version: int) -> bytes:
    """Return the archive of an object of class `name`. Raise `TypeError` unless `attributes` are plain."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as members:
        root = _build_node("ObjectNode", name, STORED_MODULE, content=_write_node(attributes, members))
        members.writestr(SCHEMA_FILENAME, json.dumps({**root, **_PROTOCOL, "format_version": format_version}))
    return content.getvalue()


def read_attributes(
    archive: bytes, format_version: int, *, with_estimators: bool = True
) -> dict[str, Any] | None:
    """Return the attributes of the object in `archive`, with an `ExportedEstimator` for each estimator.

    Return None if the archive is corrupt, has another `format_version`, or holds any other object.
    Without `with_estimators`, an estimator counts as such an object.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as members:
            if not with_estimators and any(member.endswith(".onnx") for member in members.namelist()):
                return None
            root = json.loads(members.read(SCHEMA_FILENAME))
            if root.get("format_version") != format_version:
                return None
            return _read_node(root["content"], members) or {}
    except zipfile.BadZipFile, LookupError, OSError, NotImplementedError, TypeError, ValueError:
        return None


def _write_node(value: Any, members: zipfile.ZipFile) -> SchemaNode:
    class_name = type(value).__name__
    if type(value) in (bool, float, int, str, type(None)):
        return _build_node("JsonNode", "str", content=json.dumps(value), is_json=True)
    if type(value) in (list, tuple):
        items = [_write_node(item, members) for item in value]
        return _build_node(f"{class_name.title()}Node", class_name, content=items)
    if type(value) is dict and all(type(key) is str for key in value):
        key_types = _build_node("ListNode", "list", content=[_build_node("TypeNode", "str")] * len(value))
        items_by_key = {key: _write_node(item, members) for key, item in value.items()}
        return _build_node("DictNode", class_name, content=items_by_key, key_types=key_types)
    if (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype != object:
        filename = f"{len(members.filelist)}.npy"
        with members.open(filename, "w") as file:
            np.save(file, value, allow_pickle=False)
        return _build_node("NdArrayNode", class_name, "numpy", type="numpy", file=filename)
    raise TypeError(f"Only skops can store a {class_name}.")


def _build_node(loader: str, class_name: str, module: str = "builtins", **fields: Any) -> SchemaNode:
    return {"__loader__": loader, "__class__": class_name, "__module__": module, **fields}


def _read_node(node: SchemaNode, members: zipfile.ZipFile) -> Any:
    match node["__loader__"], node["__class__"]:
        case "JsonNode", _:
            return json.loads(node["content"])
        case "ListNode", "list":
            return [_read_node(item, members) for item in node["content"]]
        case "TupleNode", "tuple":
            return tuple(_read_node(item, members) for item in node["content"])
        case "DictNode", "dict" if all(key["__class__"] == "str" for key in node["key_types"]["content"]):
            return {key: _read_node(item, members) for key, item in node["content"].items()}
        case "NdArrayNode", class_name:
            array = np.load(io.BytesIO(members.read(node["file"])), allow_pickle=False)
            return array if class_name == "ndarray" else array[()]
        case "ObjectNode", _ if GRAPH_KEY in node:
            classes = node["content"]["content"].get("classes_")
            return ExportedEstimator(members.read(node[GRAPH_KEY]), classes and _read_node(classes, members))
    raise TypeError(f"Only skops can load a {node['__class__']}.")
