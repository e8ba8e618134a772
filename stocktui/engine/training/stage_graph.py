"""The stages that a config requires, in dependency order."""

from collections.abc import Iterator

from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.models.registry import get_model_class, is_selectable_model


def get_stage_names(config: RunConfig) -> list[str]:
    """Return every stage of a run, each after its dependencies, with `blend` last.

    The order is depth-first from `config.models`. It is also the model order of the predictions table.
    """

    def visit_stage(name: str) -> Iterator[str]:
        for dependency in get_model_class(name, config).needs(config):
            yield from visit_stage(dependency)
        yield name

    requested_names = sorted(config.forecast_models, key=lambda name: name == "blend")
    names = list(dict.fromkeys(stage for name in requested_names for stage in visit_stage(name)))
    if config.pooled and config.save_pretrained and "lstm-tcn" in names:
        names.insert(names.index("lstm-tcn") + 1, "pretraining")
    return names


def get_prediction_models(config: RunConfig) -> list[str]:
    """Return the models of the predictions table, with the primary model first."""
    names = [
        name
        for name in get_stage_names(config)
        if is_selectable_model(name) or name in config.forecast_models
    ]
    return list(dict.fromkeys([config.primary_model, *names]))
