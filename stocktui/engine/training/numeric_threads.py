"""The configuration in which the numeric libraries give results that do not depend on the core count."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

from stocktui.engine.core.process_state import limit_native_threads

# Models import these in `fit`, so that a forecast from exported models does not wait for them.
_TRAINING_MODULES = (
    "sklearn.ensemble",
    "sklearn.linear_model",
    "sklearn.feature_selection",
    "arch.univariate",
)


@contextmanager
def configure_numeric_libraries() -> Iterator[None]:
    """Use one native thread, and skip scikit-learn's parameter checks. Each training thread must enter it."""
    import sklearn

    # Only a loaded library can be limited, and threads that import in a different order can deadlock.
    for name in _TRAINING_MODULES:
        importlib.import_module(name)
    with limit_native_threads(), sklearn.config_context(skip_parameter_validation=True):
        yield
