"""How two builds differ, and what a case runs of that difference."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .base import Record


@dataclass(frozen=True)
class CodeChange:
    # The functions that the head has added or edited, each as `file:qualified name`.
    functions: frozenset[str] = frozenset()
    # Set if the change can't be pinned to particular cases, so that all are measured in full.
    why_all_are_affected: str | None = None
    # Set if that is only because comparing the builds takes about this long.
    seconds_needed: float | None = None

    @property
    def is_worth_tracing(self) -> bool:
        """Even if every case is measured, a trace tells which of the changed functions they run."""
        return self.why_all_are_affected is None or bool(self.functions)


@dataclass(frozen=True)
class Footprint:
    """What tracing one case on both sides has shown."""

    # Whether the case runs or reads anything that differs, or may do so out of the tracer's sight.
    is_affected: bool
    # The changed functions that it runs.
    functions: frozenset[str] = frozenset()


class CodeList(Record):
    """The code that a case runs in one build. A search matches it with diffs, to choose which commits to measure."""

    # The names of the functions, by the path that their file is imported from.
    functions: dict[str, frozenset[str]]
    # The variables and attributes that it uses.
    names: frozenset[str]
    # Whether it also works out of the tracer's sight, as in a thread, and so may run any code.
    is_partial: bool = False

    def joined_with(self, other: "CodeList") -> "CodeList":
        none: frozenset[str] = frozenset()
        files = self.functions.keys() | other.functions.keys()
        functions = {file: self.functions.get(file, none) | other.functions.get(file, none) for file in files}
        return CodeList(
            functions=functions, names=self.names | other.names, is_partial=self.is_partial or other.is_partial
        )

    def places(self) -> set["Place"]:
        return {
            *(Place(file) for file in self.functions),
            *(Place(file, name) for file, names in self.functions.items() for name in names),
            *(Place(name=name) for name in self.names),
            *([ANY_CODE] if self.is_partial else []),
        }


class Place(NamedTuple):
    """Something that a commit can edit: a function in a file, a whole file, or a name in any file."""

    file: str | None = None
    name: str | None = None


ANY_CODE = Place()


class EditedFunction(NamedTuple):
    file: str
    # 0 if the commit deletes it.
    line: int
    # With its class.
    name: str


@dataclass
class Edit:
    """What one commit does to the code."""

    places: set[Place]
    # The files and functions that it adds, and the names that it starts to use.
    introduced: set[Place]
    # Whether it edits what any case may meet without naming it: a variable, code that runs at import, or a data file.
    is_indirect: bool = False
    functions: list[EditedFunction] = field(default_factory=list)
