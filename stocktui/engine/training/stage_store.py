"""Reading and writing the checkpoints of one fold's stages."""

import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from stocktui.engine.core.cancellation import Cancel, raise_if_cancelled
from stocktui.engine.events import Event
from stocktui.engine.models.base import Model
from stocktui.engine.models.exported.archive import read_attributes, write_attributes
from stocktui.engine.models.registry import MODELS, get_model_class
from stocktui.engine.storage.checkpoints import CheckpointStore
from stocktui.engine.training.stage_keys import StageKeys


@dataclass(frozen=True)
class StageStore:
    """Checkpoints by stage name. Each `load_` method returns None if the checkpoint is missing or invalid."""

    keys: StageKeys
    checkpoints: CheckpointStore
    cancel: Cancel | None

    def has_model(self, name: str) -> bool:
        """Return whether the model is saved. A model in the shared cache is copied to the run directory."""
        return self.checkpoints.get(self.keys.get_model_filename(name)) is not None

    def load_model(self, name: str) -> Model | None:
        return self._read_model(name, with_exported_estimators=False)

    def save_model(self, name: str, model: Model) -> None:
        # `model_params` belongs to the run's config, not to the fitted state.
        attributes = {key: value for key, value in vars(model).items() if key != "model_params"}
        archive = None
        if name in MODELS:
            with suppress(TypeError):
                archive = write_attributes(name, attributes, model.format_version)
        if archive is None:
            from stocktui.engine.models.serialization import serialize_model

            archive = serialize_model(name, model)
        self._write_file(self.keys.get_model_filename(name), archive)

    def load_event_log(self, name: str) -> list[Event] | None:
        """Return the events that the stage reported while it was fitted. The log marks a completed fit."""
        return self._read_events(self.keys.get_event_log_filename(name))

    def save_event_log(self, name: str, events: Iterable[Event]) -> None:
        self._write_events(self.keys.get_event_log_filename(name), events)

    def load_forecast(self, name: str, is_blend_validation: bool) -> pd.DataFrame | None:
        """Return the forecast for the test rows or the blend validation rows, without its index."""
        if content := self.checkpoints.get(self.keys.get_forecast_filename(name, is_blend_validation)):
            with suppress(ValueError, OSError):
                return pd.read_parquet(io.BytesIO(content))
        return None

    def save_forecast(self, name: str, is_blend_validation: bool, forecast: pd.DataFrame) -> None:
        filename = self.keys.get_forecast_filename(name, is_blend_validation)
        content = forecast.to_parquet(
            index=False, compression="zstd", use_dictionary=False, use_byte_stream_split=True
        )
        self._write_file(filename, content)

    def load_attributions(self, name: str) -> list[Event] | None:
        return self._read_events(self.keys.get_attribution_filename(name))

    def save_attributions(self, name: str, events: Iterable[Event]) -> None:
        self._write_events(self.keys.get_attribution_filename(name), events)

    def _read_model(self, name: str, with_exported_estimators: bool) -> Model | None:
        """Import skops, which is slow, only for a model that is not plain data."""
        if not (archive := self.checkpoints.get(self.keys.get_model_filename(name))):
            return None
        model_class = get_model_class(name, self.keys.config)
        attributes = read_attributes(
            archive, model_class.format_version, with_estimators=with_exported_estimators
        )
        if name not in MODELS or attributes is None:
            from stocktui.engine.models.serialization import deserialize_model

            return deserialize_model(name, archive, self.keys.config)
        model = model_class()
        vars(model).update(attributes)
        return model

    def _read_events(self, filename: str) -> list[Event] | None:
        content = self.checkpoints.get(filename)
        try:
            return None if content is None else [Event.from_json(line) for line in content.splitlines()]
        except ValueError:
            return None

    def _write_events(self, filename: str, events: Iterable[Event]) -> None:
        self._write_file(filename, "\n".join(event.to_json() for event in events).encode())

    def _write_file(self, filename: str, content: bytes) -> None:
        raise_if_cancelled(self.cancel)
        self.checkpoints.put(filename, content)
