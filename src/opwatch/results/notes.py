"""The notes beside each of asv's result files, which hold what asv's format has no place for."""

from typing import Any, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from ..contract.messages import Status
from ..model.base import Record
from ..model.measurement import RunContext, Source
from ..model.verdict import Verdict
from ..system.files import FileFormat
from .packed_notes import packed, unpacked
from .provenance import BuildSettings, Provenance

# Not .json, which asv would try to read as results.
SUFFIX = ".opwatch"


class Note(Record):
    """Why a case has no value."""

    status: Status
    reason: str
    # The version of the benchmark that this was true of.
    version: str


class Ratio(NamedTuple):
    """One case's result in a paired comparison. It is stored as a list, since every case has one at every revision."""

    name: str
    version: str
    # The check that both sides passed.
    check: str
    verdict: Verdict
    # Whether it is a time or a peak of memory, and the case runs the same code on both sides.
    is_carried: bool
    rounds: int
    # The head over the base, and the ends of its interval. None for values that have no ratio.
    estimate: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None
    # The base's value during the comparison, which is taken in another way than a measured one.
    base_value: float

    @property
    def is_decided(self) -> bool:
        return self.verdict != Verdict.UNSURE


class Pairing(Record):
    """Paired comparisons in which this revision was the head."""

    base: str
    # How both sides were built.
    build: str | None
    factor: float
    ratios: tuple[Ratio, ...]


class KeptValue(Record):
    """A value that asv's file no longer holds, since that has room for only one of each case."""

    name: str
    version: str | None
    basis: Provenance | None
    value: Any
    stats: dict[str, Any] | None
    samples: list[Any] | None
    source: Source
    # A position in the notes' `contexts`.
    context: NonNegativeInt
    # Whether a later result of the same version and build stands in its place. Otherwise its series has ended.
    is_replaced: bool = False


class Notes(Record):
    # That of the latest run.
    context: RunContext
    # By case name.
    cases: dict[str, Note]
    # What each result rests on, by case name.
    bases: dict[str, Provenance] = Field(default_factory=dict)
    build_settings: BuildSettings = Field(default_factory=dict, exclude_if=lambda settings: not settings)
    # The revision's subject, for when its commit is gone.
    subject: str = ""
    # Those of earlier runs. `measured_in` has a position for each case that was measured in one of them.
    contexts: tuple[RunContext, ...] = ()
    measured_in: dict[str, NonNegativeInt] = Field(default_factory=dict)
    # The values in asv's file that an earlier release may have derived, by case name.
    derived: dict[str, Source] = Field(default_factory=dict)
    pairings: tuple[Pairing, ...] = ()
    kept: tuple[KeptValue, ...] = ()
    # What one call takes and returns, by case name. It turns a time into GB/s.
    bytes_moved: dict[str, NonNegativeInt] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _require_contexts(self) -> "Notes":
        if max([*self.measured_in.values(), *(one.context for one in self.kept)], default=-1) >= len(self.contexts):
            raise ValueError("a value names a context that is not listed")
        return self


NOTES_FORMAT = FileFormat(Notes, version=3, pack=packed, unpack=unpacked)
NO_NOTES = Notes(context=RunContext(), cases={})
