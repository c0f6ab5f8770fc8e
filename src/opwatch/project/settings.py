"""Validates an asv config: the settings under its `opwatch` key, and asv's own keys."""

import math
import os
from collections.abc import Mapping
from typing import Any, Literal

from asv.config import Config
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from ..system.errors import OpwatchError
from ..system.text import did_you_mean
from .frameworks import framework_named

# The environment variables that override a setting.
OVERRIDES = {"OPWATCH_THREADS": "threads", "OPWATCH_TIME_BUDGET": "time_budget"}


class Settings(BaseModel):
    """docs/configuration.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    framework: str | None = None
    threads: PositiveInt = 1
    index_url: str | None = None
    distribution: str | None = None
    prereleases: bool = False
    build_cache_gb: PositiveFloat = 20.0
    engine: Literal["paired", "asv"] = "paired"
    time_budget: PositiveFloat | None = None
    allow_incomplete: bool = False
    worker_wait: PositiveFloat = 600.0
    accepted: str = "accepted.json"
    history: str | None = Field(default=None, pattern=r"^\w[\w.-]*$")

    def seconds_allowed(self, time_budget: float | None = None) -> float:
        """The time budget of a run. One from the command line overrides the config's."""
        return time_budget or self.time_budget or math.inf

    @classmethod
    def of(cls, conf: Config) -> "Settings":
        values = getattr(conf, "opwatch", {})
        if not isinstance(values, Mapping):
            raise OpwatchError('The config key "opwatch" must hold an object, such as {"threads": 1}.')
        overrides = {key: os.environ[variable] for variable, key in OVERRIDES.items() if os.environ.get(variable)}
        try:
            settings = cls.model_validate({**values, **overrides})
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                message = f"Unknown config key 'opwatch.{key}'.{did_you_mean(key, cls.model_fields)}"
            else:
                message = f"The setting '{key}' can't be {problem['input']!r}: {problem['msg']}."
            raise OpwatchError(message) from error
        if settings.framework is not None:
            framework_named(settings.framework)
        return settings


class _AsvKeys(BaseModel):
    """Keys that asv would misread, or fail on much later, if they had another type."""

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


def validate_asv_keys(conf: Config) -> None:
    known = {*vars(Config()), "build_cache_size", "wheel_cache_size", "opwatch"}
    # Other plugins have keys too, so an unknown key is an error only if it is close to a known one.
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
