"""The factors that were tried on the open data, and that data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from stocktui.engine.config.data import DataSettings
from stocktui.engine.config.training import LeakageSettings
from stocktui.engine.data.watchlists import resolve_source
from stocktui.ui.worker_process.client import call_in_worker
from stocktui.ui.worker_process.factor_source import FactorDataSummary, FactorSource
from stocktui.ui.worker_process.messages import WorkerCall

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.expressions.syntax import ExpressionError, Factor
    from stocktui.engine.reporting.factor_result import FactorAnalysis, FactorResult
    from stocktui.engine.reporting.factor_sample import EvaluatedFactor
    from stocktui.engine.storage.run_directory import RunDirectory
    from stocktui.ui.workers.tasks import BackgroundTask


# The settings, besides `DataSettings` and `LeakageSettings`, that affect the analysis of a factor.
_ANALYSIS_SETTINGS = (
    "execution", "test_start", "score_start", "score_end", "commission", "slippage", "market_rules",
    "stamp_duty", "transfer_fee", "groups",
)  # fmt: skip
# A run stores these with absolute paths.
_PATH_SETTINGS = ("sources", "universe", "benchmark", "groups")


def has_same_data(config: RunConfig, other: RunConfig) -> bool:
    """Return whether a factor's analysis is the same under both configs."""

    def resolve_paths(value: str | tuple[str, ...] | None) -> list[str]:
        return list(map(resolve_source, [value] if isinstance(value, str) else value or ()))

    settings = {*DataSettings.model_fields, *LeakageSettings.model_fields, *_ANALYSIS_SETTINGS}
    return all(
        name in _PATH_SETTINGS and resolve_paths(value) == resolve_paths(getattr(other, name))
        for name, value in config.get_differences(other).items()
        if name in settings
    )


class FactorDataLoader:
    """Calls on the data that the worker process loads for `source`. They block, so make them in a task."""

    def __init__(self, config: RunConfig, run: RunDirectory | None) -> None:
        self.source = FactorSource(config, run)
        self.data: FactorDataSummary | None = None
        self._tasks: list[BackgroundTask] = []

    @property
    def is_loading(self) -> bool:
        return self.data is None and bool(self._tasks)

    def load_data(self, task: BackgroundTask) -> None:
        self.data = self._call_function(task, "load_data")

    def analyse_factors(
        self, task: BackgroundTask, factors: Sequence[Factor]
    ) -> tuple[list[EvaluatedFactor], int] | ExpressionError:
        """Return the evaluated `factors` and the trial count, or the error about a field that is missing."""
        # `FactorSession.add_factors` needs this module in the UI thread, which must not wait for its import.
        import stocktui.engine.reporting.factor_result  # noqa: F401

        outcome: tuple[list[EvaluatedFactor], int] | ExpressionError
        self.data, outcome = self._call_function(
            task, "analyse_factors", [item.definition for item in factors]
        )
        return outcome

    def _call_function(self, task: BackgroundTask, name: str, *arguments: object) -> Any:
        call = WorkerCall(f"ui.worker_process.factors:{name}", self.source, *arguments)
        self._tasks.append(task)
        try:
            return call_in_worker(call, task.emit, task.cancel_event)
        finally:
            self._tasks.remove(task)


@dataclass(frozen=True, eq=False)
class FactorSession:
    """`analysis` has the verdicts on `factors`, newest first, and `selected_name` is the displayed one."""

    loader: FactorDataLoader
    factors: tuple[EvaluatedFactor, ...] = ()
    analysis: FactorAnalysis | None = None
    selected_name: str = ""

    @property
    def selected_factor(self) -> FactorResult | None:
        return self.analysis[self.selected_name] if self.analysis else None

    def applies_to(self, config: RunConfig) -> bool:
        return has_same_data(self.loader.source.config, config)

    def add_factors(
        self, new_factors: list[EvaluatedFactor], data: FactorDataSummary, trial_count: int
    ) -> Self:
        """Return a session with `new_factors`, which replace those with the same name or expression."""
        from stocktui.engine.reporting.factor_result import FactorAnalysis

        names = {factor.name for factor in new_factors}
        expressions = {factor.expression for factor in new_factors}
        kept = [
            item for item in self.factors if item.name not in names and item.expression not in expressions
        ]
        if self.analysis and self.analysis.sample.dates.tolist() != data.sample.dates.tolist():
            kept = []
        factors = (*new_factors, *kept)
        trial_count = max(trial_count, self.analysis.trial_count if self.analysis else 0)
        analysis = FactorAnalysis.from_factors(factors, data.sample, trial_count)
        return replace(self, factors=factors, analysis=analysis, selected_name=new_factors[0].name)
