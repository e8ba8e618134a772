"""The weights that a universe run saves for `--pretrained`, as plain data."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

#: Increase it when the network's inputs, layers or outputs change. Other versions are not loaded.
WEIGHTS_FORMAT_VERSION = 1
_BINARY_FIELDS = ("content", "linear_kernel", "graph")


@dataclass(frozen=True)
class PretrainedWeights:
    """The network of one fold of a universe run.

    Attributes:
        cutoff: The ISO date on or before which every training label ends.
        unit_count: The width of each layer.
        member_count: The number of networks whose outputs are averaged.
        content: Their flat weight vectors, as little-endian 32-bit floats.
        linear_kernel: The input x output matrix of a linear term that is added to their mean, likewise.
        graph: The ONNX graph of the forward pass, with which a stock's run needs no TensorFlow.
    """

    cutoff: str
    unit_count: int
    member_count: int
    content: bytes = field(repr=False)
    linear_kernel: bytes = field(repr=False)
    # Its node names differ between exports.
    graph: bytes = field(repr=False, compare=False)

    def to_values(self) -> dict[str, Any]:
        texts = {name: base64.b64encode(getattr(self, name)).decode() for name in _BINARY_FIELDS}
        return {**vars(self), **texts, "format": WEIGHTS_FORMAT_VERSION}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Invert `to_values`. Raise `ValueError` if `values` has another format or lacks a key."""
        with suppress(KeyError, TypeError):
            if values["format"] == WEIGHTS_FORMAT_VERSION:
                fields: dict[str, Any] = values | {
                    name: base64.b64decode(values[name]) for name in _BINARY_FIELDS
                }
                del fields["format"]
                return cls(**fields)
        raise ValueError(f"The weights are not in format {WEIGHTS_FORMAT_VERSION}.")


@dataclass(frozen=True)
class PretrainedBase:
    """The networks of the universe run `run_id`, in order of their cutoffs.

    `market` is the market of its symbols, and `symbol_count` is their number.
    """

    run_id: str
    market: str
    symbol_count: int
    networks: tuple[PretrainedWeights, ...]

    def to_json(self) -> str:
        return json.dumps({**vars(self), "networks": [network.to_values() for network in self.networks]})

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        """Invert `to_json`. Raise `ValueError` if `text` is damaged."""
        match json.loads(text):
            case {
                "run_id": str(run_id),
                "market": str(market),
                "symbol_count": int(symbol_count),
                "networks": [_, *_] as networks,
            }:
                return cls(run_id, market, symbol_count, tuple(map(PretrainedWeights.from_values, networks)))
        raise ValueError("The text lacks run_id, market, symbol_count or networks.")
