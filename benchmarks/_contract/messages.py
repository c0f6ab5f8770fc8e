"""The values that go over a worker's pipes, as the arguments and replies of the requests in requests.py."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .text_enum import TextEnum


class Launch(TextEnum):
    """How a case gets its process."""

    # The quickest, since one import serves many cases. Threads and CUDA do not survive it.
    FORK_AFTER_IMPORT = "fork_after_import"
    FORK_BEFORE_IMPORT = "fork_before_import"


class Status(TextEnum):
    MEASURED = "measured"
    # A device, function or keyword is missing, or there is too little memory.
    SKIPPED = "skipped"
    # The output failed the correctness check.
    WRONG = "wrong"
    # The case raised an exception.
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    # The revision could not be built.
    UNBUILT = "unbuilt"

    @property
    def in_words(self) -> str:
        return self.replace("_", " ")


@dataclass(frozen=True)
class RawFailure:
    """Why a case gave no value, as the worker says it. The host's `Failure` hides the secrets in it."""

    status: Status
    reason: str
    # What the case printed, and any traceback.
    detail: str = ""
    # Whether it was skipped because it would not fit in memory.
    lacks_memory: bool = False
    # Whether a skip is for a package beside the framework, such as torchvision, that can't be imported.
    lacks_companion: bool = False
    # Whether a skip is for a function or keyword that a user's own declaration names, and the build lacks.
    may_be_typo: bool = False
    # Whether a skip is for a GPU that is there, but is unusable or disturbed. It says nothing about the revision.
    is_machine_fault: bool = False


@dataclass(frozen=True)
class BrokenModule:
    """A file in the benchmark folder that can't be imported."""

    # Its dotted name below the folder, which is empty for the folder's own __init__.py.
    module: str
    # Its path from the folder.
    file: str
    reason: str
    # Whether the error suggests that the file needs the code under test to be installed.
    needs_build: bool = False

    def holds(self, module: str) -> bool:
        return not self.module or f"{module}.".startswith(f"{self.module}.")


@dataclass(frozen=True)
class ImportTrace:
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
    looks_up_names: str | None
    # Why the trace may be missing something.
    doubt: str | None
    # Of those in the watch: the labels of the compiled functions that ran, and the opaque libraries that were loaded.
    compiled_functions: frozenset[str] = frozenset()
    opaque_libraries: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Watch:
    """Sent to a worker: the signs that a case is affected by a change."""

    root: str
    # Folders and files in the root that the host has not compared.
    unseen: Sequence[str]
    # By file: the first line, the last line and the label of each changed function.
    functions: Mapping[str, Sequence[tuple[int, int, str]]] = field(default_factory=dict)
    # Variables whose values may differ: for code anywhere, and for the code of one file.
    names: Collection[str] = ()
    names_in_file: Mapping[str, Collection[str]] = field(default_factory=dict)
    # Names that only one side has. Other code can notice that with `hasattr`, which takes a string.
    strings: Collection[str] = ()
    # Whether a variable differs. Code that looks names up as it runs may then read it.
    has_changed_variable: bool = False
    # Whether a docstring differs.
    has_changed_docstring: bool = False
    # Changed files that matter only to code that opens or imports them.
    files: Collection[str] = ()
    # By a library's real path: the address and the label of each changed function.
    breakpoints: Mapping[str, Sequence[tuple[int, str]]] = field(default_factory=dict)
    # The real paths of libraries that differ in a way that can't be pinned to functions.
    opaque_libraries: Collection[str] = ()
    # If so, the trace only tells which changed functions a case runs.
    affects_all: bool = False
    # Whether the trace is to list all the code that has run.
    lists_code: bool = False


@dataclass(frozen=True)
class Traced:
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
    code: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Likewise: the variables and attributes that any code which has run uses.
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Description:
    # As in asv's benchmarks.json.
    benchmarks: list[dict[str, Any]]
    broken: list[BrokenModule]
    is_safe_to_fork: bool
    imports: ImportTrace | None = None


@dataclass(frozen=True)
class Pausable:
    """A run of a script whose time is mostly its main thread's CPU time, which a pause does not change."""

    uses_threads: bool
    peak_bytes: int


@dataclass(frozen=True)
class Proposal:
    """A side's proposal for how to take turns."""

    # For one call.
    seconds: float
    # How many calls a sample should hold, or None if the benchmark fixes that.
    calls: int | None
    # How many threads the process has.
    threads: int
    # Whether `seconds` is the only sample that this process may give.
    times_first_call: bool = False
    # If it has timed its first call besides, that stands for `seconds` when the other side may give no more.
    first_call_seconds: float = 0.0
    # Whether it may give more all the same, because it starts a new process for each.
    starts_processes: bool = False
    # Given if such a process may be paused while the other side's runs.
    pausable: Pausable | None = None
    # Whether it is an operator on a CPU, in a project that is set to one thread.
    is_meant_for_one_core: bool = False
    # For `gpu_time`: whether the call can't be held, and so is timed by the device's profiler.
    is_profiled: bool = False
    # For a user's own function: what it costs to load it again for another round.
    setup_seconds: float = 0.0
    # The address of its GPU. A whole script shows that only once it has run.
    gpu: str | None = None


@dataclass(frozen=True)
class RunResult:
    """A timing has samples. Any other benchmark has a value."""

    samples: tuple[float, ...] = ()
    calls_in_sample: int | None = None
    value: Any = None


@dataclass(frozen=True)
class Profiled:
    """Calls that were made while the samplers watched."""

    calls: int
    # When the case's clock ran: a start and an end by `time.monotonic`, and how many times that span counts.
    windows: list[tuple[float, float, float]]
    # Python's number for the thread that made the calls.
    python_thread: int
    seconds_waited_for_cpu: float
    import_path: list[str]


@dataclass(frozen=True)
class Kernels:
    # By name: how often one call launches it, and the device's seconds for that. Empty if the case has no GPU.
    kernels: dict[str, tuple[float, float]] = field(default_factory=dict)
    why_unlisted: str | None = None


@dataclass(frozen=True)
class GpuEffort:
    """What one call of a `gpu_time` case does, and the most that its device was measured to do in a second."""

    # None for a user's own code, whose work nobody has counted.
    bytes: int | None = None
    peak_bytes: float | None = None
    flops: int | None = None
    peak_flops: float | None = None
    # A call that waits for the device is timed by the profiler. Without one, gaps between launches are in its time.
    is_profiled: bool = False
    includes_gaps: bool = False


@dataclass(frozen=True)
class Coverage:
    """Which of a framework's public functions the catalogue measures."""

    # Where the functions are, such as torch.nn.functional.
    namespace: str
    covered: tuple[str, ...]
    missing: tuple[str, ...]
    # The same for the framework's other namespaces.
    others: tuple[Coverage, ...] = ()
