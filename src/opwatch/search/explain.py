"""`opwatch explain`: profile one case on both sides."""

import contextlib
import math
import pstats
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..builds.build import Build
from ..cases import Case
from ..check import Comparison
from ..errors import OpwatchError
from ..measure.process import CaseEnded
from ..measure.runner import Runner, RunOptions
from ..verdict import SLOWER
from .profiles import Profile, difference

SIDE_NAMES = ("base", "head")
_BLOCKS = 9
_BLOCK_SECONDS = 0.015
_TOP_LINES = 3
_FINDINGS_TO_EXPLAIN = 3


@dataclass(frozen=True)
class Explanation:
    functions: list[dict[str, Any]]
    # PyTorch's operators and kernels, where they differ in number of calls or time.
    dispatches: list[dict[str, Any]]

    def leading(self, count: int, faster: bool) -> list[dict[str, Any]]:
        ordered = self.functions[::-1] if faster else self.functions
        return [row for row in ordered[:count] if (row["added_seconds"] < 0) == faster]


def explain(
    builds: tuple[Build, Build], case: Case, options: RunOptions, package: str, folder: Path | None = None
) -> Explanation:
    """With a folder, it keeps the profiles there and also compares what PyTorch dispatches."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runners = [stack.enter_context(Runner(build, options)) for build in builds]
        try:
            profiles, files = _profile(runners, case, scratch)
            dispatches = _dispatches(runners, folder) if folder else []
        except CaseEnded as ended:
            raise OpwatchError(f"Can't profile {case.name}: {ended.status}: {ended.reason}") from ended
        for side, paths in zip(SIDE_NAMES, files, strict=True) if folder else ():
            pstats.Stats(*paths).dump_stats(str(folder / f"{side}.prof"))  # type: ignore[operator]
    return Explanation(difference(profiles[0], profiles[1], package, Path(options.benchmark_dir).name), dispatches)


def _profile(runners: list[Runner], case: Case, scratch: Path) -> tuple[list[Profile], list[list[str]]]:
    """In alternating blocks, for the reason that timings alternate."""
    for runner in runners:
        runner.start_loading(case)
    for runner in runners:
        runner.finish_loading()
        runner.open(case)
    slower = max(runner.ask("prepare_turns", stretch=None)["seconds"] for runner in runners)
    calls = max(1, min(math.ceil(_BLOCK_SECONDS / max(slower, 1e-9)), 10_000))
    files = [
        [str(scratch / f"{side}-{block}") for block in range(_BLOCKS if slower < 0.5 else 1)] for side in SIDE_NAMES
    ]
    import_paths = {}
    for paths in zip(*files, strict=True):
        for side, (runner, path) in enumerate(zip(runners, paths, strict=True)):
            import_paths[side] = runner.ask("profile_calls", calls=calls, path=path)["import_path"]
    blocks = [[vars(pstats.Stats(path))["stats"] for path in paths] for paths in files]
    return [Profile(blocks[side], calls, import_paths[side]) for side in (0, 1)], files


def _dispatches(runners: list[Runner], folder: Path) -> list[dict[str, Any]]:
    folder.mkdir(parents=True, exist_ok=True)
    base, head = (
        runner.ask("dispatches", path=str(folder / f"{side}.trace.json"))["dispatches"]
        for side, runner in zip(SIDE_NAMES, runners, strict=True)
    )
    rows = []
    for name in base.keys() | head.keys():
        (base_calls, before), (head_calls, after) = (side.get(name, (0, 0.0)) for side in (base, head))
        rows.append({"name": name, "base_calls": base_calls, "head_calls": head_calls, "added_seconds": after - before})
    return sorted(rows, key=lambda row: -row["added_seconds"])


def top_lines(
    builds: tuple[Build, Build], options: RunOptions, package: str, case: Case, faster: bool
) -> list[dict[str, Any]]:
    try:
        lines = explain(builds, case, options, package).leading(_TOP_LINES, faster)
    except OpwatchError:
        return []  # A verdict stands whether or not a profile can be had.
    return [line for line in lines if abs(line["added_seconds"]) > abs(lines[0]["added_seconds"]) / 20]


def explain_worst(
    comparison: Comparison, top_lines_of: Callable[[Case, bool], list[dict[str, Any]]], deadline: float
) -> None:
    slower = [f for f in comparison.findings if f.verdict == SLOWER and f.case.metric == "time"]
    slower.sort(key=lambda finding: -finding.estimate.ratio if finding.estimate else 0)
    for finding in slower[:_FINDINGS_TO_EXPLAIN]:
        if time.monotonic() < deadline:
            finding.profile = top_lines_of(finding.case, False)
