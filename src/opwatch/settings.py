"""The `opwatch` key of an asv config."""

import os
from collections.abc import Mapping
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from .errors import OpwatchError, did_you_mean

FrameworkName = Literal["chainer", "torch", "cupy", "numpy"]
FRAMEWORKS: tuple[str, ...] = get_args(FrameworkName)


class Settings(BaseModel):
    """docs/configuration.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    framework: FrameworkName | None = None
    threads: PositiveInt = 1
    index_url: str | None = None
    distribution: str | None = None
    prereleases: bool = False
    build_cache_gb: PositiveFloat = 20.0
    history: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")

    @classmethod
    def parse(cls, values: Any) -> "Settings":
        if not isinstance(values, Mapping):
            raise OpwatchError('The config key "opwatch" must hold an object, such as {"threads": 1}.')
        if threads := os.environ.get("OPWATCH_THREADS"):
            values = {**values, "threads": threads}
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key, value = str(problem["loc"][0]), problem["input"]
            if problem["type"] == "extra_forbidden":
                message = f"Unknown config key 'opwatch.{key}'.{did_you_mean(key, cls.model_fields)}"
            else:
                hint = did_you_mean(str(value), FRAMEWORKS) if key == "framework" else ""
                message = f"The setting '{key}' can't be {value!r}: {problem['msg']}.{hint}"
            raise OpwatchError(message) from error
