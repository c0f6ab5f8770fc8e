"""The grid of `sweep` or `versus`, for which the suite generates cases."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class GridPoint:
    """None leaves the choice to the operator's declaration."""

    shape: Sequence[int] | None
    dtype: str | None
    layout: str | None
    mode: str | None
    # The declaration's own parameters.
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Kernel:
    """A function that `--kernel` names."""

    file: str
    function: str
    label: str


@dataclass(frozen=True)
class SweepRequest:
    """An empty one generates no case, but has each benchmark list the `parameters` that a sweep can set."""

    # The module and class of each, as its benchmarks' names start. The kernels implement the first.
    declarations: Sequence[str] = ()
    points: Sequence[GridPoint] = ()
    kernels: Sequence[Kernel] = ()
    # If so, no input asks for a gradient, which many kernels would refuse.
    is_forward_only: bool = False
    # Differs from one command to the next.
    run: str = ""

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> SweepRequest:
        fields = json.loads(text)
        fields["points"] = [GridPoint(**point) for point in fields["points"]]
        fields["kernels"] = [Kernel(**kernel) for kernel in fields["kernels"]]
        return cls(**fields)


# The module of the suite that has the kernels' classes.
KERNELS_MODULE = "given_kernels"
