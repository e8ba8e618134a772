"""The trial log: how many configs and factors were evaluated on the same symbols and test dates.

Selecting the best of many trials biases a result upward, so verdicts and backtests report the count.
Each trial is a small content-addressed file outside the run directories. Processes therefore need no lock,
and deleting a run does not lower the count.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Self

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core import paths
from stocktui.engine.data.symbols import get_symbol_key
from stocktui.engine.storage.run_directory import RunDirectory
from stocktui.engine.storage.searched_settings import count_search_trials

# These settings do not affect a result, so they are not part of the trial hash.
_UNHASHED_SETTINGS = frozenset({"sources", "preset", "scheduler", "threads", "cache_mb"})

# The settings that format 1 hashed. Any change to this set invalidates every stored trial hash.
_FORMAT_1_SETTINGS = frozenset({
    "models", "start", "end", "columns", "date_order", "decimal", "encoding", "sheet", "duplicates", "symbol",
    "market", "offline", "horizon", "target", "big_fall", "big_rise", "test_start", "refit", "holdout",
    "window", "warm_up_until", "pooled", "seed", "features", "keep", "drop_share", "selection_forest",
    "selection_trees", "selection_splits", "epochs", "patience", "batch_size", "learning_rate", "ensemble",
    "lstm_units", "tcn_filters", "tcn_kernel", "tcn_dropout", "deep_layers", "deep_units", "deep_dropout",
    "deep_lstm_rival", "forest_trees", "stack_trees", "cascade_trees", "cascade_layers", "cascade_width",
    "direction_cascade", "score_start", "score_end", "strategy", "trade_model", "threshold",
    "target_volatility", "top_k", "trade_every", "rebalance_band", "capital", "commission", "min_commission",
    "slippage", "dividend_tax", "market_rules", "fill_calendar", "fit_on_all_rows", "stack_in_sample",
    "cascade_on_test", "price_levels",
})  # fmt: skip


def hash_config(config: RunConfig, symbols: Iterable[str]) -> str:
    """Return the trial hash of `config`. For a pooled model it also covers the pool's `symbols`.

    A setting newer than format 1 is hashed only if it differs from its default, so adding a setting
    leaves the stored hashes valid.
    """
    non_default = {
        name for name, field in type(config).model_fields.items() if getattr(config, name) != field.default
    }
    settings = config.model_dump(
        mode="json", include={*_FORMAT_1_SETTINGS, *(non_default - _UNHASHED_SETTINGS)}
    )
    return _hash_text(json.dumps([settings, sorted(symbols) if config.pooled else []], sort_keys=True))


class TrialScope:
    """The `symbols` and dates of a trial. Trials count together if they share a symbol and a date."""

    def __init__(self, symbols: Iterable[str], first_date: date | str, last_date: date | str) -> None:
        self.symbols = sorted(symbols)
        self.first_date, self._last_date = _format_iso_date(first_date), _format_iso_date(last_date)

    def write_entry(self, hashes: Mapping[str, str | list[str]]) -> None:
        """Log `hashes`, which has a `config` or a list of `factors`."""
        entry = {**hashes, "symbols": self.symbols, "first": self.first_date, "last": self._last_date}
        text = json.dumps(entry)
        path = _get_trials_directory() / f"{_hash_text(text)}.json"
        with suppress(OSError):  # A full disk must not prevent a result from being shown.
            if not path.exists():
                paths.write_atomically(path, text)

    def read_hashes(self) -> tuple[set[str], set[str]]:
        """Return the config hashes and the factor hashes that were logged with an overlapping scope."""
        config_hashes: set[str] = set()
        factor_hashes: set[str] = set()
        symbol_keys = set(map(get_symbol_key, self.symbols))
        for path in _get_trials_directory().glob("*.json"):
            with suppress(OSError, ValueError, KeyError):
                entry = json.loads(path.read_bytes())
                dates_overlap = entry["first"] <= self._last_date and self.first_date <= entry["last"]
                if dates_overlap and not symbol_keys.isdisjoint(map(get_symbol_key, entry["symbols"])):
                    if "factors" in entry:
                        factor_hashes.update(entry["factors"])
                    else:
                        config_hashes.add(entry["config"])
        return config_hashes, factor_hashes


class Trial:
    """One config, evaluated on `symbols` from `first_date` to `last_date`."""

    def __init__(
        self, config: RunConfig, symbols: Iterable[str], first_date: date | str, last_date: date | str
    ) -> None:
        self._scope = TrialScope(symbols, first_date, last_date)
        self._config = config
        self._config_hash = hash_config(config, self._scope.symbols)
        self._known_hashes = {self._config_hash}
        self._min_count = 1

    @classmethod
    def from_run(cls, run: RunDirectory, config: RunConfig) -> Self:
        """Return the trial of a finished `run` under `config`, which may change its instant settings."""
        summary, metadata = run.read_stored_summary(), run.metadata
        first_date = summary["first_date"] or metadata["created"]
        last_date = summary["last_date"] or metadata["created"]
        trial = cls(config, metadata["markets"], first_date, last_date)
        # A run that was copied from another machine has no entries in this machine's trial log.
        trial._known_hashes.add(hash_config(run.config, metadata["markets"]))
        trial._min_count = summary["tries"]
        return trial

    def record(self) -> None:
        """Add this trial to the log. Recording it again changes nothing."""
        self._scope.write_entry({"config": self._config_hash})

    def count(self) -> int:
        """Return the number of distinct configs and factors on any of these symbols and dates, with this one.

        Factors count, because one that was chosen on these dates biases the model that uses it.
        """
        config_hashes, factor_hashes = self._scope.read_hashes()
        return max(len(config_hashes | self._known_hashes) + len(factor_hashes), self._min_count)

    def count_search_trials(self) -> dict[str, int]:
        """Return the `search_trials` of a run's metadata."""
        return count_search_trials(self._config, self._scope.symbols, self._scope.first_date)


def record_factor_trials(scope: TrialScope, expressions: Iterable[str], execution: str) -> int:
    """Log each of the normalised `expressions`, and return the number of factors tried in `scope`."""
    new_hashes = {_hash_text(json.dumps([expression, execution])) for expression in expressions}
    scope.write_entry({"factors": sorted(new_hashes)})
    _, factor_hashes = scope.read_hashes()
    return len(factor_hashes | new_hashes)


def record_trial(run: RunDirectory, config: RunConfig | None = None) -> None:
    """Log that the finished `run` was evaluated under `config`, by default its own."""
    Trial.from_run(run, config or run.config).record()


def count_trials(run: RunDirectory, config: RunConfig | None = None) -> int:
    """Return the current trial count of `run` under `config`, by default its own. Writes nothing."""
    return Trial.from_run(run, config or run.config).count()


def update_trial_count(run: RunDirectory) -> None:
    """Store the current trial count in the finished `run`, after the later runs of its experiment."""
    summary, trial_count = run.read_stored_summary(), count_trials(run)
    if summary["tries"] != trial_count:
        run.update_metadata(tries=trial_count)
        paths.write_atomically(run.path / "summary.json", json.dumps({**summary, "tries": trial_count}))


def _get_trials_directory() -> Path:
    return paths.get_data_directory() / "tries"


def _format_iso_date(value: date | str) -> str:
    return str(value)[: len("YYYY-MM-DD")]


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
