"""Makes a script's self-timed loops do a fixed amount of work.

A loop that runs for one second does so however slow the framework is, so the script's time would never change. The
first run notes how often each such loop went round, and every later run, on either side, is held to that.
"""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import wraps
from itertools import count
from typing import Any

from .imports import ImportWatch
from .work import Work

DECIDE = "__opwatch_decide__"
# An attribute of a timer: the count that it has just found, and the one of the first run.
_COUNTS = "opwatch_counts"
CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "default_timer", "timer", "now", "utcnow"}
CLOCKS |= {"time_ns", "perf_counter_ns", "monotonic_ns", "process_time_ns"}


class SelfTimedLoops:
    def __init__(self, work: Work, imports: ImportWatch) -> None:
        # What to add to the script's time, so that each `autorange` counts as the noted number of calls.
        self.extra_seconds = 0.0
        self._work, self._imports = work, imports
        notes = work.noted("loops") or {}
        self._is_first_run = not notes
        # For each test of a clock: the turns at which it left its loop.
        self._exits = defaultdict(set, {site: set(turns) for site, turns in notes.get("exits", {}).items()})
        self._last_exits = {site: max(turns) for site, turns in self._exits.items()}
        self._calls: list[int] = notes.get("calls", [])
        self._turns: defaultdict[str, Iterator[int]] = defaultdict(count)
        self._autoranges = 0
        imports.on_import["timeit"] = self._hold_timeit
        imports.on_import["torch.utils.benchmark"] = self._hold_torch_timer

    def save(self) -> None:
        if self._is_first_run:
            exits = {site: sorted(turns) for site, turns in self._exits.items()}
            self._work.note("loops", {"exits": exits, "calls": self._calls})

    def decide(self, site: str, leaves_if: bool, test: object) -> bool:
        """Takes the place of a loop's test of the clock."""
        turn = next(self._turns[site])
        if self._is_first_run:
            if bool(test) == leaves_if:
                self._exits[site].add(turn)
            return bool(test)
        if site not in self._last_exits:
            return not leaves_if
        # Past the last exit, the script has taken a path that the first run did not.
        return (turn in self._exits[site]) == leaves_if if turn <= self._last_exits[site] else bool(test)

    def _add(self, spent: float, extra_seconds: float) -> None:
        self.extra_seconds += extra_seconds
        self._imports.windows.stretch(spent, extra_seconds)

    def _hold_timeit(self, timeit: Any) -> None:
        timeit.Timer.autorange = self._held(timeit.Timer.autorange, lambda found: (found[0], found[1] / found[0]))
        stock = timeit.Timer.timeit

        def held_timeit(timer: Any, number: int = timeit.default_number) -> float:
            """The count that `autorange` has found is often used again, as by `python -m timeit`."""
            seconds = stock(timer, number)
            found, noted = vars(timer).get(_COUNTS, (None, 0))
            self._add(seconds, seconds * (noted / number - 1) if number == found else 0)
            return seconds

        timeit.Timer.timeit = held_timeit

    def _hold_torch_timer(self, benchmark: Any) -> None:
        def read(found: Any) -> tuple[int, float]:
            return found.number_per_run * len(found.raw_times), found.median

        for name in ("blocked_autorange", "adaptive_autorange"):
            setattr(benchmark.Timer, name, self._held(getattr(benchmark.Timer, name), read))

    def _held(self, autorange: Callable[..., Any], read: Callable[[Any], tuple[int, float]]) -> Callable[..., Any]:
        """`read` takes the number of calls, and the seconds for one, from what `autorange` returns."""

        @wraps(autorange)
        def run(*arguments: Any, **keywords: Any) -> Any:
            start = self._imports.clock()
            vars(arguments[0]).pop(_COUNTS, None)
            # Its lines are not counted, since the sides may run any number of them.
            counter = sys.gettrace()
            sys.settrace(None)
            found = autorange(*arguments, **keywords)
            sys.settrace(counter)
            calls, seconds_a_call = read(found)
            if self._autoranges == len(self._calls):
                self._calls.append(calls)
            spent = self._imports.clock() - start
            self._add(spent, self._calls[self._autoranges] * seconds_a_call - spent)
            vars(arguments[0])[_COUNTS] = calls, self._calls[self._autoranges]
            self._autoranges += 1
            return found

        return run


def with_held_loops(tree: ast.Module) -> ast.Module:
    """Pass each test of a clock that ends a loop through the function that is named DECIDE."""
    from_clock = _names_from_clock(tree)
    tests: dict[ast.While | ast.If, bool] = {}
    for loop in (node for node in ast.walk(tree) if isinstance(node, (ast.While, ast.For))):
        tests.update({loop: False} if isinstance(loop, ast.While) else {})
        for node in ast.walk(loop):
            if isinstance(node, ast.If) and isinstance(node.body[-1], (ast.Break, ast.Return)):
                tests[node] = True
    for node, leaves_if in tests.items():
        if _reads_clock(node.test, from_clock):
            arguments = [ast.Constant(f"{node.lineno}:{node.col_offset}"), ast.Constant(leaves_if), node.test]
            node.test = ast.copy_location(ast.Call(ast.Name(DECIDE, ast.Load()), arguments, []), node.test)
    return ast.fix_missing_locations(tree)


def _names_from_clock(tree: ast.Module) -> set[str]:
    """The variables that are computed from a clock, such as `elapsed`, and the lists that such values are added to."""
    flows: list[tuple[ast.AST, ast.AST]] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            flows += [(target, node.value) for target in node.targets]
        elif isinstance(node, ast.AugAssign):
            flows.append((node.target, node.value))
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "append":
            flows += [(node.func.value, value) for value in node.args]
    names: set[str] = set()
    while new := {to.id for to, value in flows if isinstance(to, ast.Name) and _reads_clock(value, names)} - names:
        names |= new
    return names


def _reads_clock(expression: ast.AST, from_clock: set[str]) -> bool:
    return any(
        (isinstance(node, ast.Name) and node.id in from_clock)
        or (isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in CLOCKS)
        for node in ast.walk(expression)
    )
