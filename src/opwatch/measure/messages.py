"""The replies that a worker sends."""

from typing import Any

from pydantic import Field

from ..model.base import Record
from ..model.measurement import Failure
from ..model.suite import BrokenModule


class Failed(Record):
    failure: Failure


class ImportTrace(Record):
    """What importing the benchmarks has loaded and run. Files are those of the build, by their paths from its root."""

    files: frozenset[str]
    # By file: the first lines of the functions that ran.
    functions: dict[str, frozenset[int]]
    # The names and strings in the benchmarks' own code that ran.
    benchmark_words: frozenset[str]
    # The modules of installed packages outside the build.
    other_modules: frozenset[str]
    # The files and the other modules, in the order in which their imports ended.
    order: tuple[str, ...]
    # A file whose code ran, and can read a variable without naming it.
    looks_up_names: str | None = None
    # Why the trace may be missing something.
    doubt: str | None


class Watch(Record):
    """Sent to a worker: the signs that a case is affected by a change."""

    root: str
    # Folders and files in the root that the host has not compared.
    unseen: tuple[str, ...]
    # By file: the first line, the last line and the label of each changed function.
    functions: dict[str, list[tuple[int, int, str]]] = Field(default_factory=dict)
    # Variables whose values may differ: for code anywhere, and for the code of one file.
    names: frozenset[str] = frozenset()
    names_in_file: dict[str, frozenset[str]] = Field(default_factory=dict)
    # Names that only one side has. Other code can notice that with `hasattr`, which takes a string.
    strings: frozenset[str] = frozenset()
    # Whether a variable differs. Code that looks names up as it runs may then read it.
    has_changed_variable: bool = False
    # Whether a docstring differs.
    has_changed_docstring: bool = False
    # Changed files that importing the benchmarks does not load.
    files: frozenset[str] = frozenset()
    # If so, the trace only tells which changed functions a case runs.
    affects_all: bool = False
    # Whether the trace is to list all the code that has run.
    lists_code: bool = False


class Traced(Record):
    # The labels of the changed functions that the case has run.
    functions: frozenset[str]
    is_affected: bool
    # A digest of which functions one steady call runs, and how often.
    calls: str | None = None
    # Set for a benchmark that times its first call, which the trace has used up.
    needs_new_process: bool = False
    # The value of a case that is not a timing.
    value: Any = None
    # If the watch asks for them: the names of the functions that have run, by file of the build.
    code: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    # Likewise: the variables and attributes that any code which has run uses.
    names: tuple[str, ...] = ()


class Description(Record):
    # As in asv's benchmarks.json.
    benchmarks: list[dict[str, Any]]
    broken: list[BrokenModule]
    is_safe_to_fork: bool
    imports: ImportTrace | None = None


class Opened(Record):
    # The PCI bus id of the GPU that the case runs on.
    gpu: str | None = None


class Packages(Record):
    packages: dict[str, str]


class Proposal(Record):
    """A side's proposal for how to take turns."""

    # For one call.
    seconds: float
    # How many calls a sample should hold, or None if the benchmark fixes that.
    calls: int | None
    # How many threads the process has.
    threads: int
    # Whether `seconds` is the only sample that this process may give.
    times_first_call: bool = False
    # Whether it is an operator on a CPU, in a project that is set to one thread.
    is_meant_for_one_core: bool = False
    # For `gpu_time`: whether the call can't be held, and so is timed by the device's profiler.
    is_profiled: bool = False
    # For a user's own function: what it costs to load it again for another round.
    setup_seconds: float = 0.0


class Turn(Record):
    seconds: float


class ThreadUse(Record):
    # Whether other threads or processes have done a fair part of the work in the turns.
    works_in_threads: bool


class RunResult(Record):
    """A timing has samples. Any other benchmark has a value."""

    samples: tuple[float, ...] = ()
    calls_in_sample: int | None = None
    value: Any = None


class Profiled(Record):
    import_path: list[str]


class Dispatches(Record):
    # By the name of an operator or kernel: how often one call of the case runs it, and the seconds that takes.
    dispatches: dict[str, tuple[float, float]]


class Kernels(Record):
    # As in Dispatches, but for the device's own time. Empty if the case has no GPU.
    kernels: dict[str, tuple[float, float]] = Field(default_factory=dict)
    why_unlisted: str | None = None
