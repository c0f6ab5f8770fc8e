"""What an asv config may hold: our `opwatch` key, and asv's own."""

import math
import os
import time
from collections.abc import Mapping
from typing import Any, Literal, get_args

from asv.config import Config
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
    engine: Literal["paired", "asv"] = "paired"
    time_budget: PositiveFloat | None = None
    worker_wait: PositiveFloat = 600.0
    accepted: str = "accepted.json"
    history: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")

    def deadline(self, time_budget: float | None = None) -> float:
        """For a run that starts now."""
        return time.monotonic() + (time_budget or self.time_budget or math.inf)

    @classmethod
    def parse(cls, values: Any) -> "Settings":
        if not isinstance(values, Mapping):
            raise OpwatchError('The config key "opwatch" must hold an object, such as {"threads": 1}.')
        for key in ("threads", "time_budget"):
            if given := os.environ.get(f"OPWATCH_{key.upper()}"):
                values = {**values, key: given}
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


class _AsvKeys(BaseModel):
    """Those that asv would misread, or stumble over much later, if they had another type."""

    repo: str
    repo_subdir: str
    branches: list[str | None]
    pythons: list[str | float] = Field(min_length=1)
    matrix: dict[str, Any]
    env_dir: str
    benchmark_dir: str
    results_dir: str
    html_dir: str
    install_timeout: PositiveFloat | None
    default_benchmark_timeout: PositiveFloat | None
    build_cache_size: int | None = None


def check_asv_keys(conf: Config) -> None:
    known = {*vars(Config()), "build_cache_size", "wheel_cache_size", "opwatch"}
    # Other plugins have keys too, so only a near miss counts as a mistake.
    for key in vars(conf).keys() - known:
        if hint := did_you_mean(key, known, cutoff=0.8):
            raise OpwatchError(f"Unknown config key '{key}'.{hint}")
    try:
        _AsvKeys.model_validate(vars(conf), strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise OpwatchError(
            f"The config key '{problem['loc'][0]}' can't be {problem['input']!r}: {problem['msg']}."
        ) from error
