"""A user's own work: what the host asks a worker to run, and what the worker learns from running it untimed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from .facts import Pass
from .text_enum import TextEnum

# They are the names of pytest's marks too.
BENCHMARK_FIXTURES = ("benchmark", "codspeed_benchmark")
# These are known to change timings, and to hold no secret.
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
HARDWARE_CHOICES = ("CUDA_VISIBLE_DEVICES", "NPY_DISABLE_CPU_FEATURES", "ATEN_CPU_CAPABILITY", "OPENBLAS_CORETYPE")
SPEED_VARIABLES = (*THREAD_COUNTS, *HARDWARE_CHOICES, "LD_PRELOAD", "PYTHONMALLOC", "MALLOC_ARENA_MAX", "XLA_FLAGS")


class Harness(TextEnum):
    """What a suite of benchmarks was written for."""

    PYTEST = "pytest"
    PYPERF = "pyperf"


@dataclass(frozen=True)
class SideSetup:
    """What only one side has."""

    # Code that runs before the user's, and code that needs its variables and so runs once it is loaded.
    early: str = ""
    late: str = ""
    # Stands for the side's environment variables.
    variables_digest: str = ""


class Protection(TextEnum):
    """How the user's files are kept from their own code."""

    # Each run writes to a private copy of the whole file system.
    OVERLAY = "overlay"
    # Each run writes to a copy of its folder, and any other write is refused.
    LANDLOCK = "landlock"
    NONE = "none"


@dataclass(frozen=True)
class WorkOrder:
    """A statement, a whole script, one function of it or a suite, with all that a worker needs to run it."""

    statement: str | None
    setup: str
    script: str | None
    source: str
    function: str | None
    arguments: Sequence[str]
    harness: Harness | None
    # What pytest is to collect, by its path from `folder`.
    test_files: Sequence[str]
    # Where it runs: the script's folder, or for a statement the user's.
    folder: str
    # The seconds that one run may take.
    timeout: float
    # Its statements that import installed modules, as far as they come before all others.
    leading_imports: Sequence[str]
    framework: str | None
    # The import names of the code under test, and whether the sides would be the same without it.
    packages: Sequence[str]
    must_import: bool
    version: str
    protection: Protection
    # The temporary folder of the whole command, and the folder in which downloads are kept.
    scratch: str
    downloads: str


class State(TextEnum):
    """Why a call on freshly loaded code does more than later calls."""

    USED_UP = "used_up"
    # As with a cache.
    FILLED = "filled"


@dataclass(frozen=True)
class SavedResult:
    """An array, in a file, or a number."""

    # An expression that leads to it, such as result[0].
    label: str
    dtype: str
    file: str | None = None
    number: float | None = None


# A trial is watched, and so slowed, for up to the time limit of one run. Then it has as long again to finish.
LIMITS_IN_A_TRIAL = 2


@dataclass(frozen=True)
class Trial:
    """One untimed run on one side."""

    seconds: float
    import_seconds: float | None = None
    # How many lines of the user's own files ran, if they could all be counted in time.
    lines: int | None = None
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
    # Whether its work depends on the clock's speed, as that of a harness does which chooses its own number of loops.
    is_self_timed: bool = False
    loaded_files: tuple[str, ...] = ()
    # Those of SPEED_VARIABLES that the worker has.
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RecordedCall:
    """One distinct call of an operator."""

    name: str
    pass_: Pass
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[str, ...]
    calls: int
    # For all the calls, as seen while recording. That is only rough.
    seconds: float
    # The first parameter of its case. Calls with the same label do the same work.
    label: str
    # The line that stands for it in a recorded file.
    source: str


@dataclass(frozen=True)
class Recording:
    calls: tuple[RecordedCall, ...]
    # By operator: why some call of it can't be replayed.
    left_out: dict[str, str]
    threads: int | None = None
    # Code that sets the framework's flags as the recorded code had them.
    flags: str = ""
