"""The syntax tree of an expression, and errors that point into its text."""

import difflib
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from unicodedata import east_asian_width

from stocktui.engine.core.errors import InputError
from stocktui.engine.data.files.vocabulary import GROUP_NAMES, normalize_name
from stocktui.engine.expressions.fields import FIELDS
from stocktui.engine.expressions.operators import Operator

# The number of characters that an error shows on each side of its position.
_EXCERPT_RADIUS = 36


class ExpressionError(InputError):
    """An expression is invalid. `reason` is the message without the excerpt of `text` at index `position`."""

    def __init__(self, reason: str, text: str = "", position: int = 0) -> None:
        self.reason, self.text, self.position = reason, text, position
        start, end = max(position - _EXCERPT_RADIUS, 0), position + _EXCERPT_RADIUS
        before, after = (
            "".join(character if character.isprintable() else " " for character in part)
            for part in (
                "..." * (start > 0) + text[start:position],
                text[position:end] + "..." * (end < len(text)),
            )
        )
        indent = sum(2 if east_asian_width(character) in "WF" else 1 for character in before)
        super().__init__(f"{reason}\n  {before}{after}\n  {' ' * indent}^" if text else reason)


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a question that names the closest of `known_names`, after a space, or "" if none is close."""
    names = {known.lower(): known for known in known_names}
    if "$industry" in names and normalize_name(name) in GROUP_NAMES:
        return " Did you mean $industry?"
    matches = difflib.get_close_matches(name.lower()[:100], names, n=1)
    return f" Did you mean {names[matches[0]]}?" if matches else ""


@dataclass(frozen=True)
class Field:
    """The series `$name`, which is written at index `position` of `text`."""

    name: str
    text: str = field(default="", compare=False)
    position: int = field(default=0, compare=False)


class Call:
    """An operator with its arguments. Equal subexpressions compare equal, however they are written.

    Attributes:
        depth: The number of nested operators.
        lookback: The number of earlier bars that a value can depend on, which may be infinite.
    """

    def __init__(self, operator: Operator, arguments: tuple[Node, ...]) -> None:
        self.operator, self.arguments = operator, arguments
        self._key = (operator.name, arguments)
        self._hash = hash(self._key)
        calls = [argument for argument in arguments if isinstance(argument, Call)]
        self.depth: int = 1 + max((call.depth for call in calls), default=0)
        self.lookback: float = max((call.lookback for call in calls), default=0)
        for parameter, argument in zip(operator.parameters, arguments, strict=False):
            if parameter in ("window", "lag", "span") and isinstance(argument, int | float):
                self.lookback += argument if argument and parameter != "span" else math.inf

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Call) and self._hash == other._hash and self._key == other._key


type Node = Call | Field | float


def walk_nodes(roots: Iterable[Node], visited: set[Node] | None = None) -> Iterator[Call | Field]:
    """Yield each distinct call and field under `roots` once, after its arguments."""
    visited = set() if visited is None else visited
    for node in roots:
        if isinstance(node, Call | Field) and node not in visited:
            visited.add(node)
            if isinstance(node, Call):
                yield from walk_nodes(node.arguments, visited)
            yield node


@dataclass(frozen=True)
class Factor:
    """A named expression. `text` refers to no other factor, and is also the `name` if none was given."""

    name: str
    text: str
    root: Node = field(repr=False, compare=False)

    @property
    def definition(self) -> str:
        """The factor as `--expression` accepts it."""
        return self.text if self.name == self.text else f"{self.name}={self.text}"

    @property
    def lookback(self) -> float:
        return self.root.lookback if isinstance(self.root, Call) else 0

    @property
    def field_names(self) -> set[str]:
        return {node.name for node in walk_nodes([self.root]) if isinstance(node, Field)}

    @property
    def is_cross_sectional(self) -> bool:
        calls = (node for node in walk_nodes([self.root]) if isinstance(node, Call))
        return any(call.operator.kind == "cross-sectional" for call in calls)


def require_fields(factors: Iterable[Factor], field_names: Collection[str]) -> None:
    """Raise `ExpressionError` if one of `factors` uses a field that is not in `field_names`."""
    for node in walk_nodes(factor.root for factor in factors):
        if isinstance(node, Field) and node.name not in field_names:
            if node.name in FIELDS:
                reason = f"${node.name} needs an index. Name one with --benchmark."
            else:
                names = [f"${name}" for name in field_names]
                hint = suggest_name(f"${node.name}", names) or f" The fields are {', '.join(names)}."
                reason = f"There is no field ${node.name}.{hint}"
            raise ExpressionError(reason, node.text, node.position)
