"""Charges each sampled stack to one function, so that the functions' times add up to the whole."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from itertools import chain, groupby
from typing import NamedTuple

from ...model.explanation import Explanation, Frame, FunctionTime, StackTime
from ...model.verdict import Side
from .functions import GENERATED, CodeDifference, Function, Location, Profile, package_of
from .timeline import Activity, Stack

_KERNEL, _WAITING, _HARNESS = Function("(kernel)"), Function("(waiting)"), Function("(the timing loop)")
_LAST_FRAMES = {Activity.RUNNING: (), Activity.IN_KERNEL: (_KERNEL,), Activity.WAITING: (_WAITING,)}
_PLUMBING = ("_harness/", "_metrics/", "_work/", "_contract/", "_clock.py")
_CALLERS_COMPARED = 6


class _Part(NamedTuple):
    """One stack's seconds."""

    functions: Sequence[Function]
    caller: str
    base: float
    head: float


class Ranking:
    def __init__(
        self, profiles: Sequence[Profile], packages: Collection[str], suite_package: str, own_module: str | None
    ) -> None:
        """Time outside `packages` goes to the function of theirs that led there."""
        self._profiles, self._packages = profiles, packages
        self._difference = CodeDifference(*profiles)
        suites = suite_package, "benchmarks"
        self._plumbing = (
            "asv_runner/",
            "timeit.py",
            "<timeit-src>",
            *(f"{suite}/{part}" for suite in suites for part in _PLUMBING),
        )
        self._callers = (*suites, own_module, "<stmt>")
        self._on_both_sides = profiles[Side.BASE].frames.keys() & profiles[Side.HEAD].frames.keys()
        self._location_of = cache(self._locate)
        self._is_listed = cache(self._lists)

    def explanation(self) -> Explanation:
        by_stack = defaultdict[tuple[Function, ...], list[float]](lambda: [0.0, 0.0])
        for side, profile in enumerate(self._profiles):
            for stack, seconds in profile.seconds.items():
                by_stack[self._functions_in(profile, stack)][side] += seconds
        by_function = defaultdict[Function, list[_Part]](list)
        for functions, (base, head) in by_stack.items():
            function, caller = self._charged(functions)
            by_function[function].append(_Part(functions, caller, base, head))
        times = {function: self._time_of(function, parts) for function, parts in by_function.items()}
        # Comparing machine code is slow, so callers are looked at only for the functions that moved most.
        moved = sorted(times, key=lambda one: -abs(times[one].added_seconds))[:_CALLERS_COMPARED]
        above = {one: self._callers_of(one, by_function[one]) for one in moved if not one.file}
        touched = self._difference.touched_among({*times, *chain.from_iterable(above.values())})
        marked = []
        for function, time in times.items():
            changed = (one.name for one in above.get(function, ()) if one in touched and function not in touched)
            marked.append(time.model_copy(update={"touched": function in touched, "changed_caller": next(changed, "")}))
        stacks = (StackTime(tuple(map(self._frame_of, functions)), *both) for functions, both in by_stack.items())
        return Explanation(functions=tuple(sorted(marked, key=lambda one: -one.added_seconds)), stacks=tuple(stacks))

    def _callers_of(self, function: Function, parts: Sequence[_Part]) -> list[Function]:
        """On its stack that changed most: the compiled ones, the nearest first, and then one in Python."""
        functions = max(parts, key=lambda one: abs(one.head - one.base)).functions
        above = functions[: functions.index(function)]
        python = [one for one in above if one.file and self._is_listed(one)]
        return [*(one for one in reversed(above) if one.library), *([self._answerable(python)] if python else [])]

    def _time_of(self, function: Function, parts: Sequence[_Part]) -> FunctionTime:
        base, head = sum(one.base for one in parts), sum(one.head for one in parts)
        by_caller = defaultdict[str, float](float)
        for part in parts:
            by_caller[part.caller] += part.head - part.base
        return FunctionTime(
            name=function.name,
            **self._location_of(function)._asdict(),
            caller=(max if head >= base else min)(by_caller, key=by_caller.__getitem__),
            added_seconds=head - base,
            base_seconds=base,
            head_seconds=head,
            touched=False,
        )

    def _functions_in(self, profile: Profile, stack: Stack) -> tuple[Function, ...]:
        """The outermost first."""
        python = [profile.functions[frame] for frame in stack.python]
        shown = [one for one in python if not one.file.startswith(self._plumbing)]
        # This joins the frames of a stripped library, and those of a recursion.
        shown += (function for function, _ in groupby(profile.functions[frame] for frame in stack.compiled))
        return (*(shown or [_HARNESS]), *_LAST_FRAMES[stack.activity])

    def _charged(self, functions: Sequence[Function]) -> tuple[Function, str]:
        """The function, and the name of the one that led to it unless it is in Python."""
        if functions[-1] == _KERNEL:
            return _KERNEL, self._charged(functions[:-1])[0].name
        if functions[-1] == GENERATED:
            # It has no table by which to find its compiled caller.
            return GENERATED, self._leading_to(functions)
        # What the benchmark or script has called.
        start = max((position + 1 for position, one in enumerate(functions) if self._is_caller(one)), default=0)
        called = [one for one in functions[start:] if one != _WAITING]
        python = [one for one in called if one.file and self._is_listed(one)]
        compiled = [one for one in called if one.library and self._is_listed(one)]
        answerable = self._answerable(python) if python else None
        if answerable and not (compiled and self._may_be_cause(compiled[-1], answerable)):
            return answerable, ""
        if compiled:
            return compiled[-1], self._leading_to(functions)
        if not called:
            return functions[start - 1], ""
        if called[0].file:
            return called[0], ""
        # The C library is stripped, and what it does is for its caller.
        named = [one for one in called if not one.is_whole_library]
        return (named[-1] if named else called[0]), self._leading_to(functions)

    def _answerable(self, listed: Sequence[Function]) -> Function:
        """The innermost, unless only one side runs it, and does so because a function above it was changed."""
        for one in reversed(listed):
            if self._difference.is_edited(one):
                return one
            if one in self._on_both_sides:
                break
        return listed[-1]

    def _may_be_cause(self, compiled: Function, caller: Function) -> bool:
        """A library that is the same on both sides only does what changed Python code asks of it."""
        return self._difference.library_differs(compiled.library) or not self._difference.is_touched(caller)

    def _leading_to(self, functions: Sequence[Function]) -> str:
        python = [one for one in reversed(functions) if one.file]
        telling = (one for one in python if one in self._on_both_sides or self._difference.is_touched(one))
        nearest = next(telling, None)
        return (nearest if nearest and self._difference.is_touched(nearest) else python[0]).name if python else ""

    def _lists(self, function: Function) -> bool:
        if function.file:
            return package_of(function.file) in self._packages
        return self._location_of(function).package in self._packages or self._difference.has_two_builds_of(
            function.library
        )

    def _is_caller(self, function: Function) -> bool:
        return bool(function.file) and package_of(function.file) in self._callers

    def _locate(self, function: Function) -> Location:
        found = (one.location_of(function) for one in reversed(self._profiles) if function in one.frames)
        return next(found, Location())

    def _frame_of(self, function: Function) -> Frame:
        location = self._location_of(function)
        return Frame(function.name, location.file, location.line, location.library)
