"""Validates an asv config: the settings under its `opwatch` key, and asv's own keys."""

import math
import os
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from asv.config import Config
from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from ..contract import envvars
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.text import did_you_mean, one_line
from .frameworks import framework_named
from .library import why_not_a_library

# The environment variables that override a setting.
OVERRIDES = {envvars.THREADS: "threads", "OPWATCH_TIME_BUDGET": "time_budget", "OPWATCH_ALL": "measure_all"}
# A null timeout means none at all. Workers need a number, so they get a week.
_NO_TIMEOUT = 7 * 24 * 3600.0


class Settings(BaseModel):
    """docs/reference/configuration.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    framework: str | None = None
    package: str | None = None
    framework_version: str | None = None
    threads: PositiveInt = 1
    index_url: str | None = None
    distribution: str | None = None
    # The file or folder with a library's pytest benchmarks.
    tests: str | None = None
    prereleases: bool = False
    # The version of NVIDIA's wheels that CuPy gets, or "system" for the machine's own toolkit.
    cuda_toolkit: str | None = Field(default=None, pattern=r"^(system|\d+(\.\d+){0,3})$")
    build_cache_gb: PositiveFloat = 20.0
    engine: Literal["paired", "asv"] = "paired"
    # Whose pages `asv publish` writes. The default depends on `framework`.
    site: Literal["opwatch", "asv"] | None = None
    time_budget: PositiveFloat | None = None
    allow_incomplete: bool = False
    measure_all: bool = False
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
            if settings.site == "asv":
                raise OpwatchError("The setting 'site' can be 'asv' only in a project that has its own benchmarks.")
        if settings.tests is not None and (settings.framework or not settings.distribution):
            raise OpwatchError("The setting 'tests' needs 'distribution', with the library's name, and no 'framework'.")
        _validate_library(settings)
        return settings


def _validate_library(settings: Settings) -> None:
    if settings.package is None:
        if settings.framework_version is not None:
            raise OpwatchError("The setting 'framework_version' is for a library, so it needs 'package' too.")
        return
    if reason := why_not_a_library(settings.package):
        raise OpwatchError(f"The setting 'package' can't be '{settings.package}'. {reason}.")
    if settings.framework is None or settings.framework_version is None:
        raise OpwatchError("The setting 'package' needs 'framework' and 'framework_version' too.")
    try:
        Version(settings.framework_version)
    except InvalidVersion:
        raise OpwatchError(
            f"The setting 'framework_version' can't be '{settings.framework_version}': it must be one release."
        ) from None


class _UsableKeys(BaseModel):
    """The keys that opwatch reads. With another type, asv fails on them too, but later and with a traceback."""

    repo: str
    branches: list[str | None]
    pythons: list[str | int | float]
    matrix: dict[str, Any]
    env_dir: str
    benchmark_dir: str
    results_dir: str
    html_dir: str
    plugins: list[str]
    default_benchmark_timeout: float


class _OperatorSuiteKeys(_UsableKeys):
    """The operator suite's environments and builds are opwatch's own, and read these too."""

    repo_subdir: str
    pythons: list[str | int | float] = Field(min_length=1)
    install_timeout: PositiveFloat | None
    default_benchmark_timeout: PositiveFloat
    build_cache_size: int | None = None


def validate_asv_keys(conf: Config) -> None:
    """Warn of keys that nothing reads, and bring the values that opwatch reads into their usual form."""
    is_operator_suite = Settings.of(conf).framework is not None
    has_other_plugins = isinstance(conf.plugins, list) and any("opwatch" not in str(one) for one in conf.plugins)
    known = {*vars(Config()), "version", "build_cache_size", "wheel_cache_size"}
    for key, value in vars(conf).items():
        if key not in known and key != "opwatch":
            _report_unknown(key, value, known, has_other_plugins)
    if conf.default_benchmark_timeout is None:
        conf.default_benchmark_timeout = _NO_TIMEOUT
    if not is_operator_suite:
        _read_loose_forms(conf)
    try:
        usable = (_OperatorSuiteKeys if is_operator_suite else _UsableKeys).model_validate(
            vars(conf), strict=is_operator_suite
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise OpwatchError(
            f"The config key '{problem['loc'][0]}' can't be {problem['input']!r}: {problem['msg']}."
        ) from error
    conf.default_benchmark_timeout = usable.default_benchmark_timeout


def _is_meant_for_opwatch(key: str, value: object) -> bool:
    """Whether this is the `opwatch` key, however it is spelt. Another tool's key may have a similar name."""
    if not did_you_mean(key.lower(), ["opwatch"], cutoff=0.8):
        return False
    has_our_settings = isinstance(value, Mapping) and any(
        did_you_mean(one, Settings.model_fields, 0.8) for one in value
    )
    return has_our_settings or key.lower() == "opwatch"


def _report_unknown(key: str, value: object, known: set[str], has_other_plugins: bool) -> None:
    if _is_meant_for_opwatch(key, value):
        raise OpwatchError(f"Unknown config key '{one_line(key)}'. Did you mean 'opwatch'?")
    hint = ' It belongs inside "opwatch".' if key in Settings.model_fields else did_you_mean(key, known, cutoff=0.8)
    is_comment = key.startswith(("$", "_", "//", "#"))
    # Another plugin may read a key that resembles none of asv's.
    if not is_comment and (hint or not has_other_plugins):
        _say_once(f"Warning: asv ignores the config key '{one_line(key)}'.{hint}")


@cache
def _say_once(message: str) -> None:
    """One command may open several configs, or one config several times."""
    say(message)


def _read_loose_forms(conf: Config) -> None:
    """asv looks at a key only when a command needs it, so configs that work for their owners have these forms."""
    defaults = vars(Config())
    for key in _UsableKeys.model_fields:
        value, default = getattr(conf, key), defaults[key]
        if value is None:
            setattr(conf, key, default)
        elif isinstance(default, list | dict) and value in ("", [], {}):
            setattr(conf, key, type(default)())
        elif key in ("pythons", "branches") and isinstance(value, str | int | float):
            setattr(conf, key, [str(value)])
