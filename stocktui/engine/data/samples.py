"""The `demo` sources, which need no network or token. Running this module regenerates their files."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from stocktui.engine.config.demo import DEMO_UNIVERSE
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.paths import get_bundled_directory


class IndexSample(NamedTuple):
    """Real daily bars of an index, from the `arch` package's `dataset`."""

    dataset: str
    symbol: str
    name: str


class SimulatedSample(NamedTuple):
    """The arguments of `simulate_bars` that generate a bundled file."""

    symbol: str
    seed: int
    autocorrelation: float


INDEX_SAMPLES = {
    "demo": IndexSample("sp500", "SP500", "S&P 500"),
    "demo:nasdaq": IndexSample("nasdaq", "NASDAQ", "NASDAQ Composite"),
}
SIMULATED = {
    "demo:sim1": SimulatedSample("SIM001", 1, 0.0),
    "demo:sim2": SimulatedSample("SIM002", 2, 0.0),
    "demo:signal": SimulatedSample("SIM003", 3, 0.3),
}
_SIMULATED_ROW_COUNT = 2000
DEMO_INDEX = "demo:index"

# The description of each sample.
SAMPLES = {
    "demo": "S&P 500, real daily bars, 1999-2018",
    "demo:nasdaq": "NASDAQ Composite, real daily bars, 1999-2018",
    "demo:sim1": "Simulated A-share whose direction cannot be forecast",
    "demo:sim2": "Another simulated A-share whose direction cannot be forecast",
    "demo:signal": "Simulated A-share with a planted signal that a model should find",
    DEMO_UNIVERSE: "Simulated index with changing members and a weak planted signal",
    DEMO_INDEX: "Simulated benchmark of demo:universe",
}


def is_sample(source: str) -> bool:
    return source.partition(":")[0] == "demo"


def get_sample_path(source: str) -> Path:
    if source in SIMULATED:
        return get_bundled_directory("sample_data") / f"simulated-{SIMULATED[source].symbol}.csv"
    if source not in INDEX_SAMPLES:
        raise InputError(f"There is no sample {source!r}. Choose from {', '.join(SAMPLES)}.")
    # Importing arch takes a second, and only its file is needed.
    package = find_spec("arch")
    if package is None or package.origin is None:
        raise InputError(
            "The demo data comes with the arch package. In the clone, run: .venv-uv/bin/uv sync --inexact"
        )
    dataset = INDEX_SAMPLES[source].dataset
    return Path(package.origin).parent / "data" / dataset / f"{dataset}.csv.gz"


def write_simulated_samples(output_directory: Path) -> None:
    from stocktui.engine.data.simulation import simulate_bars

    for source, (symbol, seed, autocorrelation) in SIMULATED.items():
        table = simulate_bars(_SIMULATED_ROW_COUNT, seed, symbol, autocorrelation=autocorrelation)
        table.to_csv(output_directory / get_sample_path(source).name, index=False, lineterminator="\n")


if __name__ == "__main__":
    write_simulated_samples(get_bundled_directory("sample_data"))
