"""The factor workflow: analyse expressions without training, and write them out or make a run of one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from stocktui.engine.arrays import Floats32
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.hashing import compute_digest
from stocktui.engine.core.paths import open_atomic_writer
from stocktui.engine.core.text import format_list
from stocktui.engine.events import Emit, Note, ignore_event
from stocktui.engine.expressions.parser import load_factors
from stocktui.engine.expressions.syntax import Call, Factor, Field, Node
from stocktui.engine.reporting.factor_result import FactorAnalysis
from stocktui.engine.reporting.factor_sample import EvaluatedFactor
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.trials import TrialScope, record_factor_trials
from stocktui.engine.workflows.factor_data import FactorData
from stocktui.engine.workflows.factor_library import add_to_library

# Factors are computed in batches of at most this many values, which take 256 MB.
_MAX_BATCH_VALUE_COUNT = 2**26
# This many leading values identify a factor that reads an extra column.
_TRIAL_VALUE_COUNT = 200
_KEY_COLUMNS = ("date", "symbol")


def run_factor_analysis(
    config: RunConfig,
    *,
    frames: Sequence[pd.DataFrame] = (),
    keep_values: bool = False,
    output_path: Path | None = None,
    library_name: str | None = None,
    make_run: bool = False,
    run_path: Path | None = None,
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
) -> FactorAnalysis:
    """Analyse the `expressions` and `libraries` of `config` on its sources and `frames`.

    The raw values are returned if `keep_values`, and written to `output_path` if that is given. The factors
    are added to the saved library `library_name`. `make_run` turns the only factor into a run, whose
    directory is `run_path` or a new one.
    """
    factors = load_factors(config.expressions, config.libraries)
    keep_values |= output_path is not None
    _validate_request(factors, keep_values, output_path, make_run)
    data = FactorData.load(config, frames, emit, cancel)
    data.evaluator.require_fields(factors)
    if library_name is not None:
        path = add_to_library(library_name, factors)
        emit(Note(f"Saved in {path}. Use it with --library {library_name}."))
    columns: dict[str, Floats32] = {}
    evaluated, trial_count = analyse_factors(data, factors, cancel, columns if keep_values else None)
    analysis = FactorAnalysis.from_factors(evaluated, data.sample, trial_count)
    if keep_values:
        analysis = replace(analysis, values=_build_value_table(data, columns))
    if output_path and analysis.values is not None:
        with open_atomic_writer(output_path) as file:
            analysis.values.to_parquet(file, index=False, use_dictionary=["symbol"])
    if make_run:
        analysis = replace(analysis, run=make_factor_run(data, factors[0], run_path, frames, emit, cancel))
    return analysis


def analyse_factors(
    data: FactorData,
    factors: Sequence[Factor],
    cancel: Cancel | None = None,
    values_by_name: dict[str, Floats32] | None = None,
) -> tuple[list[EvaluatedFactor], int]:
    """Analyse `factors` on loaded `data`, and return them with the number of factors ever tried on it.

    Each factor's raw values are added to `values_by_name`, if that is given.
    """
    evaluated, trial_keys = [], []
    for factor, values in _generate_values(data, factors, cancel):
        evaluated.append(data.analyse_values(factor, values))
        trial_keys.append(_build_trial_key(data, factor, values))
        if values_by_name is not None:
            values_by_name[factor.name] = values
    sample = data.sample
    scope = TrialScope(sample.symbols, str(sample.dates[0]), str(sample.dates[-1]))
    return evaluated, record_factor_trials(scope, trial_keys, sample.execution)


def make_factor_run(
    data: FactorData,
    factor: Factor,
    run_path: Path | None = None,
    frames: Sequence[pd.DataFrame] = (),
    emit: Emit = ignore_event,
    cancel: Cancel | None = None,
) -> RunDirectory:
    """Return a run whose scores are the values of `factor`. `frames` are those that `data` was read from."""
    from stocktui.engine.workflows.score_import import import_scores

    values = data.evaluator.evaluate_all([factor])[:, 0]
    return import_scores(
        _build_value_table(data, {"score": values}),
        data.config.with_changes(expressions=(), libraries=()),
        origin=factor.definition,
        leakage=data.analyse_values(factor, values).leakage or None,
        output_directory=run_path,
        frames=frames,
        emit=emit,
        cancel=cancel,
    )


def _validate_request(
    factors: Sequence[Factor], keep_values: bool, output_path: Path | None, make_run: bool
) -> None:
    """Raise `InputError` for what would otherwise fail only after the data is read."""
    names = [factor.name for factor in factors]
    if not factors:
        raise InputError(
            "No factor was given. Name one, as in --expression 'reversal=Ref($close, 5) / $close', "
            "or a library, as in --library alpha158."
        )
    if make_run and len(factors) > 1:
        raise InputError(f"A run takes one factor, not {format_list(names)}. Give only one expression.")
    if keep_values and (clashes := [name for name in names if name in _KEY_COLUMNS]):
        raise InputError(f"The table of values already has a column {clashes[0]}. Rename that factor.")
    if output_path and (output_path.suffix.lower() != ".parquet" or output_path.is_dir()):
        raise InputError(f"The values are written as Parquet, so {output_path} must be a .parquet file.")


def _generate_values(
    data: FactorData, factors: Sequence[Factor], cancel: Cancel | None
) -> Iterator[tuple[Factor, Floats32]]:
    evaluator = data.evaluator
    evaluator.require_fields(factors)
    for batch in batched(factors, max(_MAX_BATCH_VALUE_COUNT // len(evaluator.panel), 1), strict=False):
        for item in zip(batch, evaluator.evaluate_all(batch).T, strict=True):
            raise_if_cancelled(cancel)
            yield item


def _build_trial_key(data: FactorData, factor: Factor, values: Floats32) -> str:
    """Return the identity of a trial. Rewriting an extra column changes it, but appending rows does not."""
    key = _format_node(factor.root)
    if data.list_extra_columns(factor):
        key += compute_digest(values[np.isfinite(values)][:_TRIAL_VALUE_COUNT])
    return key


def _format_node(node: Node) -> str:
    """Return the same text for every spelling of an expression."""
    if isinstance(node, Call):
        return f"{node.operator.name}({','.join(map(_format_node, node.arguments))})"
    return f"${node.name}" if isinstance(node, Field) else repr(float(node))


def _build_value_table(data: FactorData, columns: dict[str, Floats32]) -> pd.DataFrame:
    panel = data.evaluator.panel
    keys = {
        "date": panel.dates.astype("datetime64[us]")[panel.date_indices],
        "symbol": pd.Index(panel.symbols).take(panel.symbol_indices),
    }
    return pd.DataFrame({**keys, **columns}, copy=False)
