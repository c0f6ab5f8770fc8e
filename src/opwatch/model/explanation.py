"""Where the time of one case goes, on both sides of a comparison."""

from typing import NamedTuple

from pydantic import computed_field

from .base import Record


class FunctionTime(Record):
    """The seconds that one call of the case spends in one function."""

    name: str
    # Relative to the import path. Compiled code has one only if it has debug information.
    file: str
    line: int
    # The name of the compiled file that holds it. Empty for Python.
    library: str = ""
    # The import name of the package that it comes with.
    package: str = ""
    # For compiled code, the Python function that led there. For the kernel, a function of either kind.
    caller: str = ""
    # For compiled code that does not differ itself: the nearest function above it that does.
    changed_caller: str = ""
    added_seconds: float
    base_seconds: float
    head_seconds: float
    # Whether the function's code differs between the sides.
    touched: bool

    @property
    def other_caller(self) -> str:
        """`caller`, unless that is the changed one."""
        return "" if self.caller == self.changed_caller else self.caller


class Frame(NamedTuple):
    """A function on a stack. The fields are those of `FunctionTime`."""

    name: str
    file: str = ""
    line: int = 0
    library: str = ""


class StackTime(NamedTuple):
    """The seconds that one call of the case spends in the last of these frames, with the others as its callers."""

    frames: tuple[Frame, ...]
    base_seconds: float
    head_seconds: float


class Dispatch(Record):
    """An operator or kernel that the framework runs during one call of the case."""

    name: str
    base_calls: float
    head_calls: float
    added_seconds: float


class Kernel(Dispatch):
    """A kernel, copy or fill, with its time on the device."""

    base_seconds: float
    head_seconds: float

    def as_function(self) -> FunctionTime:
        seconds = self.model_dump(include={"added_seconds", "base_seconds", "head_seconds"})
        return FunctionTime(name=self.name, file="", line=0, touched=False, **seconds)


class KernelChoice(Record):
    """The kernels that only one side runs."""

    base: tuple[str, ...]
    head: tuple[str, ...]


class Explanation(Record):
    """The lists run from the most time added to the most time saved."""

    functions: tuple[FunctionTime, ...]
    # The same time, by whole stacks.
    stacks: tuple[StackTime, ...] = ()
    # What the system has kept out of the profile, and why.
    gaps: tuple[str, ...] = ()
    dispatches: tuple[Dispatch, ...] = ()
    kernels: tuple[Kernel, ...] = ()
    # Set for a case on a GPU whose kernels could not be profiled.
    why_no_kernels: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def different_kernels(self) -> KernelChoice | None:
        base = tuple(one.name for one in reversed(self.kernels) if not one.head_calls)
        head = tuple(one.name for one in self.kernels if not one.base_calls)
        return KernelChoice(base=base, head=head) if base or head else None

    def scaled_to(self, base_seconds: float | None, ratio: float | None) -> "Explanation":
        """With each side's parts adding up to its measured time, and so the added times to the measured change.

        A profile knows each function's share well, but is too short to time the whole.
        """
        totals = [sum(one.base_seconds for one in self.functions), sum(one.head_seconds for one in self.functions)]
        if not (base_seconds and ratio and all(totals)):
            return self
        old, new = base_seconds / totals[0], base_seconds * ratio / totals[1]

        def scaled(one: FunctionTime) -> FunctionTime:
            base, head = old * one.base_seconds, new * one.head_seconds
            return one.model_copy(update={"base_seconds": base, "head_seconds": head, "added_seconds": head - base})

        functions = sorted(map(scaled, self.functions), key=lambda one: -one.added_seconds)
        stacks = (StackTime(frames, old * base, new * head) for frames, base, head in self.stacks)
        return self.model_copy(update={"functions": tuple(functions), "stacks": tuple(stacks)})

    def leading(self, count: int, faster: bool) -> tuple[FunctionTime, ...]:
        """The functions, or else the kernels, that added the most time or, if the case got faster, saved the most."""
        listed = self.functions or tuple(kernel.as_function() for kernel in self.kernels)
        ordered = listed[::-1] if faster else listed
        return tuple(function for function in ordered[:count] if (function.added_seconds < 0) == faster)
