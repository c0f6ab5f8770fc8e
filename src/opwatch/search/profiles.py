"""Reads two cProfile profiles of the same calls, and says which functions account for the difference."""

import ast
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ..builds.build import CATALOGUE

# pstats: (file, line, name) to (primitive calls, calls, own seconds, cumulative seconds, callers).
Entry = tuple[str, int, str]
Stats = dict[Entry, tuple[int, int, float, float, dict[Entry, tuple[int, int, float, float]]]]
# What identifies a function across revisions: its file below the import path, and its qualified name.
Key = tuple[str, str]

_DEEPEST = 12
# cProfile does not see a ufunc, whose time then stays with the harness function that called it.
_CALLER = "Clock.run_batch"


@dataclass(frozen=True)
class _Definition:
    name: str
    first: int
    last: int
    code: str


@cache
def _definitions(path: str) -> list[_Definition]:
    def walk(node: ast.AST, prefix: str) -> list[_Definition]:
        found = []
        for child in ast.iter_child_nodes(node):
            name = getattr(child, "name", None) if isinstance(child, ast.FunctionDef | ast.ClassDef) else None
            if isinstance(child, ast.FunctionDef):
                first = min([child.lineno, *(decorator.lineno for decorator in child.decorator_list)])
                body = child.body[1:] if ast.get_docstring(child) else child.body
                code = "".join(ast.dump(part) for part in [child.args, *child.decorator_list, *body])
                found.append(_Definition(f"{prefix}{name}", first, child.end_lineno or first, code))
            found += walk(child, f"{prefix}{name}." if name else prefix)
        return found

    try:
        return walk(ast.parse(Path(path).read_bytes()), "")
    except (OSError, SyntaxError, ValueError):
        return []


@dataclass(frozen=True)
class Profile:
    """Several blocks of `calls` calls each, from one side."""

    blocks: Sequence[Stats]
    calls: int
    import_path: Sequence[str]

    def relative(self, file: str) -> str:
        if Path(file).is_relative_to(CATALOGUE):
            return f"benchmarks/{Path(file).relative_to(CATALOGUE).as_posix()}"
        roots = [root for root in self.import_path if root and Path(file).is_relative_to(root)]
        return Path(file).relative_to(max(roots, key=len)).as_posix() if roots else file

    @cached_property
    def functions(self) -> dict[Entry, tuple[Key, int]]:
        """With its line. A lambda or comprehension belongs to the function around it."""
        found = {}
        for file, line, name in {entry for block in self.blocks for entry in block}:
            around = [one for one in _definitions(file) if one.first <= line <= one.last]
            key = ("" if file == "~" else self.relative(file), around[-1].name if around else name)
            found[file, line, name] = (key, around[-1].first if around else line)
        return found

    def source(self, key: Key) -> list[str]:
        paths = (Path(root, key[0]) for root in self.import_path if root and key[0])
        path = next((path for path in paths if path.is_file()), None)
        return [one.code for one in _definitions(str(path)) if one.name == key[1]] if path else []

    def seconds(self, keeps_its_own: Callable[[Key], bool], is_ours: Callable[[Key], bool]) -> dict[Key, float]:
        """A call's time in each function that keeps its own. The others' goes up to their callers, short of ours."""
        totals = [self._charged(block, keeps_its_own, is_ours) for block in self.blocks]
        keys = {key for total in totals for key in total}
        return {key: statistics.median(total.get(key, 0.0) for total in totals) / self.calls for key in keys}

    def _charged(
        self, block: Stats, keeps_its_own: Callable[[Key], bool], is_ours: Callable[[Key], bool]
    ) -> dict[Key, float]:
        charged: dict[Key, float] = defaultdict(float)
        rising = {entry: row[2] for entry, row in block.items()}
        for depth in range(_DEEPEST + 1):
            passed: dict[Entry, float] = defaultdict(float)
            for entry, seconds in rising.items():
                key = self.functions[entry][0]
                weights = {
                    caller: edge[3] for caller, edge in block[entry][4].items() if caller in block and edge[3] > 0
                }
                if keeps_its_own(key) or is_ours(key) or not weights or depth == _DEEPEST:
                    charged[key] += seconds
                    continue
                for caller, weight in weights.items():
                    share = seconds * weight / sum(weights.values())
                    if is_ours(self.functions[caller][0]):
                        charged[key] += share
                    else:
                        passed[caller] += share
            rising = passed
        return charged


def difference(base: Profile, head: Profile, package: str, suite: str) -> list[dict[str, Any]]:
    """Largest addition first. Time in other libraries counts for the function of `package` that called them."""
    lines = dict([*base.functions.values(), *head.functions.values()])
    on_both_sides = {key for key, _ in base.functions.values()} & {key for key, _ in head.functions.values()}

    def is_inside(key: Key) -> bool:
        return key[0].removesuffix(".py").partition("/")[0] == package

    def is_ours(key: Key) -> bool:
        return key[0].partition("/")[0] in (suite, "asv_runner") or key[0].endswith("timeit.py")

    def seconds(profile: Profile) -> dict[Key, float]:
        # A function that runs on one side only is listed, and counts for the caller that brought it in as well.
        own = profile.seconds(is_inside, is_ours)
        shared = profile.seconds(lambda key: is_inside(key) and key in on_both_sides, is_ours)
        return own | {key: value for key, value in shared.items() if key in on_both_sides}

    before, after = seconds(base), seconds(head)
    rows = [
        {
            "name": "(compiled code)" if key[1] == _CALLER else key[1],
            "file": "" if key[1] == _CALLER else key[0],
            "line": lines[key],
            "added_seconds": after.get(key, 0.0) - before.get(key, 0.0),
            "base_seconds": before.get(key, 0.0),
            "head_seconds": after.get(key, 0.0),
            "touched": base.source(key) != head.source(key),
        }
        for key in before.keys() | after.keys()
        if key[1] == _CALLER or not (key[0].startswith((f"{suite}/_harness/", "asv_runner/")) or "_lsprof" in key[1])
    ]
    return sorted(rows, key=lambda row: -row["added_seconds"])
