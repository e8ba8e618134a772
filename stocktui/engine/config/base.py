"""The base class of the setting groups."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """An immutable group of settings. The app and the docs show each field's default and description."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
