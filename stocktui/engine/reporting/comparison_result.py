"""The result of comparing runs. The first run is the reference."""

from dataclasses import dataclass, field

from stocktui.engine.evaluation.result_types import VerdictResult
from stocktui.engine.storage.run_metadata import RunStatus
from stocktui.engine.storage.summary_schema import DifferenceEntry

FORECAST_SCORES = (
    "rmse_ratio",
    "r2",
    "accuracy",
    "accuracy_gained",
    "log_loss_saved",
    "qlike_saved",
    "coverage",
)
RANKING_SCORES = ("reachable_rank_ic", "rank_ic")
UNIVERSE_SCORES = ("reachable_rank_ic", "rank_icir", "over_baseline")
TRADING_SCORES = ("total_return", "sharpe", "deflated_sharpe")
# The scores that the tables and the JSON of `compare` and `sweep` can show, in order.
TABULATED_SCORES = (*FORECAST_SCORES, *RANKING_SCORES, *TRADING_SCORES)
# Those of a comparison with a universe run, which leads with the ranking.
_TABULATED_UNIVERSE_SCORES = (*UNIVERSE_SCORES, *FORECAST_SCORES, *TRADING_SCORES)


@dataclass(frozen=True, kw_only=True)
class ComparedRun:
    """One run of a comparison. The fields from `scores` on are empty unless its status is "done"."""

    id: str
    name: str
    status: RunStatus
    # The text of the run's value of each setting that varies between the runs.
    settings: dict[str, str]
    # The primary model's scores by metric key.
    scores: dict[str, float | None] = field(default_factory=dict)
    primary_model: str = ""
    leakage_options: list[str] = field(default_factory=list)
    invalid_reason: str = ""
    is_universe: bool = False
    has_survivorship_bias: bool = False
    results: dict[str, VerdictResult] = field(default_factory=dict)
    # Significance tests against the reference run, by target and, between universe runs, for "ranking".
    differences: dict[str, DifferenceEntry] = field(default_factory=dict)
    trading_difference: DifferenceEntry | None = None

    def to_json(self) -> dict[str, object]:
        score_keys = _TABULATED_UNIVERSE_SCORES if self.is_universe else TABULATED_SCORES
        document: dict[str, object] = {
            "id": self.id,
            "name": self.name,
            "status": self.status,
            "settings": self.settings,
            "scores": {key: value for key, value in self.scores.items() if key in score_keys},
        }
        if self.status == "done":
            document |= {
                "headline": self.primary_model,
                "shortcuts": self.leakage_options,
                "mark": self.invalid_reason,
                "results": self.results,
            }
        if self.is_universe:
            document["survivorship_bias"] = self.has_survivorship_bias
        if self.differences:
            document["differences"] = self.differences
        return document


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """`same_baselines` is false if the runs' baselines differ, which makes their scores incomparable."""

    varied_settings: list[str]
    runs: list[ComparedRun]
    same_baselines: bool

    @property
    def score_keys(self) -> list[str]:
        """The tabulated scores for which at least one run has a value."""
        keys = _TABULATED_UNIVERSE_SCORES if any(run.is_universe for run in self.runs) else TABULATED_SCORES
        return [key for key in keys if any(run.scores.get(key) is not None for run in self.runs)]

    def to_json(self) -> dict[str, object]:
        return {
            "settings": self.varied_settings,
            "scores": self.score_keys,
            "runs": [run.to_json() for run in self.runs],
            "same_baselines": self.same_baselines,
        }
