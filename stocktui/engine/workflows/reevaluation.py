"""Read a finished run's summary under the current verdict rules, trial count and settings."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core import paths
from stocktui.engine.evaluation.result_types import VERDICT_RULES_VERSION
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.summary_schema import RunSummary
from stocktui.engine.storage.trials import count_trials

SCORE_PERIOD_SETTINGS = ("score_start", "score_end")


def read_summary(run: RunDirectory) -> RunSummary:
    """Return the stored summary of `run`, recomputed if earlier verdict rules may have overstated it.

    A recomputed summary is cached outside the run directory, whose files are never rewritten.
    """
    stored = run.read_stored_summary()
    if stored.get("rules_version", 1) >= VERDICT_RULES_VERSION:
        return stored
    stored_json = json.dumps(stored)
    has_win = '"beats_baseline"' in stored_json
    if not (has_win or stored["shortcuts"] or stored["ranking"] or run.distorted):
        return _add_validity_keys(stored)
    cache_path = _get_cache_path(run.id, stored_json)
    with suppress(OSError, ValueError):
        return json.loads(cache_path.read_bytes())
    summary = _recompute_summary(run, run.config, stored)
    with suppress(OSError):
        paths.write_atomically(cache_path, json.dumps(summary))
    return summary


def get_current_summary(run: RunDirectory, config: RunConfig | None = None) -> RunSummary:
    """Return the summary of `run` with today's trial count, which includes trials made after the run.

    `config` may change the run's instant settings. It then counts as a trial, but this function does not
    record it: call `storage.trials.record_trial` for that.
    """
    config = config or run.config
    summary = read_summary(run)
    summary["tries"] = count_trials(run, config)
    if config.get_differences(run.config).keys().isdisjoint(SCORE_PERIOD_SETTINGS):
        return summary
    return _recompute_summary(run, config, summary)


def _recompute_summary(run: RunDirectory, config: RunConfig, previous: RunSummary) -> RunSummary:
    # Imported here because listing runs must not import pandas.
    from stocktui.engine.workflows.summary import summarize_run
    from stocktui.engine.workflows.tradable_table import read_tradable_table

    predictions, tradable_table = run.iterate_predictions(), read_tradable_table(run)
    return previous | summarize_run(run, predictions, config, previous["tries"], tradable_table)


def _get_cache_path(run_id: str, stored_json: str) -> Path:
    digest = hashlib.sha256(f"{VERDICT_RULES_VERSION} {run_id} {stored_json}".encode()).hexdigest()
    return paths.get_cache_directory() / "summaries" / f"{digest[:24]}.json"


def _add_validity_keys(summary: RunSummary) -> RunSummary:
    """Add the keys that version 1 of the rules did not store to `summary`, in place, and return it."""
    summary.update({"flaw": "", "distorted": [], "coarse_tick": []})
    symbol_verdicts = [verdict for verdicts in summary["symbols"].values() for verdict in verdicts.values()]
    for verdict in [*symbol_verdicts, *summary["verdicts"].values()]:
        verdict["flaw"] = ""
    return summary
