"""What the app and the worker process exchange about the data on which factors are analysed."""

import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig
    from stocktui.engine.reporting.factor_sample import FactorSample
    from stocktui.engine.storage.run_directory import RunDirectory


@dataclass(frozen=True)
class FactorSource:
    """The snapshot of `run` if that is given, else the sources of `config`. Each `id` is read once."""

    config: RunConfig
    run: RunDirectory | None
    id: str = field(default_factory=secrets.token_hex)


class FactorDataSummary(NamedTuple):
    """The small attributes of a `FactorData`. `fields` has the description of each field by name."""

    config: RunConfig
    fields: dict[str, str]
    sample: FactorSample
