"""The comparison of displayed results, in the worker process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.reporting.backtest_result import BacktestResult
from stocktui.engine.reporting.comparison_result import Comparison
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import RunSummary
from stocktui.engine.workflows.compare import compare_variants
from stocktui.engine.workflows.reevaluation import get_current_summary
from stocktui.ui.worker_process.trading import get_backtest


@dataclass
class _Variant:
    """Implements `RunVariant`. `session_id` is as in `worker_process.trading`."""

    session_id: str
    run_directory: RunDirectory
    config: RunConfig

    @cached_property
    def summary(self) -> RunSummary:
        return get_current_summary(self.run_directory, self.config)

    @property
    def predictions(self) -> pd.DataFrame:
        return self.run_directory.predictions(models=[self.config.primary_model])

    @cached_property
    def backtest(self) -> BacktestResult:
        trial_count = self.summary["tries"]
        return get_backtest(
            self.session_id, self.run_directory, self.config, trial_count, with_capacity=False
        )


def compare_results(variants: Sequence[tuple[str, RunDirectory, RunConfig]]) -> Comparison:
    """Compare `variants`, each of which is a session id, its run and a config of that run."""
    return compare_variants([_Variant(*variant) for variant in variants])
