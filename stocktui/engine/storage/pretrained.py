"""The networks of `--pretrained`: those of a universe run, their copy in a stock's run, and the default."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.core import paths
from stocktui.engine.core.errors import InputError
from stocktui.engine.core.prediction_schema import POOL
from stocktui.engine.core.pretrained_weights import PretrainedBase, PretrainedWeights
from stocktui.engine.storage import backups
from stocktui.engine.storage.run_directory import PRETRAINED_FILENAME, RunDirectory
from stocktui.engine.storage.run_index import find_run, list_runs

_FOLD_FILENAME = "network.json"


class BaseRunInfo(TypedDict):
    """A run that `--pretrained` accepts. A stock's test must start after `first_cutoff`."""

    id: str
    name: str
    universe: str
    symbols: int
    first_cutoff: str
    last_cutoff: str
    is_default: bool


def save_fold_network(fold_directory: Path, weights: PretrainedWeights) -> None:
    paths.write_atomically(fold_directory / _FOLD_FILENAME, json.dumps(weights.to_values()))


def copy_base(run: RunDirectory) -> None:
    """Store in `run` the networks that its setting `pretrained` refers to, unless it has them."""
    if run.config.pretrained and not _read_copy(run):
        store_base(run, find_base(run.config.pretrained, run.metadata["parent"]))


def store_base(run: RunDirectory, base: PretrainedBase) -> None:
    backups.write_with_backup(run.path / PRETRAINED_FILENAME, base.to_json())


def read_base(run: RunDirectory) -> PretrainedBase | None:
    """Return the networks that `run` started from, or None if it is not pretrained."""
    if not run.config.pretrained:
        return None
    if base := _read_copy(run):
        return base
    raise run.build_damage_error(run.path / PRETRAINED_FILENAME)


def find_base(reference: str, parent_id: str = "") -> PretrainedBase:
    """Return the networks of the run whose id, name or directory is `reference`.

    `last` is the newest run that has networks. The copy in the run `parent_id` is preferred, so that a
    what-if keeps its parent's networks. If the base run was deleted, any other run's copy is used.
    """
    with suppress(InputError):
        if parent_id and (base := _read_matching_copy(find_run(parent_id), reference)):
            return base
    if reference == "last":
        if base := next((base for _, base in _iterate_bases()), None):
            return base
        raise InputError("--pretrained last: no finished run has a network to start from. Train a universe.")
    try:
        run = find_run(reference)
    except InputError as error:
        for other_run in list_runs():
            if base := _read_matching_copy(other_run, reference):
                return base
        is_default = reference == get_default_reference()
        advice = " It was the default base run: remove it with `stocktui pretrained --clear`." * is_default
        raise InputError(f"--pretrained: {error}{advice}") from None
    return read_base(run) or _read_universe_networks(run)


def list_base_runs() -> list[BaseRunInfo]:
    """Return the finished universe runs that have networks, newest first."""
    default_reference = get_default_reference()
    return [
        BaseRunInfo(
            id=run.id,
            name=run.metadata["name"],
            universe=Path(run.config.universe).name if run.config.universe else "pooled watchlist",
            symbols=base.symbol_count,
            first_cutoff=base.networks[0].cutoff,
            last_cutoff=base.networks[-1].cutoff,
            is_default=default_reference == str(run.path),
        )
        for run, base in _iterate_bases()
    ]


def get_default_reference() -> str | None:
    """Return the directory of the default base run, or None if there is no default."""
    with suppress(FileNotFoundError):
        return _get_default_path().read_text("utf-8-sig").strip() or None
    return None


def set_default_base(reference: str | None) -> None:
    """Make the universe run `reference` the default base run. None removes the default."""
    if reference is None:
        _get_default_path().unlink(missing_ok=True)
        return
    run = find_run(find_base(reference).run_id if reference == "last" else reference)
    _read_universe_networks(run)
    paths.write_atomically(_get_default_path(), str(run.path))


def apply_default_base(config: RunConfig, given_settings: Mapping[str, Any] = {}) -> RunConfig:
    """Return `config` with the default base run, if one is set and applies.

    It does not apply if `given_settings` has `pretrained`, so that `--pretrained none` trains from scratch.
    """
    reference = get_default_reference()
    if not reference or "pretrained" in given_settings or config.pretrained or config.pretraining_conflicts:
        return config
    return config.with_changes(pretrained=reference)


def format_command_line(config: RunConfig) -> str:
    """Return the command that repeats `config` here, where a default base run might otherwise apply."""
    suffix = "" if apply_default_base(config) is config else " --pretrained none"
    return config.to_command_line() + suffix


def _get_default_path() -> Path:
    return paths.get_config_directory() / "pretrained.txt"


def _iterate_bases() -> Iterator[tuple[RunDirectory, PretrainedBase]]:
    for run in list_runs():
        try:
            base = _read_universe_networks(run)
        except InputError:
            continue
        yield run, base


def _read_universe_networks(run: RunDirectory) -> PretrainedBase:
    """Return the networks of the folds of `run`, and that of its latest nightly refit."""
    # Imported here because it imports pandas.
    from stocktui.engine.storage.refits import Refits

    if not run.config.pooled:
        raise InputError(f"--pretrained needs a universe run, but run {run.id} trained each symbol alone.")
    run.require_done()
    networks = {}
    for directory in (run.path, Refits(run).find_models(POOL).path):
        for path in directory.glob(f"folds/*/*/{_FOLD_FILENAME}"):
            network = run.read_file(path, _read_fold_network)
            networks[network.cutoff] = network
    if not networks:
        raise InputError(
            f"Run {run.id} saved no network for --pretrained. Train the universe again, with lstm-tcn "
            "among its models and save_pretrained=true."
        )
    markets = run.metadata["markets"]
    market = next((name for name in markets.values() if name != "other"), "other")
    return PretrainedBase(run.id, market, len(markets), tuple(networks[key] for key in sorted(networks)))


def _read_fold_network(path: Path) -> PretrainedWeights:
    return PretrainedWeights.from_values(json.loads(path.read_bytes()))


def _read_copy(run: RunDirectory) -> PretrainedBase | None:
    path = run.path / PRETRAINED_FILENAME
    for candidate_path in (path, backups.get_backup_path(path)):
        with suppress(FileNotFoundError, ValueError):
            return PretrainedBase.from_json(candidate_path.read_bytes())
    return None


def _read_matching_copy(run: RunDirectory, reference: str) -> PretrainedBase | None:
    """Return the copy in `run`, if `reference` is its base run's id or its setting `pretrained`."""
    with suppress(InputError):
        if (base := _read_copy(run)) and reference in (base.run_id, run.config.pretrained):
            return base
    return None
