"""What a benchmark says about itself and its cases, in its `opwatch` attribute.

asv copies the attribute into benchmarks.json, so these fields are stored. None may be renamed, and no default may
change, since a field that has its default is left out. A new one needs a default that is right for older files.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from .text_enum import TextEnum


class Tier(TextEnum):
    """`full` and `wide` each include `standard`, which includes `smoke`."""

    SMOKE = "smoke"
    STANDARD = "standard"
    FULL = "full"
    WIDE = "wide"

    def includes(self, other: Tier) -> bool:
        return other in (self, Tier.SMOKE) or (other == Tier.STANDARD and self != Tier.SMOKE)


class Device(TextEnum):
    CPU = "cpu"
    CUDA = "cuda"


class Pass(TextEnum):
    FORWARD = "forward"
    BACKWARD = "backward"


class Mode(TextEnum):
    TRAIN = "train"
    INFERENCE = "inference"
    AUTOCAST = "autocast"
    COMPILE = "compile"


@dataclass(frozen=True)
class CaseFacts:
    """One point of a benchmark's grid. The defaults describe a case of a plain asv benchmark."""

    tier: Tier = Tier.SMOKE
    device: Device = Device.CPU
    # Cases of one operator that have the same `work` compute the same function of the same values.
    work: str | None = None
    shape: tuple[int, ...] = ()
    dtype: str | None = None
    layout: str | None = None
    # The accelerated library that is turned off, such as "cudnn".
    library_off: str | None = None
    # It applies only to a case that has `work`.
    mode: Mode = Mode.TRAIN
    # In seconds. It overrides the benchmark's.
    timeout: float | None = None
    # For a case of `opwatch sweep`: the memory that it needs on each side.
    needed_bytes: int | None = None
    # Whether it is sized to fill a GPU.
    is_large: bool = False


@dataclass(frozen=True)
class MetricFacts:
    """What the host needs to know to schedule, compare and report a metric."""

    name: str
    # Whether repeating the measurement gives the same value, as with a count of bytes. It then needs no statistics.
    is_exact: bool = False
    # Whether a case may run in a process that has already run other cases.
    shares_process: bool = False
    # The smallest ratio that counts as a change, even if the user asks for a smaller one.
    least_factor: float = 1.0
    # For a value that each process gives only once: how many processes to take it from.
    rounds: int | None = None
    # The rough cost of comparing one case, for splitting a run into even shards.
    cost_ms: int = 1000


@dataclass(frozen=True)
class BenchmarkFacts:
    metric: MetricFacts
    # One for each point of asv's grid, in its order. None marks one that is not a case, such as cuDNN off on a CPU.
    cases: tuple[CaseFacts | None, ...] = (CaseFacts(),)
    operator: str | None = None
    # The operator's names in the frameworks, such as conv2d for convolution_2d.
    aliases: tuple[str, ...] = ()
    implementation: str | None = None
    pass_: Pass | None = None
    # False for a user's own benchmark.
    in_catalogue: bool = False
    # A digest of its correctness check. A result that passed another version of the check is stale.
    check_version: str = ""
    # For a user's own operator: the version that release 0.1.0 gave the same code.
    former_version: str = ""
    # Whether its cases are an operator's variants, which a suite has only when they are asked for.
    is_generated: bool = False
    # The names that an implementation can give its arrays. Only the metric `time` lists them.
    inputs: tuple[str, ...] = ()
    # Listed only for a grid: what it can set, and what a kernel is called with.
    parameters: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    # Environment variables to set in a case's process before its setup.
    variables: Mapping[str, str] = field(default_factory=dict)

    def as_attribute(self) -> dict[str, Any]:
        """The stored form. asv copies only a plain dictionary, and the metric's fields lie flat in this one."""
        cases = [case and _unlike_defaults(case, CaseFacts) for case in self.cases]
        own = {**_unlike_defaults(self, BenchmarkFacts), **_unlike_defaults(self.metric, MetricFacts)}
        flat = {**own, "metric": self.metric.name, "pass": self.pass_, "cases": cases}
        return {key: value for key, value in flat.items() if key not in ("name", "pass_")}


def _unlike_defaults(facts: Any, kind: Any) -> dict[str, Any]:
    values = ((one, getattr(facts, one.name)) for one in fields(kind))
    return {one.name: value for one, value in values if value != one.default and value != {}}


def fields_in(attribute: Mapping[str, Any]) -> dict[str, Any]:
    """Undo the flattening of `as_attribute`. The values are still as JSON has them."""
    given = {key: value for key, value in attribute.items() if value is not None}
    return {**given, "metric": {**given, "name": given.get("metric")}, "pass_": given.get("pass")}
