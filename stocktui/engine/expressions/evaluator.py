"""Evaluates factors on the member rows of a list of `Bars`."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stocktui.engine.arrays import Floats
from stocktui.engine.core.concurrency import map_ahead, resolve_thread_count
from stocktui.engine.core.errors import InputError
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.panel import Panel
from stocktui.engine.expressions.array_cache import ArrayCache
from stocktui.engine.expressions.blocks import Block, BlockEvaluator, SymbolSpan, count_uses, group_spans
from stocktui.engine.expressions.cross_sections import CrossSections
from stocktui.engine.expressions.fields import FIELDS, MarketSeries, SymbolColumns, get_field_name
from stocktui.engine.expressions.operators import CONSTANT_PARAMETERS, apply_operator
from stocktui.engine.expressions.parser import parse_factor
from stocktui.engine.expressions.syntax import Call, Factor, Node, require_fields

DEFAULT_CACHE_BYTES = 256 << 20
# Python code between the NumPy calls holds the GIL, so further threads gain little.
_MAX_THREAD_COUNT = 4

type BlockConsumer = Callable[[Block, Iterator[Floats]], None]


class NoMemberError(InputError):
    """No symbol has a bar on which it is a member."""


def _list_cross_sectional_calls(roots: Sequence[Node]) -> list[Call]:
    """Return the cross-sectional calls under `roots` that are not within another one."""
    calls = (node for node in count_uses(roots) if isinstance(node, Call))
    return [call for call in calls if call.operator.kind == "cross-sectional"]


class FactorEvaluator:
    """Evaluates factors on `symbol_bars`, and caches up to `cache_bytes` of their subexpressions.

    A `lookback` that is at least `Factor.lookback` of every factor saves the work on earlier bars. A block
    has `lookahead` bars after each symbol's last member bar, from which labels can be computed.
    `threads` is the setting of that name.

    Attributes:
        panel: The rows of every result: each symbol's bars on which it is a member, in the order of
            `symbol_bars`. A symbol without such a bar is omitted.
        extra_names: The sorted names of the sources' extra columns.
        fields: The description of each field that an expression can use, by its name without `$`.
    """

    def __init__(
        self,
        symbol_bars: Iterable[Bars],
        cache_bytes: int = DEFAULT_CACHE_BYTES,
        lookback: float = math.inf,
        lookahead: int = 0,
        threads: int | None = None,
    ) -> None:
        self._threads = threads
        symbols = [symbol for symbol in map(SymbolColumns, symbol_bars) if symbol.is_member.any()]
        if not symbols:
            raise NoMemberError("No symbol has a bar on a date on which it is in the universe.")
        self.panel = Panel.from_bar_dates(
            {symbol.bars.symbol: symbol.dates[symbol.is_member] for symbol in symbols}
        )
        self._market = MarketSeries(symbols, self.panel.dates)
        self._cross_sections = CrossSections(self.panel)
        self._cache = ArrayCache(cache_bytes)
        spans = []
        for index, symbol in enumerate(symbols):
            first_bar, last_bar = np.flatnonzero(symbol.is_member)[[0, -1]].tolist()
            bars = slice(
                int(max(first_bar - lookback, 0)), min(last_bar + 1 + lookahead, len(symbol.bars.frame))
            )
            spans.append(SymbolSpan(symbol, bars, self.panel.get_symbol_rows(index)))
        self._span_groups = group_spans(spans)
        self.extra_names = sorted(set().union(*(symbol.extra_names for symbol in symbols)))
        self.fields = {
            name: description
            for name, description in FIELDS.items()
            if self._market.has_benchmark or not name.startswith("benchmark_")
        } | dict.fromkeys(map(get_field_name, self.extra_names), "A column of the source")

    def evaluate_factor(self, factor: Factor | str) -> Floats:
        """Return the value of `factor` on each row of `panel`. A value is finite or NaN."""
        return self.evaluate_all([parse_factor(factor) if isinstance(factor, str) else factor], float)[:, 0]

    def evaluate_all(self, factors: Sequence[Factor], dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """Return the row x factor matrix, whose columns are contiguous. Shared subexpressions run once."""
        self.require_fields(factors)
        return self._evaluate_nodes([factor.root for factor in factors], dtype, {}).T

    def consume_blocks(self, factors: Sequence[Factor], consume: BlockConsumer) -> None:
        """Call `consume`, in threads, with each block and its matrix of each of `factors`.

        Each block's bars are released after the call, so the evaluator cannot be used again. To save
        memory, the results of cross-sectional calls have single precision.
        """
        self.require_fields(factors)
        roots = [factor.root for factor in factors]
        cross_sections: dict[Node, Any] = {}
        for call in _list_cross_sectional_calls(roots):
            cross_sections[call] = self._compute_cross_section(call, {}).astype(np.float32)
        self._cross_sections = CrossSections(self.panel)
        self._map_blocks(roots, consume, cross_sections, release=True)
        del self._span_groups

    def require_fields(self, factors: Iterable[Factor]) -> None:
        """Raise `ExpressionError` if one of `factors` uses a field that is not in `fields`."""
        require_fields(factors, self.fields)

    def _evaluate_nodes(
        self, roots: Sequence[Node], dtype: DTypeLike, cross_sections: dict[Node, Floats]
    ) -> NDArray[Any]:
        results = np.empty((len(roots), len(self.panel)), dtype)

        def store_block(block: Block, matrices: Iterator[Floats]) -> None:
            for result, matrix in zip(results, matrices, strict=True):
                with np.errstate(over="ignore"):
                    converted = matrix.take(block.cells).astype(dtype, copy=False)
                converted[np.isinf(converted)] = np.nan
                result[block.rows] = converted

        self._map_blocks(roots, store_block, cross_sections)
        return results

    def _map_blocks(
        self,
        roots: Sequence[Node],
        consume: BlockConsumer,
        cross_sections: dict[Node, Floats],
        release: bool = False,
    ) -> None:
        """Evaluate `roots` by block, after adding the calls that need all symbols to `cross_sections`."""
        use_counts = count_uses(roots)
        for call in _list_cross_sectional_calls(roots):
            if call not in cross_sections:
                compute_values = partial(self._compute_cross_section, call, cross_sections)
                cross_sections[call] = self._cache.load_array(call, compute_values)

        def evaluate_spans(spans: list[SymbolSpan]) -> None:
            block = Block(spans, self._market)
            evaluator = BlockEvaluator(block, use_counts, cross_sections, self._cache)
            consume(block, map(evaluator.read_matrix, roots))
            if release:
                spans.clear()

        thread_count = resolve_thread_count(self._threads) if len(self._span_groups) > 1 else 1
        list(map_ahead(evaluate_spans, self._span_groups, min(thread_count, _MAX_THREAD_COUNT)))

    def _compute_cross_section(self, call: Call, cross_sections: dict[Node, Floats]) -> Floats:
        series_count = len(call.arguments) - len(CONSTANT_PARAMETERS.intersection(call.operator.parameters))
        series = self._evaluate_nodes(call.arguments[:series_count], float, cross_sections)
        return apply_operator(call.operator, self._cross_sections, *series, *call.arguments[series_count:])
