"""The base of every section of a config."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable, with unknown keys as errors, and each field documented by the string below it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False
    )
