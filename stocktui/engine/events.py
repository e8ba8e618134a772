"""Typed progress events that the engine emits. A run's journal is a sequence of them.

`unit` is the training unit: a symbol, or `prediction_schema.POOL` for a model trained on a whole watchlist.
`fold` is zero-based, as in the predictions table.
"""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Event:
    """Base class of all events. `at` is the creation time as a Unix timestamp."""

    at: float = field(default_factory=time.time, kw_only=True)

    def to_json(self) -> str:
        return json.dumps({"event": _STORED_NAMES[type(self)], **vars(self)}, allow_nan=False)

    @staticmethod
    def from_json(line: str | bytes) -> Event:
        """Decode `line`, ignoring unknown fields. Raise `ValueError` if it is not a known, complete event."""
        values = json.loads(line)
        try:
            event_type = EVENT_TYPES[values["event"]]
            known_names = values.keys() & event_type.__dataclass_fields__.keys()
            return event_type(**{name: values[name] for name in known_names})
        except (KeyError, TypeError) as error:
            raise ValueError(f"Cannot decode the event {line!r}.") from error


@dataclass(frozen=True)
class Started(Event):
    """A run started or resumed. A resumed run emits the events of its finished work again."""


@dataclass(frozen=True)
class Note(Event):
    """An informational message, or a warning if `warning` is true.

    `is_download_failure` marks the warning that a download failed and the cache is used instead.
    """

    text: str
    warning: bool = False
    is_download_failure: bool = False


@dataclass(frozen=True)
class Waiting(Event):
    """The engine is waiting for a vendor's rate limit or for a retry. Emitted once per second."""

    reason: str
    seconds_left: int


@dataclass(frozen=True)
class Downloading(Event):
    """`completed` of the `total` steps of the download `task` are done. Emitted about once per second.

    `seconds_left` is None until it can be estimated. Only events with `is_logged` become log lines.
    """

    task: str
    completed: int
    total: int
    seconds_left: int | None
    is_logged: bool


@dataclass(frozen=True)
class Loaded(Event):
    """A symbol's bars were loaded. `rows` is their count, and the dates are in ISO format.

    `in_universe` marks one of a universe's many symbols, which are not logged individually.
    """

    symbol: str
    name: str
    rows: int
    first_date: str
    last_date: str
    market: str
    simulated: bool
    in_universe: bool = False


@dataclass(frozen=True)
class Planned(Event):
    """The unit's folds were planned. Every fold runs every stage in `stages`."""

    unit: str
    fold_starts: list[str]
    stages: list[str]


@dataclass(frozen=True)
class StageEvent(Event):
    """An event from one stage (`selection` or a model). Events of concurrent folds interleave."""

    unit: str
    fold: int
    stage: str


@dataclass(frozen=True)
class StageStarted(StageEvent):
    pass


@dataclass(frozen=True)
class StageDone(StageEvent):
    """A stage finished. `reused` is true if its result came from a checkpoint or the cache."""

    seconds: float
    reused: bool


@dataclass(frozen=True)
class EliminationRound(StageEvent):
    """A round of feature elimination. `score` is the cross-validated R² of its features."""

    round: int
    rounds: int
    score: float
    importances: dict[str, float]
    dropped: list[str]


@dataclass(frozen=True)
class Selected(StageEvent):
    """Feature selection finished. `kept` lists the selected features; `ranking` is best first."""

    kept: list[str]
    ranking: list[str]


@dataclass(frozen=True)
class Epoch(StageEvent):
    """An epoch of ensemble member `member`. `validation_loss` is None without early stopping.

    `validation_rank_ic` is the mean daily RankIC on held-out training-period rows of a universe, else None.
    """

    member: int
    epoch: int
    max_epochs: int
    loss: float
    validation_loss: float | None
    validation_rank_ic: float | None = None


@dataclass(frozen=True)
class FineTuned(StageEvent):
    """The stage started from a pretrained network whose training labels end on the ISO date `cutoff`.

    `gain` is the fall in the validation loss from fine-tuning, or None if none was tried. `kept` is whether
    the fine-tuned weights replaced the pretrained ones.
    """

    cutoff: str
    gain: float | None
    kept: bool


@dataclass(frozen=True)
class CascadeLayer(StageEvent):
    """A cascade layer was fitted. `score` (higher is better) is measured on validation rows.

    `classes` is the number of target classes, and `best` is the best depth so far.
    """

    classes: int
    layer: int
    score: float
    metric: str
    best: int


@dataclass(frozen=True)
class BlendWeights(StageEvent):
    """Ensemble weights by output (`mean`, `sigma`, `up` and, if pooled, `score`) and then by model."""

    shares: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Drivers(Event):
    """Feature attribution: each feature's effect on the latest forecast's return and sigma.

    `score` holds the effects on the ranking score in a universe run, and is empty otherwise.
    """

    symbol: str
    pred_return: dict[str, float]
    sigma: dict[str, float]
    score: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class FoldDone(Event):
    """The fold's predictions were written to the run directory."""

    unit: str
    fold: int


@dataclass(frozen=True)
class UnitFailed(Event):
    """A source or symbol failed and is excluded. The rest of the watchlist continues."""

    unit: str
    message: str


@dataclass(frozen=True)
class TrialDone(Event):
    """A trial of a search ended. `fraction` is the part of the search's budget that is used."""

    text: str
    fraction: float
    seconds_left: float


@dataclass(frozen=True)
class Finished(Event):
    """The last event of a run. `exit_status` is the exit status of the corresponding command."""

    status: Literal["done", "cancelled", "failed"]
    message: str = ""
    exit_status: int = 0


# Stored name -> class. The keys, and the classes' field names, are part of the journal format.
EVENT_TYPES: dict[str, type[Event]] = {
    "Started": Started,
    "Note": Note,
    "Waiting": Waiting,
    "Downloading": Downloading,
    "Loaded": Loaded,
    "Planned": Planned,
    "StageStarted": StageStarted,
    "StageDone": StageDone,
    "EliminationRound": EliminationRound,
    "Selected": Selected,
    "Epoch": Epoch,
    "FineTuned": FineTuned,
    "CascadeLayer": CascadeLayer,
    "BlendWeights": BlendWeights,
    "Drivers": Drivers,
    "FoldDone": FoldDone,
    "UnitFailed": UnitFailed,
    "TrialDone": TrialDone,
    "Finished": Finished,
}
_STORED_NAMES = {event_type: name for name, event_type in EVENT_TYPES.items()}


def decode_events(lines: Iterable[bytes]) -> list[Event]:
    """Decode JSON lines, skipping those that are truncated or hold an event of an unknown type."""
    events = []
    for line in lines:
        with suppress(ValueError):
            events.append(Event.from_json(line))
    return events


Emit = Callable[[Event], None]


def ignore_event(event: Event) -> None:
    """Discard `event`. This is the default `Emit` callback."""
