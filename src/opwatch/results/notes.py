"""The notes beside each of asv's result files, which hold what asv's format has no place for."""

from pydantic import Field

from ..model.base import Record
from ..model.measurement import RunContext, Status
from ..system.files import FileFormat
from .basis import Basis, BuildSettings

# Not .json, which asv would try to read as results.
SUFFIX = ".opwatch"


class Note(Record):
    """Why a case has no value."""

    status: Status
    reason: str
    # The version of the benchmark that this was true of.
    version: str


class Notes(Record):
    context: RunContext
    # By case name.
    cases: dict[str, Note]
    # What each result rests on, by case name.
    bases: dict[str, Basis] = Field(default_factory=dict)
    build_settings: BuildSettings = Field(default_factory=dict, exclude_if=lambda settings: not settings)
    # The cases whose value is that of another revision, in which they run the same code.
    carried_over: tuple[str, ...] = ()
    # The revision's subject, for when its commit is gone.
    subject: str = ""


NOTES_FORMAT = FileFormat(Notes, version=1)
NO_NOTES = Notes(context=RunContext(), cases={})
