"""Parses factor definitions. Python's parser reads the text, and only the listed node types are accepted."""

import ast
import math
import re
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import zip_longest

from stocktui.engine.config.factor_libraries import MAX_FACTOR_COUNT, read_library
from stocktui.engine.core.errors import InputError
from stocktui.engine.expressions.fields import FIELDS
from stocktui.engine.expressions.operators import (
    CONSTANT_PARAMETERS,
    MORE_SERIES,
    OPERATORS,
    Operator,
    apply_operator,
)
from stocktui.engine.expressions.syntax import Call, ExpressionError, Factor, Field, Node, suggest_name

MAX_LENGTH = 10_000
MAX_DEPTH = 100
MAX_WINDOW = 2_520
MAX_ARGUMENT_COUNT = 11

_NAME_PREFIX = re.compile(r"\s*([^\W\d][\w.-]{0,99})\s*=(?!=)")
_TOKEN = re.compile(
    r"\$\{(?P<quoted>[^{}]+)\}|\$(?P<field>\w+)|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)|(?P<space>\s+)|(?P<symbol>[<>=!]=|[-+*/()<>,&|~])|(?P<invalid>.)"
)
_SYMBOL_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Power", ast.BitAnd: "And",
    ast.BitOr: "Or", ast.Invert: "Not", ast.Gt: "Gt", ast.GtE: "Ge", ast.Lt: "Lt", ast.LtE: "Le",
    ast.Eq: "Eq", ast.NotEq: "Ne",
}  # fmt: skip
_CHARACTER_HINTS = {
    "^": "Write a power as x ** y.",
    "=": "Compare with ==. A name before = starts with a letter and has no spaces.",
    "$": "Write a field as $close, or as ${market value} if its name has other characters.",
    "，": "Use the ASCII comma.",
    **dict.fromkeys("（）", "Use ASCII parentheses."),
    **dict.fromkeys("'\"", "There are no strings. The index is $benchmark_close or $benchmark_return."),
}
_WORD_HINTS = {"and": "(x) & (y)", "or": "(x) | (y)", "not": "~(x)", "if": "If(condition, x, y)"}
# The lowest and the highest value of each constant parameter.
_PARAMETER_RANGES = {"quantile": (0, 1), "fraction": (0, 0.5)}
_MIN_WINDOWS = {"Skew": 3, "Kurt": 4}


class _Parser:
    """Parses one expression, in which a bare name refers to one of `known_factors`."""

    def __init__(self, text: str, start: int, known_factors: Mapping[str, Factor]) -> None:
        self._text, self._start, self._known_factors = text, start, known_factors
        self._tokens = {token.start(): token for token in _TOKEN.finditer(text, start)}

    def parse_expression(self) -> tuple[Node, str]:
        """Return the syntax tree, and the text with each factor's name replaced by its expression."""
        try:
            tree = ast.parse(self._mask_tokens(), mode="eval")
        except SyntaxError as error:
            position = self._start + error.offset - 1 if error.offset else len(self._text)
            reason = "The expression is incomplete, or an operator or a comma is missing."
            raise ExpressionError(reason, self._text, min(position, len(self._text))) from None
        except RecursionError, MemoryError:
            raise self._build_depth_error(self._start) from None
        root = self._convert_node(tree.body, 0)
        if not isinstance(root, Call | Field):
            raise ExpressionError("The expression uses no field, such as $close.", self._text, self._start)
        return root, self._expand_names()

    def _mask_tokens(self) -> str:
        """Return ASCII text of the same length, in which Python sees no keyword and no unusual literal."""
        parts, open_positions = [], []
        for position, token in self._tokens.items():
            word, kind = token[0], token.lastgroup
            if kind == "invalid":
                reason = f"The character {word!r} is not allowed. {_CHARACTER_HINTS.get(word, '')}"
                raise ExpressionError(reason.strip(), self._text, position)
            if word in _WORD_HINTS:
                raise ExpressionError(
                    f"Write {_WORD_HINTS[word]} in place of {word!r}.", self._text, position
                )
            if word == "(":
                open_positions.append(position)
                if len(open_positions) > MAX_DEPTH:
                    raise self._build_depth_error(position)
            elif word == ")":
                if not open_positions:
                    raise ExpressionError("This parenthesis was never opened.", self._text, position)
                open_positions.pop()
            parts.append(word if kind == "symbol" else (" " if kind == "space" else "_") * len(word))
        if open_positions:
            raise ExpressionError("This parenthesis is never closed.", self._text, open_positions[-1])
        return "".join(parts)

    def _expand_names(self) -> str:
        parts = []
        for token in self._tokens.values():
            if token[0] in self._known_factors and not self._text[token.end() :].lstrip().startswith("("):
                parts.append(f"({self._known_factors[token[0]].text})")
            else:
                parts.append(" " if token.lastgroup == "space" else token[0])
        if sum(map(len, parts)) > MAX_LENGTH:
            reason = (
                f"With the factors that it names, the expression has more than {MAX_LENGTH:,} characters."
            )
            raise ExpressionError(reason, self._text, self._start)
        return "".join(parts)

    def _build_error(self, reason: str, node: ast.expr) -> ExpressionError:
        return ExpressionError(reason, self._text, self._start + node.col_offset)

    def _build_depth_error(self, position: int) -> ExpressionError:
        return ExpressionError(f"The expression is nested more than {MAX_DEPTH} deep.", self._text, position)

    def _get_token(self, node: ast.Name) -> re.Match[str]:
        token = self._tokens[self._start + node.col_offset]
        if len(token[0]) < len(node.id):
            raise ExpressionError("An operator or a comma is missing.", self._text, token.end())
        return token

    def _convert_node(self, node: ast.expr, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self._build_depth_error(self._start + node.col_offset)
        match node:
            case ast.Name():
                return self._convert_token(node)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._convert_node(operand, depth + 1)
            case ast.UnaryOp(ast.USub(), operand):
                return self._build_call(OPERATORS["Sub"], [0.0, self._convert_node(operand, depth + 1)], node)
            case ast.UnaryOp(symbol, operand):
                return self._convert_call(OPERATORS[_SYMBOL_OPERATORS[type(symbol)]], [operand], node, depth)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
                type(sign) in _SYMBOL_OPERATORS
            ):
                return self._convert_call(
                    OPERATORS[_SYMBOL_OPERATORS[type(sign)]], [left, right], node, depth
                )
            case ast.Compare():
                raise self._build_error("Put each comparison in parentheses, as in (x > 0) & (y > 0).", node)
            case ast.Call(ast.Name() as function, arguments, []):
                return self._convert_call(self._find_operator(function), arguments, node, depth)
        raise self._build_error(
            "This is not a field, a number, an arithmetic operation or an operator.", node
        )

    def _convert_token(self, node: ast.Name) -> Node:
        token = self._get_token(node)
        word = token[0]
        if token.lastgroup == "number":
            if not math.isfinite(float(word)):
                raise self._build_error("The number is too large.", node)
            return float(word)
        if token.lastgroup != "name":
            return Field(token["quoted"] or token["field"], self._text, token.start())
        if word in self._known_factors:
            return self._known_factors[word].root
        if word in OPERATORS:
            raise self._build_error(f"{word} needs its arguments: {OPERATORS[word].signature}.", node)
        hint = suggest_name(word, [*self._known_factors, *(f"${name}" for name in FIELDS)])
        raise self._build_error(f"There is no factor {word}.{hint or f' A column is written ${word}.'}", node)

    def _find_operator(self, node: ast.Name) -> Operator:
        name = self._get_token(node)[0]
        if name not in OPERATORS:
            raise self._build_error(f"There is no operator {name}.{suggest_name(name, OPERATORS)}", node)
        return OPERATORS[name]

    def _convert_call(self, operator: Operator, nodes: list[ast.expr], node: ast.expr, depth: int) -> Node:
        parameters = [name for name in operator.parameters if name != MORE_SERIES]
        max_count = MAX_ARGUMENT_COUNT if MORE_SERIES in operator.parameters else len(parameters)
        if not len(parameters) <= len(nodes) <= max_count:
            expected = f"{len(parameters)} to {max_count}" if max_count > len(parameters) else max_count
            reason = (
                f"{operator.signature} takes {expected} argument{'s' * (max_count > 1)}, not {len(nodes)}."
            )
            hint = " CSRank(x) ranks the day's members." if operator.name == "Rank" else ""
            raise self._build_error(reason + hint, node)
        arguments = [self._convert_node(argument, depth + 1) for argument in nodes]
        for index, parameter in enumerate(parameters):
            if parameter in CONSTANT_PARAMETERS:
                arguments[index] = self._check_constant(operator, parameter, arguments[index], nodes[index])
        return self._build_call(operator, arguments, node)

    def _check_constant(self, operator: Operator, parameter: str, value: Node, node: ast.expr) -> float:
        subject = f"The {parameter} of {operator.name}"
        if isinstance(value, Call | Field):
            hint = {"Max": " Greater(x, y) compares two series.", "Min": " Less(x, y) compares two series."}
            raise self._build_error(f"{subject} must be a number.{hint.get(operator.name, '')}", node)
        if value < 0 and parameter not in _PARAMETER_RANGES:
            raise self._build_error(f"{subject} is {value:g}, which would read later bars.", node)
        lowest, highest = _PARAMETER_RANGES.get(parameter, (0, MAX_WINDOW))
        if not lowest <= value <= highest:
            raise self._build_error(f"{subject} must be from {lowest} to {highest:,}, not {value:g}.", node)
        if parameter == "span" and value == 0:
            raise self._build_error(f"{subject} must be above 0.", node)
        if parameter not in ("window", "lag"):
            return value
        if not value.is_integer():
            reason = f"{subject} must be a whole number, not {value:g}. EMA(x, span) is the exponential mean."
            raise self._build_error(reason, node)
        if 0 < value < (min_window := _MIN_WINDOWS.get(operator.name, 1)):
            raise self._build_error(f"{subject} must be at least {min_window}, not {value:g}.", node)
        return int(value)

    def _build_call(self, operator: Operator, arguments: list[Node], node: ast.expr) -> Node:
        """Return the call, or its value if it is arithmetic on numbers."""
        if any(isinstance(argument, Call | Field) for argument in arguments):
            call = Call(operator, tuple(arguments))
            if call.depth > MAX_DEPTH:
                raise self._build_depth_error(self._start + node.col_offset)
            return call
        if operator.kind != "elementwise":
            raise self._build_error(f"{operator.name} needs a series, such as $close, not a number.", node)
        return float(apply_operator(operator, *arguments))


def parse_factor(definition: str, known_factors: Mapping[str, Factor] | None = None) -> Factor:
    """Parse `NAME=TEXT` or `TEXT`, which may name `known_factors`, or raise `ExpressionError`."""
    prefix = _NAME_PREFIX.match(definition)
    definition = definition.rstrip()
    start = len(definition) - len(definition[prefix.end() if prefix else 0 :].lstrip())
    if start == len(definition):
        raise ExpressionError(
            "The expression is empty. An example is $close / Ref($close, 5).", definition, start
        )
    if len(definition) - start > MAX_LENGTH:
        raise ExpressionError(
            f"The expression has {len(definition):,} characters. The limit is {MAX_LENGTH:,}."
        )
    root, text = _Parser(definition, start, known_factors or {}).parse_expression()
    factor = Factor(prefix[1] if prefix else text, text, root)
    if "industry" in text and not factor.name.startswith("_"):
        _reject_industry_values(root)
    return factor


def _reject_industry_values(node: Node) -> None:
    """Raise `ExpressionError` if `$industry`, whose codes are arbitrary, is used outside a group argument."""
    if isinstance(node, Call):
        for parameter, argument in zip_longest(node.operator.parameters, node.arguments):
            if parameter != "group":
                _reject_industry_values(argument)
    elif isinstance(node, Field) and node.name == "industry":
        reason = "$industry is a label, not a number. Use it as in GroupNeutralize(x, $industry)."
        raise ExpressionError(reason, node.text, node.position)


def parse_definitions(definitions: Iterable[str]) -> dict[str, Factor]:
    """Parse `definitions` by name, with the private ones. Each may name those before it."""
    factors: dict[str, Factor] = {}
    for definition in definitions:
        factor = parse_factor(definition, factors)
        if not factor.name.startswith("_"):
            _require_unique_name(factor, factors)
        factors[factor.name] = factor
        if len(factors) > MAX_FACTOR_COUNT:
            raise InputError(f"There are more than {MAX_FACTOR_COUNT:,} factors, which is the limit.")
    return factors


def _require_unique_name(factor: Factor, factors: Mapping[str, Factor]) -> None:
    if (other := factors.get(factor.name, factor)).root != factor.root:
        raise InputError(f"Two factors are named {factor.name}: {other.text} and {factor.text}. Rename one.")


_parse_library = cache(parse_definitions)


def load_factors(expressions: Iterable[str] = (), libraries: Iterable[str] = ()) -> list[Factor]:
    """Return the factors of `libraries`, which are names or paths, and then those of `expressions`.

    A definition whose name starts with an underscore only serves later ones, and is not returned.
    """
    groups = [*(_parse_library(read_library(name)) for name in libraries), parse_definitions(expressions)]
    factors: dict[str, Factor] = {}
    for factor in (factor for group in groups for factor in group.values()):
        if not factor.name.startswith("_"):
            _require_unique_name(factor, factors)
            factors[factor.name] = factor
    return list(factors.values())
