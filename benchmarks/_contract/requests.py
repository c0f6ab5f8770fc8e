"""What the host can ask of a worker. Each method is a request, and what it returns is the reply.

A worker implements these protocols, and the host's `Worker` sends their methods by name. A request is one line of JSON,
and gets one line back, which has one of three keys: `reply`, `failure`, or `exit_code` if the child has exited.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from .messages import Coverage, Description, GpuEffort, Kernels, Launch, Profiled, Proposal, RunResult, Traced, Watch

REPLY, FAILURE, EXIT_CODE = "reply", "failure", "exit_code"


class ParentRequests(Protocol):
    """For the process that imports the benchmarks. It answers only while it has no child."""

    def describe(self, *, only_modules: Sequence[str] | None, watch: Watch | None) -> Description:
        """List the benchmarks. With a watch, their imports are traced."""

    def import_all(self, *, only_modules: Sequence[str] | None) -> Description:
        """Import what `describe` would, but list nothing."""

    def load(self, *, name: str | None) -> None:
        """Import one benchmark, so that children find it imported. Without a name, only answer."""

    def coverage(self) -> Coverage:
        """It must follow `describe`."""

    def packages(self) -> dict[str, str]:
        """The version of each installed distribution."""


class ChildRequests(Protocol):
    """For the process that runs cases. The parent starts one at the first `open`."""

    def open(
        self,
        *,
        name: str,
        cwd: str,
        fill_cache: bool,
        launch: Launch,
        attributes: Mapping[str, Any],
        watch: Watch | None,
    ) -> str | None:
        """Set a case up, and return the address of the GPU that it runs on. With a watch, the setup is traced.

        With `fill_cache`, only run asv's `setup_cache`, and save the result in `cwd`.
        """

    def quit(self) -> None:
        """The parent answers, with the exit code."""


class CaseRequests(Protocol):
    """For the case that is open."""

    def trace(self) -> Traced:
        """Run the case under the tracer that has followed its setup, and say what changed code it has reached."""

    def prepare_turns(self, *, slowdown: float | None, on_cpu: bool) -> Proposal:
        """Propose a sample size. `slowdown` is for calibration, and makes every call take that many times as long."""

    def agree(self, *, calls: int | None, cpu: int | None) -> None:
        """Use the sample size and the CPU that the host has chosen for both sides."""

    def use_profiler(self) -> None:
        """Take `gpu_time` from the device's profiler, because one of the two sides has to."""

    def set_up_again(self) -> None:
        """For a case that starts a process for each sample: get the next one ready."""

    def run_with_pauses(self, *, cpu: int | None) -> float | str:
        """The seconds of that process's run, without the host's pauses. Or else why it gave none."""

    def turn(self, *, samples: int) -> float:
        """The median seconds for one call."""

    def quickest_sample(self) -> float:
        """The least wall time that a sample has taken in the turns, with any setup that it needs."""

    def works_in_threads(self) -> bool:
        """Whether other threads or processes have done a fair part of the work in the turns."""

    def held_bytes(self) -> int:
        """The most that one call of this operator holds at once."""

    def live_bytes(self) -> int | None:
        """The most that one call has in use at once, if that can be measured."""

    def allocated_bytes(self) -> int:
        """All that one call of this operator allocates."""

    def return_memory(self, *, held: int) -> bool:
        """Until the case is closed, give that much back after each call, if a new program would. Says if it would."""

    def run(self) -> RunResult:
        """Measure the case as asv does."""

    def profile(self, *, path: str) -> None:
        """Profile the case as asv does."""

    def prepare_profile(self, *, host: int) -> int:
        """Returns the id of the process that will make the next calls, and that the host may now sample."""

    def profile_calls(self, *, calls: int, most_seconds: float) -> Profiled:
        """Make that many calls, or fewer if what is not timed between them takes too long."""

    def dispatches(self, *, trace_path: str) -> dict[str, tuple[float, float]]:
        """By the name of a framework's operator: how often one call runs it, and the seconds that takes."""

    def kernels(self) -> Kernels:
        """The same for the GPU's kernels."""

    def bytes_moved(self) -> int | None:
        """What one call of an operator takes and returns, if that is known."""

    def gpu_effort(self) -> GpuEffort:
        """For a `gpu_time` case that has been timed."""

    def close(self) -> None:
        """Check the case's output once more, if it asks for that, and tear it down."""


class Request(NamedTuple):
    # That of a method above.
    name: str
    arguments: dict[str, Any]

    @classmethod
    def from_line(cls, line: bytes) -> Request:
        name, arguments = json.loads(line)
        # It is the only argument that is not plain JSON.
        if arguments.get("watch"):
            arguments["watch"] = Watch(**arguments["watch"])
        return cls(name, arguments)

    def put_to(self, implementation: object) -> Any:
        return getattr(implementation, self.name)(**self.arguments)


def as_line(content: Request | dict[str, Any]) -> bytes:
    return json.dumps(content, default=_as_plain).encode() + b"\n"


def _as_plain(value: object) -> object:
    if isinstance(value, frozenset):
        return list(value)
    # By the end of the name, because the catalogue imports the same module under a name of its own.
    if type(value).__module__.endswith("contract.messages"):
        return vars(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
