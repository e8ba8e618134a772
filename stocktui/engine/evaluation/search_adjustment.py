"""The correction of a tuned run's wins for the search that chose its settings.

On noise, a search shrinks a model toward its baseline, which removes the estimation error that makes the
defaults lose. Uncorrected, the tuned model would therefore win by chance more often than the defaults do.
"""

from collections.abc import Mapping
from dataclasses import replace

from stocktui.engine.evaluation.rank_ic import RankingEvaluation
from stocktui.engine.evaluation.result_types import Target
from stocktui.engine.evaluation.run_evaluation import RunEvaluation
from stocktui.engine.evaluation.significance import SIGNIFICANCE_LEVEL
from stocktui.engine.evaluation.verdicts import Verdict


def adjust_for_search(evaluation: RunEvaluation, trial_counts: Mapping[str, int]) -> RunEvaluation:
    """Withdraw each win that fails a Bonferroni correction for its count in `trial_counts`.

    The keys of `trial_counts` are the targets and "ranking".
    """

    def adjust_verdict(verdict: Verdict) -> Verdict:
        trial_count = trial_counts.get(verdict.target, 1)
        p_value = min(trial_count * verdict.gain.p_above, 1)
        if verdict.result != "beats_baseline" or p_value < SIGNIFICANCE_LEVEL:
            return verdict
        gain = replace(verdict.gain, p_above=p_value)
        return replace(verdict, result="no_evidence", gain=gain, search_trial_count=trial_count)

    def adjust_family(family: dict[str, dict[Target, Verdict]]) -> dict[str, dict[Target, Verdict]]:
        return {
            name: {target: adjust_verdict(verdict) for target, verdict in verdicts.items()}
            for name, verdicts in family.items()
        }

    return replace(
        evaluation,
        model_verdicts=adjust_family(evaluation.model_verdicts),
        symbol_verdicts=adjust_family(evaluation.symbol_verdicts),
        ranking=evaluation.ranking and _adjust_ranking(evaluation.ranking, trial_counts.get("ranking", 1)),
    )


def _adjust_ranking(ranking: RankingEvaluation, trial_count: int) -> RankingEvaluation:
    withdrawn = {
        model: replace(item, result="no_evidence")
        for model, item in ranking.by_model.items()
        if item.result == "beats_baseline" and trial_count * item.p_above >= SIGNIFICANCE_LEVEL
    }
    ranking = replace(ranking, by_model=ranking.by_model | withdrawn)
    if ranking.model in withdrawn:
        return replace(ranking, result="no_evidence", search_trial_count=trial_count)
    return ranking
