"""The grid of `opwatch sweep`, for which the suite generates cases."""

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
class SweepRequest:
    """An empty one generates no case, but has each benchmark list the `parameters` that a sweep can set."""

    # Its module and class, as its benchmarks' names start.
    declaration: str = ""
    points: Sequence[GridPoint] = ()

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> SweepRequest:
        fields = json.loads(text)
        return cls(fields["declaration"], [GridPoint(**point) for point in fields["points"]])
