"""Compares two cProfile profiles of the same calls, to find the functions that account for the difference."""

import ast
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ..contract import CATALOGUE
from ..model.explanation import FunctionTime

# pstats maps (file, line, name) to (primitive calls, calls, own seconds, cumulative seconds, callers).
StatsEntry = tuple[str, int, str]
Stats = dict[StatsEntry, tuple[int, int, float, float, dict[StatsEntry, tuple[int, int, float, float]]]]

_MAX_CALL_DEPTH = 12
# cProfile does not see a ufunc, so its time stays with the harness function that called it.
_HARNESS_CALLER = "Clock.run_batch"


class FunctionKey(NamedTuple):
    """Identifies a function across revisions."""

    # Relative to the import path. Empty for a built-in.
    file: str
    qualified_name: str

    @property
    def package(self) -> str:
        return self.file.removesuffix(".py").partition("/")[0]


@dataclass(frozen=True)
class _Definition:
    qualified_name: str
    first_line: int
    last_line: int
    node: ast.FunctionDef

    @cached_property
    def code(self) -> str:
        """Its syntax tree, which leaves out comments, the docstring and line numbers."""
        node = self.node
        body = node.body[1:] if ast.get_docstring(node) else node.body
        return "".join(ast.dump(part) for part in [node.args, *node.decorator_list, *body])


@cache
def _definitions(path: str) -> list[_Definition]:
    """The functions in a source file. A nested function comes after the one around it."""
    try:
        return _definitions_in(Path(path).read_bytes())
    except (OSError, SyntaxError, ValueError):
        return []


@cache
def _definitions_in(source: bytes) -> list[_Definition]:
    """Most files are the same on both sides, and parsing is the main cost of comparing two profiles."""

    def walk(node: ast.AST, prefix: str) -> list[_Definition]:
        found = []
        # An expression holds no definition.
        for child in (one for one in ast.iter_child_nodes(node) if not isinstance(one, ast.expr)):
            name = child.name if isinstance(child, ast.FunctionDef | ast.ClassDef) else None
            if isinstance(child, ast.FunctionDef):
                first = min([child.lineno, *(decorator.lineno for decorator in child.decorator_list)])
                found.append(_Definition(f"{prefix}{name}", first, child.end_lineno or first, child))
            found += walk(child, f"{prefix}{name}." if name else prefix)
        return found

    return walk(ast.parse(source), "")


@dataclass(frozen=True)
class Profile:
    """One side's profile: several blocks, of `calls` calls each."""

    blocks: Sequence[Stats]
    calls: float
    import_path: Sequence[str]

    @cached_property
    def functions(self) -> dict[StatsEntry, tuple[FunctionKey, int]]:
        """Each entry's function and first line. A lambda or comprehension counts as the function around it."""
        found = {}
        for file, line, name in {entry for block in self.blocks for entry in block}:
            around = [one for one in _definitions(file) if one.first_line <= line <= one.last_line]
            function = FunctionKey(self._relative(file), around[-1].qualified_name if around else name)
            found[file, line, name] = (function, around[-1].first_line if around else line)
        return found

    @cached_property
    def _roots(self) -> dict[str, str]:
        """The folder that each package was imported from."""
        return {key.package: file.removesuffix(key.file) for (file, *_), (key, _) in self.functions.items() if key.file}

    def code_of(self, function: FunctionKey) -> list[str]:
        # A checkout may come first on the import path, though the package was not imported from it.
        roots = [self._roots.get(function.package), *self.import_path]
        paths = (Path(root, function.file) for root in roots if root and function.file)
        path = next((path for path in paths if path.is_file()), None)
        definitions = _definitions(str(path)) if path else []
        return [one.code for one in definitions if one.qualified_name == function.qualified_name]

    def seconds(
        self, is_listed: Callable[[FunctionKey], bool], is_harness: Callable[[FunctionKey], bool]
    ) -> dict[FunctionKey, float]:
        """The time of one call, by function.

        Time in a function that is not listed is charged to its nearest listed caller. If the harness is reached first,
        it is charged to the function that the harness called.
        """
        totals = [self._seconds_in(block, is_listed, is_harness) for block in self.blocks]
        functions = {function for total in totals for function in total}
        return {one: statistics.median(total.get(one, 0.0) for total in totals) / self.calls for one in functions}

    def _seconds_in(
        self, block: Stats, is_listed: Callable[[FunctionKey], bool], is_harness: Callable[[FunctionKey], bool]
    ) -> dict[FunctionKey, float]:
        charged: dict[FunctionKey, float] = defaultdict(float)
        uncharged = {entry: row[2] for entry, row in block.items()}
        # Each pass moves the uncharged time up by one caller.
        for depth in range(_MAX_CALL_DEPTH + 1):
            moved_up: dict[StatsEntry, float] = defaultdict(float)
            for entry, seconds in uncharged.items():
                function = self.functions[entry][0]
                callers = {caller: row[3] for caller, row in block[entry][4].items() if caller in block and row[3] > 0}
                if is_listed(function) or is_harness(function) or not callers or depth == _MAX_CALL_DEPTH:
                    charged[function] += seconds
                    continue
                for caller, weight in callers.items():
                    share = seconds * weight / sum(callers.values())
                    if is_harness(self.functions[caller][0]):
                        charged[function] += share
                    else:
                        moved_up[caller] += share
            uncharged = moved_up
        return charged

    def _relative(self, file: str) -> str:
        if file == "~":  # cProfile's name for the file of a built-in.
            return ""
        if Path(file).is_relative_to(CATALOGUE):
            return f"benchmarks/{Path(file).relative_to(CATALOGUE).as_posix()}"
        roots = [root for root in self.import_path if root and Path(file).is_relative_to(root)]
        return Path(file).relative_to(max(roots, key=len)).as_posix() if roots else file


def difference(
    base: Profile, head: Profile, packages: Collection[str], suite_package: str, own_module: str | None = None
) -> list[FunctionTime]:
    """The most time added first. Time in other libraries goes to the function of `packages` that called them."""
    first_lines = dict([*base.functions.values(), *head.functions.values()])
    on_both_sides = {one for one, _ in base.functions.values()} & {one for one, _ in head.functions.values()}

    def is_harness(function: FunctionKey) -> bool:
        callers = (suite_package, "benchmarks", "asv_runner", own_module, "<stmt>")
        return function.package in callers or function.file.endswith("timeit.py")

    def is_shown(function: FunctionKey) -> bool:
        is_plumbing = function.file.startswith(
            (
                f"{suite_package}/_harness/",
                f"{suite_package}/_metrics/",
                "asv_runner/",
                "benchmarks/_work/",
                "benchmarks/_clock.py",
            )
        )
        return function.qualified_name == _HARNESS_CALLER or not (is_plumbing or "_lsprof" in function.qualified_name)

    def seconds(profile: Profile) -> dict[FunctionKey, float]:
        # A function that runs on one side only is listed, and is also charged to its nearest caller on both sides.
        own = profile.seconds(lambda one: one.package in packages, is_harness)
        shared = profile.seconds(lambda one: one.package in packages and one in on_both_sides, is_harness)
        return own | {function: value for function, value in shared.items() if function in on_both_sides}

    before, after = seconds(base), seconds(head)
    times = []
    for function in filter(is_shown, before.keys() | after.keys()):
        shown = FunctionKey("", "(compiled code)") if function.qualified_name == _HARNESS_CALLER else function
        base_seconds, head_seconds = before.get(function, 0.0), after.get(function, 0.0)
        times.append(
            FunctionTime(
                name=shown.qualified_name,
                file=shown.file,
                line=first_lines[function],
                added_seconds=head_seconds - base_seconds,
                base_seconds=base_seconds,
                head_seconds=head_seconds,
                touched=base.code_of(function) != head.code_of(function),
            )
        )
    return sorted(times, key=lambda time: -time.added_seconds)
