"""The stage events of one training unit, which is a symbol or the pool of all symbols."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from stocktui.engine import events


class StageKey(NamedTuple):
    fold: int
    stage: str


@dataclass
class TrainingHistory:
    """Stage events, indexed by fold or by fold and stage."""

    latest_events: dict[StageKey, events.StageEvent] = field(default_factory=dict)
    elimination_rounds: dict[int, list[events.EliminationRound]] = field(
        default_factory=lambda: defaultdict(list)
    )
    selections: dict[int, events.Selected] = field(default_factory=dict)
    epochs: dict[StageKey, list[events.Epoch]] = field(default_factory=dict)
    cascade_layers: dict[int, list[events.CascadeLayer]] = field(default_factory=lambda: defaultdict(list))
    ensemble_weights: dict[int, events.BlendWeights] = field(default_factory=dict)
    fine_tunings: dict[StageKey, events.FineTuned] = field(default_factory=dict)

    def apply_event(self, event: events.StageEvent) -> None:
        key = StageKey(event.fold, event.stage)
        self.latest_events[key] = event
        match event:
            case events.EliminationRound():
                self.elimination_rounds[event.fold].append(event)
            case events.Selected():
                self.selections[event.fold] = event
            case events.Epoch():
                curve = self.epochs.setdefault(key, [])
                # Members can train concurrently. Only the curve of the last one to start is retained.
                if curve and event.member < curve[-1].member and event.epoch > 1:
                    return
                if curve and curve[-1].member != event.member:
                    curve.clear()
                curve.append(event)
            case events.CascadeLayer():
                self.cascade_layers[event.fold].append(event)
            case events.BlendWeights():
                self.ensemble_weights[event.fold] = event
            case events.FineTuned():
                self.fine_tunings[key] = event

    def get_loss_curve(self, fold: int | None, model: str) -> list[events.Epoch]:
        """Return the epochs of one network in `fold`, or in any fold if `fold` is None.

        A network that is still training has priority, then `model` in its latest fold, then the
        network that was trained last.
        """
        keys = [key for key in self.epochs if fold is None or key.fold == fold]
        if not keys:
            return []
        for key in keys:
            if isinstance(self.latest_events[key], events.Epoch):
                return self.epochs[key]
        candidates = [key for key in keys if key.stage == model] or keys
        return self.epochs[max(reversed(candidates), key=lambda key: key.fold)]
