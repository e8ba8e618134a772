"""The interface of all models."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import pandas as pd

from stocktui.engine.arrays import Rows
from stocktui.engine.config.base import Settings
from stocktui.engine.config.run_config import RunConfig
from stocktui.engine.models.fold_data import FoldData


class Model(ABC):
    """One stage of a fold. Its fitted attributes must be plain data, arrays or scikit-learn estimators."""

    #: The names of the settings that affect the fit. They are part of the checkpoint key.
    settings: ClassVar[tuple[str, ...]] = ()
    #: An expensive model is fitted once per fold, without the blend validation rows, and is always saved.
    is_expensive: ClassVar[bool] = False
    #: Whether an expensive model is fitted on the whole fold, and itself keeps the blend validation rows out
    #: of the fit that forecasts them.
    handles_blend_validation: ClassVar[bool] = False
    needs_tensorflow: ClassVar[bool] = False
    #: Increase it when the saved attributes change their meaning. Other versions are not loaded.
    format_version: ClassVar[int] = 1
    #: The schema of the model's parameters, which users set as `model_params.NAME.KEY`.
    params_schema: ClassVar[type[Settings]] = Settings
    #: The validated `params_schema` instance. It is set before `fit` and after loading, and is not saved.
    model_params: Any

    @classmethod
    def needs(cls, config: RunConfig) -> tuple[str, ...]:
        """Return the names of the stages that this model depends on."""
        return ()

    @abstractmethod
    def fit(self, fold: FoldData) -> None: ...

    @abstractmethod
    def predict(self, fold: FoldData, rows: Rows) -> pd.DataFrame:
        """Return a `build_forecast` table for `rows`. A row's forecast must not depend on later rows."""
