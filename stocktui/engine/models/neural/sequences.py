"""Sequences of consecutive sessions: the inputs and the targets of a universe's networks."""

from collections.abc import Iterator, Sequence
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stocktui.engine.arrays import Floats32, Rows
from stocktui.engine.data.panel import Panel
from stocktui.engine.features.feature_table import build_hash_multipliers
from stocktui.engine.models.feature_scaler import FeatureScaler
from stocktui.engine.models.fold_data import FoldData

#: The first sessions of a sequence only warm up the network's state. Their outputs are not used.
WARM_UP_SESSIONS = 8
OUTPUT_SESSIONS = 24
SEQUENCE_LENGTH = WARM_UP_SESSIONS + OUTPUT_SESSIONS
SYMBOLS_PER_BATCH = 32
#: The output layer's result is multiplied by this. A calibrated forecast of a noisy target is so small that
#: the output kernel would otherwise have to be almost as small as one optimizer step.
OUTPUT_FACTOR = 0.3
#: The last two targets are the 1-session and the 5-session rank labels.
RANK_COLUMNS = slice(-2, None)
_MISSING_ROW = -1
# The session of each time step, relative to the first output session.
_SESSION_OFFSETS = np.arange(-WARM_UP_SESSIONS, OUTPUT_SESSIONS)
_ENCODING_BATCH_ROWS = 200_000
# The score's weights on the 1-session and the 5-session outputs. The second changes more slowly.
_SCORE_WEIGHTS = np.array([2 / 3, 1 / 3], np.float32)
# An input is the arcsinh of this multiple of its z-score, which limits the influence of extreme days.
_INPUT_GAIN = 1.5

_lookup_tables: WeakKeyDictionary[FeatureScaler, dict[tuple[str, ...], Floats32]] = WeakKeyDictionary()


def merge_rank_outputs(outputs: Floats32) -> Floats32:
    """Replace the two rank outputs by their weighted mean."""
    score = (outputs[..., RANK_COLUMNS] * _SCORE_WEIGHTS).sum(axis=-1, keepdims=True)
    return np.concatenate([outputs[..., : RANK_COLUMNS.start], score], axis=-1)


def _get_lookup_table(scaler: FeatureScaler, feature_names: tuple[str, ...]) -> Floats32:
    """Return the input for each (feature, bit pattern of a half-precision value).

    A lookup is several times as fast as scaling a value and computing its arcsinh.
    """
    tables = _lookup_tables.setdefault(scaler, {})
    if feature_names not in tables:
        values = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
        with np.errstate(invalid="ignore"):
            scaled = scaler.scale_values(values[:, None], list(feature_names))
        tables[feature_names] = np.ascontiguousarray(np.arcsinh(_INPUT_GAIN * scaled).T)
    return tables[feature_names]


class SequenceReader:
    """Reads the scaled features of a fold's table as sequences.

    A sequence is identified by a symbol index and by the index, in `panel.dates`, of its first output
    session. Its inputs are 0 on a session on which the symbol has no row.
    """

    def __init__(self, fold: FoldData) -> None:
        self._fold = fold
        self._panel: Panel = fold.table.panel

    def locate_rows(self, rows: Rows) -> tuple[Rows, Rows, Rows, Rows]:
        """Return the sequences that forecast `rows`, and where each row is in them.

        Output sessions start at multiples of `OUTPUT_SESSIONS`, so a row's sequence depends neither on
        the other requested rows nor on later sessions.

        Returns:
            The symbol index and the start session of each sequence, then the sequence index and the time
            step of each row.
        """
        date_indices = self._panel.date_indices[rows]
        offsets = date_indices % OUTPUT_SESSIONS
        keys, sequence_indices = np.unique(self._panel.row_cells[rows] - offsets, return_inverse=True)
        symbol_indices, start_sessions = np.divmod(keys, len(self._panel.dates))
        return symbol_indices, start_sessions, sequence_indices, WARM_UP_SESSIONS + offsets

    def find_rows(self, symbol_indices: Rows, start_sessions: Rows) -> Rows:
        """Return the table row for each (sequence, time step), or -1 where there is none."""
        return self._panel.find_rows(symbol_indices[:, None], start_sessions[:, None] + _SESSION_OFFSETS)

    def iterate_padded_batches(self, symbol_indices: Rows, start_sessions: Rows, size: int) -> Iterator[Rows]:
        """Yield `find_rows` for `size` sequences at a time. The last batch is filled with repeats.

        A constant batch size makes the rounding of an output independent of the other rows.
        """
        for batch in self._fold.iterate_batches(np.arange(len(symbol_indices)), size):
            padded = np.resize(batch, size)
            yield self.find_rows(symbol_indices[padded], start_sessions[padded])

    def read_inputs(self, sequence_rows: Rows, feature_names: Sequence[str]) -> Floats32:
        """Return the inputs for a result of `find_rows`, with the shape (sequence, time step, feature)."""
        table, names = self._fold.table, tuple(feature_names)
        bits = table.values[sequence_rows].view(np.uint16).take(table.get_column_indices(names), axis=-1)
        lookup_table = _get_lookup_table(self._fold.prepared.scaler, names)
        inputs = lookup_table.take(bits + np.arange(len(names)) * lookup_table.shape[1])
        inputs[sequence_rows == _MISSING_ROW] = 0
        return inputs

    def hash_inputs(self, sequence_rows: Rows, feature_names: Sequence[str]) -> NDArray[np.uint64]:
        """Return a hash of each sequence of `sequence_rows`. Equal hashes mean equal `read_inputs`."""
        table = self._fold.table
        multipliers = build_hash_multipliers(len(table.columns)) * np.isin(table.columns, feature_names)
        row_hashes = np.einsum("stf,f->st", table.values[sequence_rows].view(np.uint16), multipliers)
        # The time step makes the sum depend on the order of the rows.
        row_hashes += np.arange(1, SEQUENCE_LENGTH + 1, dtype=np.uint64)
        row_hashes = pd.util.hash_array(row_hashes.ravel()).reshape(row_hashes.shape)
        return row_hashes.sum(axis=1, where=sequence_rows != _MISSING_ROW)


class TargetSource(Protocol):
    def read_targets(self, rows: Rows) -> Floats32:
        """Return the targets of `rows` along a new last axis, with NaN where they may not be learnt."""


class SequenceTargets:
    """The encoded targets of the training rows of `fold`, which the samplers of its phases share."""

    def __init__(self, fold: FoldData) -> None:
        self._fold = fold
        # The encoder's last target is the first rank label, which is read from the table instead.
        width = len(fold.target_encoder.target_names) - 1
        # The extra last row is the one that `_MISSING_ROW` indexes.
        self._encoded = np.full((len(fold.table.panel) + 1, width), np.nan, np.float32)
        for batch in fold.iterate_batches(fold.train, _ENCODING_BATCH_ROWS):
            self._encoded[batch] = fold.targets(batch)[:, :-1]

    def read_targets(self, rows: Rows) -> Floats32:
        """Return the targets and then the rank labels of `rows`, with NaN for all but the training rows."""
        targets = np.concatenate([self._encoded[rows], self._fold.get_rank_labels(rows)], axis=-1)
        targets[np.isnan(targets[..., 0])] = np.nan
        return targets


class BatchSampler:
    """Draws batches whose only known targets are those of `rows`.

    `rows` are the training rows of `targets` on a range of sessions, in date order.
    """

    def __init__(self, panel: Panel, targets: TargetSource, rows: Rows) -> None:
        self._panel, self._targets, self._rows = panel, targets, rows
        self._first_session, self._last_session = panel.date_indices[rows[[0, -1]]].tolist()
        # The index in `rows` of each session's first row.
        self._session_offsets = np.append(0, np.bincount(panel.date_indices[rows]).cumsum())

    def draw_batch(self, rng: np.random.Generator) -> tuple[Rows, Floats32]:
        """Return the rows and the targets of random symbols over the same random range of sessions."""
        session = self._panel.date_indices[self._rows[rng.integers(len(self._rows))]]
        session_rows = self._rows[self._session_offsets[session] : self._session_offsets[session + 1]]
        symbol_indices = self._panel.symbol_indices[rng.permutation(session_rows)[:SYMBOLS_PER_BATCH]]
        # The range contains the drawn session, and is shifted to lie within the sessions of `rows`.
        latest_start = self._last_session - OUTPUT_SESSIONS + 1
        start_session = max(min(session - rng.integers(OUTPUT_SESSIONS), latest_start), self._first_session)
        rows = self._panel.find_rows(symbol_indices[:, None], start_session + _SESSION_OFFSETS)
        targets = self._targets.read_targets(rows[:, WARM_UP_SESSIONS:])
        targets[:, self._last_session - start_session + 1 :] = np.nan
        return rows, targets
