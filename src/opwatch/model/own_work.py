"""A user's own statement, function or script, and what is learned about it besides its time."""

import shlex
from pathlib import PurePath

from pydantic import Field

from .base import Record, TextEnum
from .case import Pass
from .verdict import Verdict

# The metric of the row that a report gets if the sides compute different results.
RESULT_METRIC = "result"


class Protection(TextEnum):
    """How the user's files are kept from their own code."""

    # Each run writes to a private copy of the whole file system.
    OVERLAY = "overlay"
    # Each run writes to a copy of its folder, and any other write is refused.
    LANDLOCK = "landlock"
    NONE = "none"


class State(TextEnum):
    """Why a call on freshly loaded code does more than later calls."""

    USED_UP = "used_up"
    # As with a cache.
    FILLED = "filled"


class OwnWork(Record):
    """It has a statement or a script."""

    statement: str | None = None
    setup: str = ""
    script: str | None = None
    function: str | None = None
    arguments: tuple[str, ...] = ()
    # Where it runs: the script's folder, or for a statement the user's.
    folder: str
    # The seconds that one run may take.
    timeout: float | None = None
    # Further requirements for pip.
    packages: tuple[str, ...] = ()
    # Whether it may change the user's files.
    may_write: bool = False

    @property
    def is_whole_script(self) -> bool:
        return self.script is not None and self.function is None

    @property
    def title(self) -> str:
        return self._script_text(PurePath(self.script).name) if self.script else "the statement"

    @property
    def options(self) -> list[str]:
        """The command-line options that select it again. Whoever runs those must allow any writes themselves."""
        words = ["--script", self._script_text(self.script)] if self.script else ["--stmt", str(self.statement)]
        words += ["--setup", self.setup] * bool(self.setup)
        words += ["--timeout", f"{self.timeout:g}"] if self.timeout else []
        return words + [word for package in self.packages for word in ("--with", package)]

    def _script_text(self, path: str) -> str:
        target = f"{path}:{self.function}" if self.function else path
        return shlex.join([target, *self.arguments]) if self.arguments else target


class SavedResult(Record):
    """An array, in a file, or a number."""

    # An expression that leads to it, such as result[0].
    label: str
    dtype: str
    file: str | None = None
    number: float | None = None


class Trial(Record):
    """One untimed run on one side."""

    seconds: float
    import_seconds: float | None = None
    # How many lines of the user's own file ran.
    lines: int = 0
    # The data that a call changes, and that is put back before the next.
    restored: tuple[str, ...] = ()
    results: tuple[SavedResult, ...] = ()
    # The files that it has downloaded, which later runs find in place.
    downloaded: tuple[str, ...] = ()
    state: State | None = None
    # If its calls seem to use something up: why the code can't be loaded again for each.
    why_not_fresh: str | None = None
    # The calls that a sample must hold, on this side and on those tried before, since only some of them pay a cost.
    cycle: int = 1
    calls_watched: int | None = None


class ResultCheck(Record):
    """How the results of the two sides compare. There is no reference."""

    compared: int = 0
    # Among the results that agree, as a share of each one's largest value.
    largest_difference: float = 0.0
    differences: tuple[str, ...] = ()
    # The results that differ between two runs of the base, and so say nothing.
    unrepeatable: tuple[str, ...] = ()


class WorkFacts(Record):
    title: str
    is_whole_script: bool
    results: ResultCheck = ResultCheck()
    # On the base and on the head, from one run each.
    import_seconds: tuple[float, float] | None = None
    restored: tuple[str, ...] = ()
    state: State | None = None
    cycle: int = 1
    # On the side that made fewer. A cost that only later calls pay is not seen.
    calls_watched: int | None = None
    # Signs that the sides do different work, so that equal times would prove nothing.
    doubts: tuple[str, ...] = ()


class RecordedCall(Record):
    """One distinct call of an operator."""

    name: str
    pass_: Pass = Field(validation_alias="pass")
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[str, ...]
    calls: int
    # For all the calls, as seen while recording. That is only rough.
    seconds: float
    # The first parameter of its case. Calls with the same label do the same work.
    label: str
    # The line that stands for it in a recorded file.
    source: str


class Recording(Record):
    calls: tuple[RecordedCall, ...]
    # By operator: why some call of it can't be replayed.
    left_out: dict[str, str]
    threads: int | None = None


class OperatorChange(Record):
    name: str
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[str, ...]
    pass_: Pass = Field(validation_alias="pass", serialization_alias="pass")
    # On the head, or on the base if only that dispatches it.
    calls: int
    base_calls: int
    head_calls: int
    added_seconds: float
    verdict: Verdict
    # These are for one call.
    base_seconds: float | None = None
    head_seconds: float | None = None
    interval: tuple[float, float] | None = None
    factor: float
    reason: str | None = None


class OperatorShares(Record):
    """How much of the function its replayed operators account for."""

    # Their time over the function's, on the base and on the head.
    replayed_share: tuple[float, float]
    # Their added time over the function's. None if the function has not changed.
    explained_share: float | None
    added_seconds: float
    left_out: dict[str, str]
