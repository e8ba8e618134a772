"""Features and labels of one or more symbols, with one row per symbol and date."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stocktui.engine.arrays import Floats, Floats32, Rows, to_date_array
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.data.bars import Bars
from stocktui.engine.data.panel import Panel
from stocktui.engine.features.candidates import (
    HAR_INPUTS,
    STATIONARY_ALIASES,
    WARM_UP_ROWS,
    compute_level_features,
    compute_stationary_features,
)
from stocktui.engine.features.factors import PRETRAINED_FACTORS
from stocktui.engine.features.labels import compute_labels, compute_price_path
from stocktui.engine.features.series_features import SERIES_ALIASES, SeriesFeatureCollector
from stocktui.engine.features.universe_rows import compute_universe_rows
from stocktui.engine.features.user_factors import add_user_factors, evaluate_symbol_factors

_HASH_BATCH_ROWS = 16_384
_GATHER_BATCH_ROWS = 50_000
# Replaces NaN before hashing, because NaN has many bit patterns.
_NAN_SENTINEL = 1e30


def build_hash_multipliers(column_count: int) -> NDArray[np.uint64]:
    """Return a fixed pseudorandom odd factor for each column, for a linear hash of a row's bit patterns."""
    return pd.util.hash_array(np.arange(1, column_count + 1)) | 1


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Feature values and labels for the rows of a `Panel`, addressed by row index.

    Attributes:
        panel: The symbol and date of each row. Rows are ordered by symbol and then by date.
        row_metadata: `symbol`, `origin_date`, `usable` and the columns of `compute_labels`.
        values: The row x feature matrix.
        columns: The feature names, in the order of `values`.
        candidates: The features that feature selection may choose from.
        aliases: Other names by which the `features` setting may refer to a column.
    """

    panel: Panel
    row_metadata: pd.DataFrame
    values: NDArray[np.floating[Any]]
    columns: list[str]
    candidates: list[str]
    aliases: Mapping[str, str]

    def get_metadata_column(self, name: str, rows: Rows) -> Floats:
        return self.row_metadata[name].to_numpy()[rows]

    def get_column_indices(self, names: Iterable[str]) -> list[int]:
        return [self._column_indices[name] for name in names]

    def get_features(self, rows: Rows, names: list[str]) -> Floats32:
        """Return the unscaled features `names`, with the shape `(*rows.shape, len(names))`."""
        column_indices = self.get_column_indices(names)
        # Gathering whole rows is faster, and batching keeps it from copying a large table at once.
        batches = np.array_split(rows, len(rows) // _GATHER_BATCH_ROWS + 1)
        return np.concatenate(
            [self.values[batch][..., column_indices] for batch in batches], dtype=np.float32
        )

    def get_window_rows(self, rows: Rows, length: int) -> Rows:
        """Return the `length` rows that end at each of `rows`, padded with the symbol's first row."""
        return self.panel.shift_rows(rows[:, None], np.arange(1 - length, 1))

    def get_previous_rows(self, rows: Rows) -> Rows:
        return self.panel.shift_rows(rows, -1)

    def get_first_rows(self, rows: Rows) -> Rows:
        """Return the first row of each row's symbol."""
        return self.panel.symbol_offsets[self.panel.symbol_indices[rows]]

    def get_last_rows(self) -> Rows:
        """Return the last row of each symbol, if that row is usable."""
        last_rows = self.panel.symbol_offsets[1:] - 1
        return last_rows[self.row_metadata["usable"].to_numpy()[last_rows]]

    def count_dates(self, rows: Rows) -> int:
        return len(np.unique(self.panel.date_indices[rows]))

    def count_rows_by_date(self, rows: Rows) -> Rows:
        """Return the number of `rows` on each of `panel.dates`."""
        return np.bincount(self.panel.date_indices[rows], minlength=len(self.panel.dates))

    def select_labelled_rows(self, rows: Rows) -> Rows:
        """Return those of `rows` whose actual return is known."""
        return rows[~np.isnan(self.get_metadata_column("actual_return", rows))]

    def extract_windows(self, last_rows: Rows, length: int) -> Self:
        """Return a copy of the windows that end at `last_rows`, each as a separate series of the panel."""
        rows = self.get_window_rows(last_rows, length).ravel()
        panel = Panel(
            dates=self.panel.dates,
            symbols=tuple(self.panel.symbols[index] for index in self.panel.symbol_indices[last_rows]),
            date_indices=self.panel.date_indices[rows],
            symbol_indices=np.repeat(np.arange(len(last_rows)), length),
        )
        row_metadata = self.row_metadata.iloc[rows].reset_index(drop=True)
        return replace(self, panel=panel, row_metadata=row_metadata, values=self.values[rows])

    @cached_property
    def row_hashes(self) -> NDArray[np.uint64]:
        """A hash, for each row, of the values that are known at its close."""
        hashes = self._hash_metadata()
        for feature in self.values.T:
            feature_hashes = pd.util.hash_array(np.nan_to_num(feature, nan=_NAN_SENTINEL))
            hashes = pd.util.hash_array(hashes + feature_hashes)
        return hashes

    @cached_property
    def _column_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.columns)}

    def _hash_metadata(self) -> NDArray[np.uint64]:
        known_values = self.row_metadata[["symbol", "origin_date", "close", "log_return"]]
        return pd.util.hash_pandas_object(known_values, index=False).to_numpy(copy=True)


@dataclass(frozen=True, eq=False)
class UniverseTable(FeatureTable):
    """A `FeatureTable` whose `panel.dates` are the sessions and whose `candidates` are ranked by date.

    `values` has half precision, which halves the memory and is finer than the noise in any input.
    `row_metadata` also has the columns `RANK_LABEL_HORIZONS`, and `trailing_return` over five bars.
    """

    def get_last_rows(self) -> Rows:
        """Return the usable rows of the last session."""
        rows = super().get_last_rows()
        return rows[self.panel.date_indices[rows] == len(self.panel.dates) - 1]

    @cached_property
    def row_hashes(self) -> NDArray[np.uint64]:
        hashes = self._hash_metadata()
        # A random linear hash reads each row once, whereas hashing by column would read it for each column.
        multipliers = build_hash_multipliers(len(self.columns))
        for start in range(0, len(hashes), _HASH_BATCH_ROWS):
            batch = slice(start, start + _HASH_BATCH_ROWS)
            hashes[batch] += self.values[batch].view(np.uint16) @ multipliers
        return hashes


@dataclass(frozen=True, eq=False)
class PoolTable(UniverseTable):
    """The table of a universe whose members never change, so a halted symbol keeps its last forecast."""

    def get_last_rows(self) -> Rows:
        return FeatureTable.get_last_rows(self)


@dataclass(frozen=True)
class _FeatureSet:
    compute_features: Callable[[Bars], pd.DataFrame]
    uses_adjusted_prices: bool
    non_candidates: frozenset[str]
    aliases: Mapping[str, str]


def _compute_price_level_features(bars: Bars) -> pd.DataFrame:
    """Return the papers' features, and the inputs that the volatility baselines need."""
    return compute_level_features(bars).assign(**compute_stationary_features(bars)[HAR_INPUTS])


def _compute_pretrained_features(bars: Bars) -> pd.DataFrame:
    """Return the stationary features, and the further inputs of the pretrained network."""
    inputs = evaluate_symbol_factors(bars, PRETRAINED_FACTORS)
    features = compute_stationary_features(bars).rename(columns={name: f"own_{name}" for name in inputs})
    return pd.concat([features, inputs], axis=1)


def _get_feature_set(config: RunConfig) -> _FeatureSet:
    if config.pretrained:
        return _FeatureSet(
            _compute_pretrained_features,
            uses_adjusted_prices=True,
            non_candidates=frozenset(factor.name for factor in PRETRAINED_FACTORS),
            aliases=STATIONARY_ALIASES,
        )
    if config.price_levels:
        return _FeatureSet(
            _compute_price_level_features,
            uses_adjusted_prices=False,
            # As in the first paper, the close is the target. It is an input only if `features` names it.
            non_candidates=frozenset({"close", *HAR_INPUTS}),
            aliases={"volume": "vol"},
        )
    return _FeatureSet(
        compute_stationary_features,
        uses_adjusted_prices=True,
        non_candidates=frozenset(),
        aliases=STATIONARY_ALIASES,
    )


def build_feature_table(symbol_bars: Iterable[Bars], config: RunConfig) -> FeatureTable:
    """Compute the features and labels of `symbol_bars`, which has one element unless `config` is pooled."""
    if config.pooled:
        return _build_universe_table(symbol_bars, config)
    (bars,) = symbol_bars
    return _build_symbol_table(bars, config)


def _build_universe_table(symbol_bars: Iterable[Bars], config: RunConfig) -> UniverseTable:
    collector = SeriesFeatureCollector(config.features)
    rows = compute_universe_rows(collector.collect_features(symbol_bars), config)
    names, values = collector.build_columns(rows.columns)
    if names:
        rows = rows._replace(
            values=np.hstack([rows.values, values]),
            columns=[*rows.columns, *names],
            candidates=[*rows.candidates, *names],
            aliases={**rows.aliases, **SERIES_ALIASES},
        )
    if config.universe:
        return UniverseTable(*rows)
    # As for a single symbol, a target that follows the symbol's last bar has no date yet.
    panel = rows.panel
    last_sessions = panel.date_indices[panel.symbol_offsets[1:] - 1]
    is_pending = panel.date_indices + config.days_ahead > last_sessions[panel.symbol_indices]
    rows.row_metadata["date"] = rows.row_metadata["date"].mask(is_pending)
    return PoolTable(*rows)


def _build_symbol_table(bars: Bars, config: RunConfig) -> FeatureTable:
    feature_set = _get_feature_set(config)
    features = add_user_factors(feature_set.compute_features(bars), bars, config)
    prices = compute_price_path(bars, feature_set.uses_adjusted_prices)
    if config.fill_calendar:
        features = features.resample("D").interpolate(limit_area="inside")
        prices = prices.resample("D").interpolate(limit_area="inside")
    metadata = compute_labels(prices, config.horizon, config.target).rename_axis("origin_date").reset_index()
    metadata["symbol"] = pd.Series(bars.symbol, metadata.index).astype("category")
    metadata["usable"] = metadata.index >= WARM_UP_ROWS
    if config.warm_up_until:
        metadata["usable"] &= metadata["origin_date"] >= pd.Timestamp(config.warm_up_until)
    panel = Panel.from_bar_dates({bars.symbol: to_date_array(metadata["origin_date"])})
    columns = list(features.columns)
    candidates = [name for name in columns if name not in feature_set.non_candidates]
    values = np.array(features, np.float32, order="C")
    return FeatureTable(panel, metadata, values, columns, candidates, feature_set.aliases)
