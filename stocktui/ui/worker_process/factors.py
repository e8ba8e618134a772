"""Factor analysis in the worker process, which keeps the latest data in memory."""

import threading
from collections.abc import Sequence

from stocktui.engine.config.factors import needs_industries
from stocktui.engine.core.cancellation import Cancel
from stocktui.engine.events import Emit
from stocktui.engine.expressions.parser import parse_factor
from stocktui.engine.expressions.syntax import ExpressionError, Factor
from stocktui.engine.reporting.factor_sample import EvaluatedFactor
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.workflows import factor_analysis
from stocktui.engine.workflows.factor_data import FactorData
from stocktui.ui.worker_process.factor_source import FactorDataSummary, FactorSource

_lock = threading.Lock()
# The data of the latest source, by its `id`.
_loaded_data: dict[str, FactorData] = {}


def load_data(source: FactorSource, emit: Emit, cancel: Cancel) -> FactorDataSummary:
    return _summarize_data(_get_data(source, (), emit, cancel))


def analyse_factors(
    source: FactorSource, definitions: Sequence[str], emit: Emit, cancel: Cancel
) -> tuple[FactorDataSummary, tuple[list[EvaluatedFactor], int] | ExpressionError]:
    """Return the data's summary with the result of `factor_analysis.analyse_factors`, or with its error."""
    factors = list(map(parse_factor, definitions))
    data = _get_data(source, factors, emit, cancel)
    try:
        return _summarize_data(data), factor_analysis.analyse_factors(data, factors, cancel)
    except ExpressionError as error:
        return _summarize_data(data), error


def make_factor_run(source: FactorSource, definition: str, emit: Emit, cancel: Cancel) -> RunDirectory:
    factor = parse_factor(definition)
    data = _get_data(source, [factor], emit, cancel)
    return factor_analysis.make_factor_run(data, factor, emit=emit, cancel=cancel)


def _summarize_data(data: FactorData) -> FactorDataSummary:
    return FactorDataSummary(data.config, dict(data.evaluator.fields), data.sample)


def _get_data(source: FactorSource, factors: Sequence[Factor], emit: Emit, cancel: Cancel) -> FactorData:
    """Return the data of `source`, waiting for another thread that is loading it.

    Industries are loaded on demand, so the sources are read again for the first of `factors` to use them.
    """
    factor_config = source.config.with_changes(expressions=tuple(factor.text for factor in factors))
    with _lock:
        data = _loaded_data.get(source.id)
        lacks_industries = needs_industries(factor_config) and not needs_industries((data or source).config)
        if data is None or lacks_industries:
            _loaded_data.clear()
            if (run := source.run) and not lacks_industries:
                warning = run.metadata.get("universe_warning")
                data = FactorData(list(run.iterate_bars(run.symbols)), source.config, warning)
            else:
                data = FactorData.load(factor_config if lacks_industries else source.config, (), emit, cancel)
            _loaded_data[source.id] = data
        return data
