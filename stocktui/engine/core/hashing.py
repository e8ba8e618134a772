"""Content digests for checkpoint and cache keys."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from stocktui.engine.core.paths import get_package_directory

# The packages and modules, relative to `stocktui/engine`, whose code can change a checkpoint's content.
# `data/panel.py` selects the rows of each input window, which no hash of the feature values covers.
HASHED_SOURCES = ("arrays.py", "core", "data/panel.py", "features", "model_selection", "models", "training")

DIGEST_LENGTH = 24
_LIBRARIES = (
    "stocktui",
    "numpy",
    "pandas",
    "scikit-learn",
    "tensorflow",
    "keras",
    "keras-tcn",
    "TA-Lib",
    "arch",
)


def compute_digest(*parts: object) -> str:
    """Return a SHA-256 prefix of `parts`. Arrays are hashed by their bytes, other values by `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        content = (
            np.ascontiguousarray(part).tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        )
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()[:DIGEST_LENGTH]


@cache
def get_library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


@cache
def compute_source_digest(path: Path) -> str:
    """Return the digest of the module at `path`, or of every module in that package and its subpackages.

    Raise `FileNotFoundError` if there is none: a constant digest would match stale checkpoints.
    """
    files = [path] if path.is_file() else path.rglob("[!.]*.py")
    sources = {file.relative_to(path).as_posix(): file.read_bytes() for file in files}
    if not any(content for name, content in sources.items() if Path(name).name != "__init__.py"):
        raise FileNotFoundError(f"{path} contains no Python module to hash.")
    return compute_digest(*sorted(sources.items()))


def compute_engine_digest() -> str:
    """Return a digest of `HASHED_SOURCES` and of the library versions."""
    engine_directory = get_package_directory("stocktui.engine")
    return compute_digest(
        get_library_versions(), *(compute_source_digest(engine_directory / name) for name in HASHED_SOURCES)
    )
