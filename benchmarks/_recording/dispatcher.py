"""What recording and replaying need from each framework."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, TypeVar

from .calls import Call, CannotReplay

_Result = TypeVar("_Result")


@dataclass
class Tally:
    """The distinct calls so far, each with the seconds that all its repeats took."""

    calls: dict[str, Call] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    # By operator: why some call of it can't be described.
    left_out: dict[str, str] = field(default_factory=dict)

    def note(self, name: str, describe: Callable[[bool], Call]) -> str | None:
        """Count a call, and return its key. `describe` is told whether to look at the values, which is slow."""
        try:
            key = describe(False).key
            before = self.calls.get(key)
            self.calls[key] = replace(before, times=before.times + 1) if before else describe(True)
        except CannotReplay as reason:
            self.left_out[name] = str(reason)
            return None
        return key

    def add_seconds(self, key: str | None, seconds: float) -> None:
        if key:
            self.seconds[key] = self.seconds.get(key, 0.0) + seconds

    def timed(self, key: str | None, run: Callable[[], _Result]) -> _Result:
        start = perf_counter()
        result = run()
        self.add_seconds(key, perf_counter() - start)
        return result


@dataclass(frozen=True)
class Replay:
    run: Callable[[], Any]
    # Set for an operator that writes to its inputs. It puts them back.
    restore: Callable[[], Any] | None = None


class Dispatcher:
    def __init__(self, module: Any) -> None:
        self.module = module

    def record(self, function: Callable[[], Any], namespace: dict[str, Any], tally: Tally) -> None:
        """Call the function once. `namespace` has its globals. The process is not fit for timing afterwards."""
        raise NotImplementedError

    def replay(self, call: Call) -> Replay:
        """Raises `Unsupported` if this revision lacks the operator."""
        raise NotImplementedError

    def flags(self) -> str:
        """Code that sets the framework's switches as they were while it was recorded."""
        return ""

    def threads(self) -> int | None:
        """The number of threads in use, if the recorded code can have changed it."""
        return None
