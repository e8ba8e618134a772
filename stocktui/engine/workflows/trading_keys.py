"""The cache keys of backtests and of the results that are derived from them."""

from contextlib import suppress
from functools import cache
from importlib.metadata import version

import pandas as pd

from stocktui.engine.backtest.market_index import MarketIndex
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core.errors import StocktuiError
from stocktui.engine.core.hashing import compute_digest, compute_source_digest
from stocktui.engine.core.paths import get_package_directory
from stocktui.engine.storage.run_directory import RunDirectory

_LIBRARIES = ("bottleneck", "exchange-calendars", "numpy", "pandas", "piqp", "pyarrow", "scipy")
_INPUT_FILE_PATTERNS = ("predictions.parquet", "next.parquet", "bars/*.parquet")
_METADATA_KEYS = ("id", "markets", "universe_warning")


def compute_trading_key(run: RunDirectory, config: RunConfig, index: MarketIndex | None) -> str:
    """Return a digest of the code, the files of `run`, `config`, and the `index` and groups that it names.

    A file of the run is identified by its size and modification time, because reading it takes too long.
    """
    metadata = run.metadata
    file_states = sorted(
        (path.name, (status := path.stat()).st_size, status.st_mtime_ns)
        for pattern in _INPUT_FILE_PATTERNS
        for path in run.path.glob(pattern)
    )
    return compute_digest(
        _compute_code_digest(),
        [metadata.get(key) for key in _METADATA_KEYS],
        file_states,
        run.config.model_dump_json(),
        config.model_dump_json(),
        _hash_table(index and index.returns),
        _hash_table(_load_traded_groups(config)),
    )


@cache
def _compute_code_digest() -> str:
    source_digest = compute_source_digest(get_package_directory("stocktui.engine"))
    return compute_digest(source_digest, list(map(version, _LIBRARIES)))


def _load_traded_groups(config: RunConfig) -> pd.DataFrame | None:
    """Return the groups that the optimizer may read. A backtest that needs them reports any error."""
    if config.groups and config.strategy in ("auto", "optimized"):
        # Imported here because it loads the file readers and the vendors.
        from stocktui.engine.data.groups import load_groups

        with suppress(StocktuiError):
            return load_groups(config)
    return None


def _hash_table(table: pd.DataFrame | pd.Series | None) -> str:
    return "" if table is None else compute_digest(pd.util.hash_pandas_object(table).to_numpy())
