"""The log of a run's forward test: forecasts as they were made, and their outcomes.

The new forecasts of each daily update are one file that is never rewritten. Outcomes are stored separately.
"""

import os
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from stocktui.engine.core.paths import open_atomic_writer, write_if_changed
from stocktui.engine.core.prediction_schema import PREDICTION_COLUMNS
from stocktui.engine.data.bars import Bars
from stocktui.engine.evaluation.ranking_inputs import TRADABLE_RETURN_COLUMNS
from stocktui.engine.storage.forward_outcomes import (
    OUTCOME_COLUMNS,
    compute_pool_outcomes,
    compute_symbol_outcomes,
    get_forecast_deadline,
)
from stocktui.engine.storage.forward_report import get_record_directory
from stocktui.engine.storage.run_directory import RunDirectory

FORECAST_KEY = ["symbol", "origin_date"]
_FORECAST_FILE_PATTERN = "forecasts-*.parquet"


class ForwardTestLog:
    """Reads and writes the `record` directory of `run`, or with `is_replay` that of its replay."""

    def __init__(self, run: RunDirectory, *, is_replay: bool = False) -> None:
        self._run, self.is_replay = run, is_replay
        self.directory = get_record_directory(run, is_replay=is_replay)
        self._outcomes_path = self.directory / "outcomes.parquet"
        # A forecast file is never rewritten, so each is read once.
        self._forecasts_by_path: dict[Path, pa.Table] = {}

    def record_forecasts(
        self, forecasts: pd.DataFrame, markets: Mapping[str, str], now: datetime | None = None
    ) -> set[str]:
        """Store `forecasts`, and return the symbols whose forecast counts as live.

        Only the first forecast of a symbol from an origin date is stored. `markets` maps symbols to markets.
        """
        made_at = pd.Timestamp(now or datetime.now(UTC)).tz_convert(UTC)
        with self._run.get_lock("record"):
            stored = self._read_forecasts()
            stored = stored[stored["origin_date"] >= forecasts["origin_date"].min()]
            stored_keys, keys = _build_key_index(stored), _build_key_index(forecasts)
            live_symbols = set(stored.loc[stored["live"] & stored_keys.isin(keys), "symbol"])
            new = forecasts[~keys.isin(stored_keys)]
            if len(new):
                origins = list(zip(new["symbol"].map(markets), new["origin_date"], strict=True))
                is_live = {origin: made_at < get_forecast_deadline(*origin) for origin in set(origins)}
                new = new.assign(live=[is_live[origin] for origin in origins])
                self._write_forecasts(new, made_at)
                live_symbols.update(new.loc[new["live"], "symbol"])
        return live_symbols

    def record_replayed_forecasts(self, forecasts: pd.DataFrame) -> None:
        """Store the `forecasts` of a replay, none of which is live."""
        self._write_forecasts(forecasts.assign(live=False), pd.Timestamp.now(UTC))

    def record_outcomes(self, all_bars: Collection[Bars]) -> None:
        """Store the outcome of each stored forecast whose target date is in `all_bars`."""
        with self._run.get_lock("record"):
            keys = self._read_forecasts()[FORECAST_KEY].drop_duplicates()
            keys = keys[keys["symbol"].isin([bars.symbol for bars in all_bars])]
            if keys.empty:
                return
            compute = compute_pool_outcomes if self._run.config.pooled else compute_symbol_outcomes
            outcomes = compute(keys, all_bars, self._run.config)
            if (stored := self._read_outcomes()) is not None:
                # A vendor's correction also corrects the score, but a withdrawn bar removes no outcome.
                outcomes = pd.concat([stored, outcomes]).groupby(FORECAST_KEY).last().reset_index()
            outcomes = outcomes.sort_values(FORECAST_KEY).sort_index(axis=1)
            write_if_changed(self._outcomes_path, outcomes.to_parquet(index=False))

    def read_table(self) -> pd.DataFrame:
        """Return every stored forecast with `made_at`, `live`, and its outcome if that is known."""
        table = self._read_forecasts()
        if (outcomes := self._read_outcomes()) is None:
            return table
        matched = table[FORECAST_KEY].merge(outcomes, how="left", on=FORECAST_KEY)
        table = table.assign(**{name: matched[name].fillna(table[name]) for name in OUTCOME_COLUMNS})
        if "deadline" in matched and len(table):
            table["live"] &= ~(table["made_at"] >= matched["deadline"])
        return table

    def read_tradable_table(self) -> pd.DataFrame | None:
        """Return a universe's tradable returns as `evaluation.ranking_inputs` describes them, else None."""
        if (outcomes := self._read_outcomes()) is None or TRADABLE_RETURN_COLUMNS[1] not in outcomes:
            return None
        return outcomes.reindex(columns=["symbol", "date", *TRADABLE_RETURN_COLUMNS.values()])

    def list_distorted_symbols(self) -> list[str]:
        """Return the symbols that have an outcome computed from distorted bars."""
        outcomes = self._read_outcomes()
        if outcomes is None or "distorted" not in outcomes:
            return []
        return sorted(set(outcomes.loc[outcomes["distorted"].eq(True), "symbol"]))

    def _write_forecasts(self, forecasts: pd.DataFrame, made_at: pd.Timestamp) -> None:
        table = forecasts[PREDICTION_COLUMNS].assign(made_at=made_at, live=forecasts["live"])
        file_number = len(list(self.directory.glob(_FORECAST_FILE_PATTERN))) + 1
        name = f"forecasts-{made_at:%Y%m%dT%H%M%S}-{file_number:06}.parquet"
        with open_atomic_writer(self.directory / name) as file:
            file.write(table.to_parquet(index=False))
            # Unlike every other file, a live forecast cannot be computed again after a power failure.
            file.flush()
            os.fsync(file.fileno())

    def _read_forecasts(self) -> pd.DataFrame:
        paths = sorted(self.directory.glob(_FORECAST_FILE_PATTERN))
        if not paths:
            types = {"live": bool, "date": "datetime64[us]", "origin_date": "datetime64[us]"}
            return pd.DataFrame(columns=[*PREDICTION_COLUMNS, "made_at", "live"]).astype(types)
        for path in paths:
            if path not in self._forecasts_by_path:
                self._forecasts_by_path[path] = self._run.read_file(path, _read_arrow_table)
        tables = [self._forecasts_by_path[path] for path in paths]
        table: pd.DataFrame = pa.concat_tables(tables, promote_options="permissive").to_pandas()
        return table

    def _read_outcomes(self) -> pd.DataFrame | None:
        if not self._outcomes_path.exists():
            return None
        return self._run.read_file(self._outcomes_path, pd.read_parquet)


def _read_arrow_table(path: Path) -> pa.Table:
    return parquet.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False)


def _build_key_index(table: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(table[FORECAST_KEY])
