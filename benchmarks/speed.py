"""Compare stocktui's wall time and error with those of peer libraries on the same jobs, with empty caches.

Usage: .venv/bin/python benchmarks/speed.py 601318.SH.csv 000001.SZ.csv [--only JOB ...] [--seeds N ...]
It needs psutil: .venv-uv/bin/uv pip install psutil

On first use, uv installs darts and neuralforecast (Python 3.14) and deep-forest (Python 3.9) in separate
virtual environments. The Keras script and RFECV use stocktui's environment. Every job may use all cores.
"""

import argparse
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from process_timing import STOCKTUI_COMMAND, compile_bytecode, measure_process
from screen import measure_first_frame
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFECV
from sklearn.model_selection import TimeSeriesSplit, train_test_split
from terminal_session import APP_ARGUMENTS, DEFAULT_TERMINAL_SIZE, open_terminal_session

import stocktui
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.features.candidates import compute_level_features
from stocktui.engine.model_selection.feature_elimination import RecursiveFeatureEliminator
from stocktui.engine.models.feature_selection import build_ranking_forest

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
PEER_SCRIPT_DIRECTORY = BENCHMARK_DIRECTORY / "peers"
PEER_REQUIREMENTS = {
    "torch": ["torch==2.13.0", "darts==0.48.*", "pytorch-lightning", "neuralforecast==3.3.*"],
    "forest": ["deep-forest==0.1.7", "numpy<1.20", "scikit-learn<1.2", "scipy<1.11"],
}
TORCH_PYTHON_VERSION = "3.14"
# deep-forest publishes no wheel for a later version.
FOREST_PYTHON_VERSION = "3.9"

BANK_DATE_RANGE = {"start": "2001-01-01", "end": "2020-12-31"}
TEST_DAY_COUNT = 938
CORE_COUNT = joblib.cpu_count()
CASCADE_SPLIT_COUNT = 5
PAPER_SEEDS = range(5)
COMMAND_REPEAT_COUNT = 5


def print_comparison(job, peer, seconds, peer_seconds, error="", peer_error=""):
    error_text = f"; error {error} against {peer_error}" if error else ""
    speedup = peer_seconds / seconds
    print(
        f"{job}: {seconds:.2f} s against {peer_seconds:.2f} s for {peer}, "
        f"speed-up {speedup:.1f} x{error_text}",
        flush=True,
    )


def ensure_peer_environment(options, name):
    """Create the virtual environment for `PEER_REQUIREMENTS[name]` if necessary. Return its interpreter."""
    directory = options.venvs.resolve() / name
    interpreter, completion_marker = directory / "bin/python", directory / "ready"
    if not completion_marker.exists():
        base_python = options.python39 if name == "forest" else TORCH_PYTHON_VERSION
        # Without --no-config and --no-project, uv would apply stocktui's settings and Python requirement.
        uv = [options.uv, "--no-config", "--quiet"]
        subprocess.run(
            [*uv, "venv", "--no-project", "--clear", "--python", base_python, directory], check=True
        )
        # Without bytecode, a peer's time would include compiling every module that it imports.
        install = [*uv, "pip", "install", "--compile-bytecode", "--python", interpreter]
        subprocess.run([*install, *PEER_REQUIREMENTS[name]], check=True)
        completion_marker.touch()
    return interpreter


@cache
def load_bank_bars(path):
    return stocktui.load(path, **BANK_DATE_RANGE)[0]


@cache
def measure_torch_peer(interpreter, library, bank_path):
    """Return the measurement of one LSTM in `library`, which is "darts" or "neuralforecast"."""
    bars = load_bank_bars(bank_path)
    frame = bars.frame
    columns = {
        "y": bars.returns,
        "range": np.log(frame["high"] / frame["low"]),
        "gap": np.log(frame["open"] / frame["pre_close"]),
        "volume": np.log(frame["volume"]).diff(),
    }
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "bank.csv")
        pd.DataFrame(columns).dropna().to_csv(input_path, index=False)
        script = PEER_SCRIPT_DIRECTORY / "torch_lstm.py"
        return measure_process(interpreter, script, library, input_path, TEST_DAY_COUNT)


def build_bank_arguments(bank_path):
    return [str(bank_path), *(f"--{name}={date}" for name, date in BANK_DATE_RANGE.items())]


def build_quick_arguments(bank_path, model):
    """Return the arguments of a quick run of `model` on the same test days as the peers."""
    test_start = load_bank_bars(bank_path).frame.index[-TEST_DAY_COUNT]
    options = ["--preset=quick", f"--models={model}", f"--test-start={test_start:%F}"]
    return [*build_bank_arguments(bank_path), *options]


def compare_with_torch_peer(options, job, measurement, library):
    """Print the time and the return RMSE ratio of the run in `measurement` beside those of `library`."""
    peer = measure_torch_peer(ensure_peer_environment(options, "torch"), library, options.bank)
    rmse_ratio = measurement.parse_json()["leaderboard"][0]["return_rmse_ratio"]
    errors = f"{rmse_ratio:.3f} x the random walk's", f"{peer.parse_json()['error']:.3f}"
    print_comparison(job, library, measurement.seconds, peer.seconds, *errors)


def format_mean_and_range(values):
    return f"{statistics.mean(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def compare_paper(options):
    """Compare the first paper as written with a script that uses Keras, keras-tcn and RFECV.

    It prints each of `options.seeds`, and then the mean times and the mean and range of the RMSE.
    """
    bars = stocktui.load(options.insurer, end="2022-02-28")[0]
    features = compute_level_features(bars)["2021-01-04":].resample("D").interpolate()
    arguments = ["reproduce", "lstm-tcn", options.insurer, "--as-written", "--models=lstm-tcn", "--json"]
    job, peer_name, results = "The first paper as written", "the Keras script", []
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "paper.csv")
        features.to_csv(input_path, index=False)
        for seed in options.seeds:
            peer = measure_process(
                sys.executable, PEER_SCRIPT_DIRECTORY / "keras_lstm_tcn.py", input_path, seed
            )
            measurement = measure_process(*STOCKTUI_COMMAND, *arguments, f"--seed={seed}")
            times = measurement.seconds, peer.seconds
            errors = measurement.parse_json()["as_written"]["lstm-tcn"]["rmse"], peer.parse_json()["error"]
            print_comparison(f"{job}, seed {seed}", peer_name, *times, *(f"{rmse:.2f}" for rmse in errors))
            results.append((*times, *errors))
    times, errors = np.split(np.transpose(results), 2)
    print_comparison(f"{job}, mean", peer_name, *times.mean(axis=1), *map(format_mean_and_range, errors))


def compare_lstm(options):
    """Compare one LSTM with darts and neuralforecast, as a command and in the running app."""
    measurement = measure_process(
        *STOCKTUI_COMMAND, "run", *build_quick_arguments(options.bank, "lstm"), "--json"
    )
    for library in ("darts", "neuralforecast"):
        compare_with_torch_peer(options, "One LSTM", measurement, library)
    # The app first trains another model, so the libraries are imported but the LSTM is not traced or cached.
    arguments = (*APP_ARGUMENTS, *build_quick_arguments(options.bank, "tcn"), "--set=cache_mb=0")
    with open_terminal_session(DEFAULT_TERMINAL_SIZE, *arguments) as terminal:
        terminal.wait_for_text("1 trial")
        terminal.read_output(3)
        seconds = terminal.measure_latency("wmodels=lstm\r\r", "2 trials")
    darts = measure_torch_peer(ensure_peer_environment(options, "torch"), "darts", options.bank)
    print_comparison(
        "One LSTM in the running app", "darts without its imports", seconds, darts.parse_json()["seconds"]
    )


def compare_standard_run(options):
    """Compare the standard preset, with all its models and folds, with one LSTM in neuralforecast."""
    measurement = measure_process(*STOCKTUI_COMMAND, "run", *build_bank_arguments(options.bank), "--json")
    job = f"The standard run ({measurement.cpu_seconds:.0f} CPU s, {measurement.peak_memory_mb:.0f} MB)"
    compare_with_torch_peer(options, job, measurement, "neuralforecast")


def compare_feature_elimination(_options):
    """Compare feature elimination with RFECV, on synthetic data with five informative features.

    RFECV drops a fifth of the features per round here. Its default, one per round, is slower.
    """
    row_count, feature_count, informative_indices = 3700, 52, [3, 11, 17, 30, 44]
    generator, config = np.random.default_rng(0), RunConfig.from_settings()
    inputs = generator.normal(size=(row_count, feature_count))
    x1, x2, x3, x4, x5 = inputs[:, informative_indices].T
    target = 0.3 * x1 - 0.25 * x2 + 0.2 * x3 + 0.4 * np.abs(x4) + 0.4 * (x5 > 0)
    target += generator.normal(size=row_count)
    forest = build_ranking_forest(row_count, config.selection_trees, 0)
    selectors = (
        RecursiveFeatureEliminator(forest, config.drop_share, n_jobs=CORE_COUNT),
        RFECV(RandomForestRegressor(random_state=0, n_jobs=CORE_COUNT), step=0.2, cv=TimeSeriesSplit(3)),
    )
    durations, errors = [], []
    for selector in selectors:
        start_time = time.perf_counter()
        is_selected = selector.fit(inputs, target).support_
        durations.append(time.perf_counter() - start_time)
        missed_count = (~is_selected[informative_indices]).sum()
        errors.append(f"{missed_count} of {len(informative_indices)} missed, {is_selected.sum()} selected")
    print_comparison(f"Feature elimination, {row_count:,} x {feature_count}", "RFECV", *durations, *errors)


def compare_cascade(options):
    """Compare the cascade forest with deep-forest, on random splits of two scikit-learn data sets."""
    script = PEER_SCRIPT_DIRECTORY / "cascade.py"
    for name, load_dataset in {"digits": load_digits, "breast cancer": load_breast_cancer}.items():
        with tempfile.TemporaryDirectory() as directory:
            split_paths = [Path(directory, f"split{seed}.npz") for seed in range(CASCADE_SPLIT_COUNT)]
            for seed, path in enumerate(split_paths):
                np.savez(path, *train_test_split(*load_dataset(return_X_y=True), random_state=seed))
            arguments = (CORE_COUNT, *split_paths)
            result = measure_process(sys.executable, script, "stocktui", *arguments).parse_json()
            interpreter = ensure_peer_environment(options, "forest")
            peer_result = measure_process(interpreter, script, "deep-forest", *arguments).parse_json()
        errors = f"{result['error']:.1%}", f"{peer_result['error']:.1%}"
        print_comparison(
            f"Cascade, {name}", "deep-forest", result["seconds"], peer_result["seconds"], *errors
        )


def compare_startup(options):
    """Compare the first frame and the short commands with the start-up of an empty Textual app."""
    empty_app_seconds = measure_first_frame(DEFAULT_TERMINAL_SIZE)
    commands = [
        ["--help"],
        ["inspect", options.bank],
        ["runs"],
        ["backtest", "last"],
        ["export", "last"],
        ["attach", "last"],
    ]
    with tempfile.TemporaryDirectory() as home_directory:
        run_arguments = build_quick_arguments(options.bank, "linear")
        measure_process(*STOCKTUI_COMMAND, "run", *run_arguments, home_directory=home_directory)
        for arguments in commands:
            seconds = statistics.median(
                measure_process(*STOCKTUI_COMMAND, *arguments, home_directory=home_directory).seconds
                for _ in range(COMMAND_REPEAT_COUNT)
            )
            print(f"{arguments[0]}: {seconds:.2f} s, {seconds / empty_app_seconds:.1f} x the empty app's")


JOBS = {
    "paper": compare_paper,
    "lstm": compare_lstm,
    "standard": compare_standard_run,
    "elimination": compare_feature_elimination,
    "cascade": compare_cascade,
    "startup": compare_startup,
}


def resolve_path(text):
    return Path(text).resolve()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("insurer", type=resolve_path, help="the daily bars of 601318.SH")
    parser.add_argument("bank", type=resolve_path, help="the daily bars of 000001.SZ")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=PAPER_SEEDS, help="the seeds of the first paper; 0 to 4"
    )
    parser.add_argument(
        "--python39",
        default=FOREST_PYTHON_VERSION,
        metavar="PATH",
        help="the interpreter for deep-forest; by default uv finds or downloads Python 3.9",
    )
    parser.add_argument(
        "--uv", default=BENCHMARK_DIRECTORY.parent / ".venv-uv/bin/uv", help="the uv executable"
    )
    parser.add_argument(
        "--venvs",
        type=Path,
        default=BENCHMARK_DIRECTORY / ".peers",
        help="the directory of the peers' environments",
    )
    options = parser.parse_args()
    compile_bytecode()
    print(f"{CORE_COUNT} cores, {platform.machine()}, Python {platform.python_version()}", flush=True)
    for name in options.only:
        JOBS[name](options)


if __name__ == "__main__":
    main()
