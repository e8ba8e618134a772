"""The immutable state from which every pane is drawn. Worker threads may read it without a lock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from stocktui.ui.key_bindings import get_key_label
from stocktui.ui.state.run_results import RunResults, call_worker_function

if TYPE_CHECKING:
    import pandas as pd

    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.data.bars import Bars
    from stocktui.engine.reporting.comparison_result import Comparison
    from stocktui.engine.reporting.factor_result import FactorResult
    from stocktui.engine.storage.experiment_directory import ExperimentDirectory
    from stocktui.engine.storage.run_directory import RunDirectory
    from stocktui.engine.workflows.audit import AuditResult
    from stocktui.ui.state.account import AccountInput
    from stocktui.ui.state.factor_session import FactorSession
    from stocktui.ui.state.live_run import LiveRun
    from stocktui.ui.state.training_history import TrainingHistory


class NoContentError(Exception):
    """The state lacks what a panel or handler requires. The message is displayed in place of the content."""


class StartupConfig(NamedTuple):
    """The settings that the first frame displays. It defers the import of `RunConfig`, which takes 0.1 s."""

    sources: tuple[str, ...]
    preset: str = "standard"
    leakage_options: tuple[str, ...] = ()


@dataclass(frozen=True)
class SweepState:
    """A sweep's `grid` (setting name -> values) and its runs, one per combination in row-major order."""

    grid: dict[str, list[str]]
    run_directories: list[RunDirectory]
    _scores_by_statuses: dict[tuple[str, ...], Comparison] = field(default_factory=dict)

    @property
    def combinations(self) -> list[tuple[tuple[int, str], ...]]:
        """For each run, the index and text of its value of each setting."""
        return list(product(*map(enumerate, self.grid.values())))

    def get_scores(self) -> Comparison:
        """Return the runs' scores, which are cached until the status of a run changes."""
        statuses = tuple(run_directory.status for run_directory in self.run_directories)
        if statuses not in self._scores_by_statuses:
            self._scores_by_statuses.clear()
            self._scores_by_statuses[statuses] = call_worker_function(
                "engine.workflows.compare:score_runs", self.run_directories
            )
        return self._scores_by_statuses[statuses]


@dataclass(frozen=True)
class ScenarioResult:
    """The `predictions` that the saved models of the run in `results` made from new or hypothetical bars."""

    title: str
    results: RunResults
    predictions: pd.DataFrame
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class AuditState:
    """The result of a look-ahead audit and the `sources` that it was run on."""

    sources: tuple[str, ...]
    result: AuditResult


@dataclass(frozen=True, eq=False)
class AppState:
    """Everything that the screen displays.

    Attributes:
        draft_config: The config of the next run. Opening a run replaces it with that run's config.
        base_config: The settings that the user chose, from which a newly opened source starts.
        keys: The user's key bindings by action id.
        preview: The bars, by symbol, of sources that were opened but not yet trained on.
        symbol: The selected symbol.
        model: The selected model. An empty string selects the primary model.
        fold: The index of the selected fold. None selects the latest fold.
        marked_runs: The paths of the runs that are marked in the History pane.
        experiments: The displayed experiment of each kind. The one that was opened last is last.
        compared: The runs under comparison. The first is the reference run.
    """

    draft_config: RunConfig
    base_config: RunConfig
    keys: Mapping[str, str] = field(default_factory=dict)
    preview: Mapping[str, Bars] = field(default_factory=dict)
    load_warnings: Sequence[str] = ()
    run: LiveRun | None = None
    results: RunResults | None = None
    symbol: str = ""
    model: str = ""
    fold: int | None = None
    error: str = ""
    history_filter: str = ""
    marked_runs: tuple[str, ...] = ()
    compared: tuple[RunResults, ...] = ()
    sweep: SweepState | None = None
    scenario: ScenarioResult | None = None
    experiments: Mapping[str, ExperimentDirectory] = field(default_factory=dict)
    audit: AuditState | None = None
    factor_session: FactorSession | None = None
    account: AccountInput | None = None

    @property
    def config(self) -> RunConfig:
        """The config of the displayed results, else of the displayed run, else of the next run."""
        if self.results:
            return self.results.config
        return self.run.config if self.run else self.draft_config

    @property
    def symbols(self) -> list[str]:
        if self.run is None:
            return list(self.preview)
        return self.run.metadata.get("symbols") or list(self.run.loaded)

    @property
    def is_universe_run(self) -> bool:
        return self.run is not None and self.run.is_universe

    @property
    def displayed_model(self) -> str:
        return self.model or self.config.primary_model

    def get_key_label(self, action: str) -> str:
        return get_key_label(action, self.keys)

    def get_selected_fold_value[T](self, values_by_fold: Mapping[int, T]) -> T | None:
        """Return the entry of the selected fold, or of the latest fold if none is selected."""
        return values_by_fold.get(max(values_by_fold, default=0) if self.fold is None else self.fold)

    def require_run(self) -> LiveRun:
        """Return the displayed run, or raise `NoContentError`."""
        if self.run is None:
            raise NoContentError(f"No run is open. Press {self.get_key_label('run')} to start one.")
        return self.run

    def require_factor(self) -> FactorResult:
        """Return the selected factor, or raise `NoContentError`."""
        if not (self.factor_session and (factor := self.factor_session.selected_factor)):
            raise NoContentError(f"No factor was tried yet. Press {self.get_key_label('factor')} to try one.")
        return factor

    def require_account(self) -> AccountInput:
        """Return the account for which orders are planned, or raise `NoContentError`."""
        if self.account is None:
            raise NoContentError(f"Press {self.get_key_label('orders')} to enter your holdings and cash.")
        return self.account

    def require_training_history(self) -> TrainingHistory:
        """Return the selected symbol's training history, or raise `NoContentError`."""
        return self.require_run().get_training_history(self.symbol)

    def require_results(self) -> RunResults:
        """Return the displayed run's results, or raise `NoContentError` if the run is not done."""
        run = self.require_run()
        if self.results is not None:
            return self.results
        if run.is_active:
            raise NoContentError("This appears when the run ends.")
        raise NoContentError(f"The run did not finish. Press {self.get_key_label('resume')} to resume it.")


class AppStateChanges(TypedDict, total=False):
    """The fields of `AppState` as keyword arguments, so that `StockApp.update_state` is type-checked."""

    draft_config: RunConfig
    base_config: RunConfig
    keys: Mapping[str, str]
    preview: Mapping[str, Bars]
    load_warnings: Sequence[str]
    run: LiveRun | None
    results: RunResults | None
    symbol: str
    model: str
    fold: int | None
    error: str
    history_filter: str
    marked_runs: tuple[str, ...]
    compared: tuple[RunResults, ...]
    sweep: SweepState | None
    scenario: ScenarioResult | None
    experiments: Mapping[str, ExperimentDirectory]
    audit: AuditState | None
    factor_session: FactorSession | None
    account: AccountInput | None
