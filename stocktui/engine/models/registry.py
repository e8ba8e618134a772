"""The registry of models and other stages, by name.

Each entry holds its class as an import path, so that listing the models imports no numerical library.
"""

import pkgutil
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stocktui.engine.config.imported_scores import NO_SAVED_MODEL_MESSAGE
from stocktui.engine.core.errors import InputError
from stocktui.engine.models import external

if TYPE_CHECKING:
    from stocktui.engine.config.run_config import RunConfig


@dataclass(frozen=True)
class ModelEntry:
    """`location` is `module:Class`. Only selectable models may appear in the `models` setting.

    If given, `universe_location` replaces `location` in a pooled run, and `pretrained_location` in a
    pretrained run.
    """

    location: str
    description: str
    is_selectable: bool = True
    universe_location: str | None = None
    pretrained_location: str | None = None


def _own(location: str, description: str, is_selectable: bool = True, **locations: str) -> ModelEntry:
    """Return an entry whose `location` and other `locations` are relative to this package.

    The manual of version 0.2 shows this name, so it must not change.
    """
    locations = {name: f"{__package__}.{path}" for name, path in locations.items()}
    return ModelEntry(f"{__package__}.{location}", description, is_selectable, **locations)


MODELS: dict[str, ModelEntry] = {
    "no-change": _own("baselines:RandomWalk", "A random walk: a return of 0", is_selectable=False),
    "frequency": _own(
        "baselines:UnconditionalDistribution",
        "Historical class frequencies and sigma",
        is_selectable=False,
        universe_location="universe.baselines:PooledFrequency",
    ),
    "har": _own(
        "baselines:Har",
        "Regressions on recent ranges and volume",
        is_selectable=False,
        universe_location="universe.baselines:PooledHar",
    ),
    "garch": _own(
        "baselines:Garch",
        "GARCH(1,1)",
        is_selectable=False,
        universe_location="universe.baselines:PooledGarch",
    ),
    "reversal": _own("universe.baselines:Reversal", "Minus the last five days' return", is_selectable=False),
    "selection": _own(
        "feature_selection:FeatureSelection",
        "Recursive feature elimination",
        is_selectable=False,
        universe_location="universe.selection:FactorSelection",
    ),
    "deep-lstm": _own(
        "neural.networks:DeepLstm", "The three-layer LSTM that feeds the forests", is_selectable=False
    ),
    "pretraining": _own(
        "neural.pretraining:Pretraining", "The network that single stocks start from", is_selectable=False
    ),
    "linear": _own(
        "tabular:Linear", "Penalised linear regressions", universe_location="universe.tabular:RankLinear"
    ),
    "boost": _own(
        "tabular:GradientBoosting",
        "Gradient-boosted trees",
        universe_location="universe.tabular:RankBoosting",
    ),
    "rf": _own("tabular:RandomForest", "A random forest"),
    "svr": _own("tabular:SupportVectorRegression", "Support vector regression"),
    "lstm": _own(
        "neural.networks:Lstm", "An LSTM", universe_location="neural.sequence_networks:SequenceLstm"
    ),
    "tcn": _own(
        "neural.networks:Tcn",
        "A temporal convolutional network",
        universe_location="neural.sequence_networks:SequenceTcn",
    ),
    "lstm-tcn": _own(
        "neural.networks:LstmTcn",
        "An LSTM followed by a TCN: the first paper",
        universe_location="neural.sequence_networks:SequenceNetwork",
        pretrained_location="neural.pretrained_network:PretrainedNetwork",
    ),
    "lstm-rf": _own(
        "stacked:LstmForest",
        "A random forest on a three-layer LSTM",
        universe_location="stacked_ranking:RankingForest",
        pretrained_location="pretrained_stack:PretrainedForest",
    ),
    "lstm-rf-df": _own(
        "stacked:LstmCascade",
        "A cascade forest on both: the second paper",
        universe_location="stacked_ranking:RankingCascade",
        pretrained_location="pretrained_stack:PretrainedCascade",
    ),
    "blend": _own(
        "blend:Blend",
        "An ensemble of the run's models and the baselines",
        universe_location="universe.blend:RankBlend",
        pretrained_location="pretrained_stack:PretrainedBlend",
    ),
}


def list_selectable_models() -> list[str]:
    """Return the names of the built-in models and of the installed entry points. Nothing is imported."""
    built_in_names = [name for name, entry in MODELS.items() if entry.is_selectable]
    return [*built_in_names, *(name for name in external.find_entry_points() if name not in MODELS)]


def is_selectable_model(name: str) -> bool:
    """Return whether `name`, a stage of a run, is a model that users can select."""
    return name not in MODELS or MODELS[name].is_selectable


def get_model_class(name: str, config: RunConfig | None = None) -> Any:
    """Return the class that implements `name` in a run with `config`. None selects the default class."""
    if entry := MODELS.get(name):
        if entry.universe_location and config and config.pooled:
            return pkgutil.resolve_name(entry.universe_location)
        if entry.pretrained_location and config and config.pretrained:
            return pkgutil.resolve_name(entry.pretrained_location)
        return pkgutil.resolve_name(entry.location)
    if config and config.has_imported_scores:
        raise InputError(NO_SAVED_MODEL_MESSAGE)
    if not (config and external.get_instance_digest(name, config)):
        if not (external.is_class_path(name) or name in external.find_entry_points()):
            raise InputError(f"There is {describe_unknown_model(name)}")
        if external.is_model_class(model_class := external.import_class(name)):
            return model_class
    return pkgutil.resolve_name(f"{__package__}.estimator_model:EstimatorModel")


def describe_unknown_model(name: str) -> str:
    choices = ", ".join(list_selectable_models())
    return f"no model {name!r}. Choose from {choices}, or name a class as module:Class."
