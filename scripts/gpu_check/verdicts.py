"""Identical code passes, and a planted slowdown of 5% is found by the metric that it belongs to."""

import json
import math
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from asv.util import pick_n

from opwatch.builds.build import Build
from opwatch.contract import CATALOGUE
from opwatch.contract.facts import Device, Pass, Tier
from opwatch.measure.comparison import compare
from opwatch.measure.options import WorkerOptions
from opwatch.measure.worker_pair import WorkerPair
from opwatch.model.case import Case
from opwatch.model.comparison import Comparison, Finding, Plan
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.model.verdict import Verdict
from opwatch.report.numbers import OUTCOME_HEADERS, outcome_cells
from opwatch.system.errors import OpwatchError
from opwatch.system.exits import ExitCode

from .builds import build_of, cases_of
from .result import PartResult, table
from .running import FAILURE_HEADERS, failure_rows, measure_each, median_seconds

_FAMILIES = ("activation", "pointwise")
_OPERATORS, _SLOWDOWN, _SHARE_TO_FIND = 20, 0.05, 0.95


def check_identical(framework: str, runs: Sequence[slice], deadline: float) -> PartResult:
    """Each run compares its slice of the operators. Each of its rounds starts two processes, so runs are dear."""
    build = build_of(framework)
    operators = _timings_by_operator(build, _OPERATORS)
    failed, unfinished, rows = 0, 0, []
    for number, run in enumerate(runs, 1):
        cases = [case for own in operators[run] for case in (*_small(own), *_large(own))]
        comparison = _compare(build, build, cases, CATALOGUE, deadline)
        is_cut_short = any(one.ran_out_of_time for one in comparison.findings)
        unfinished += not all(map(_is_finished, comparison.findings))
        failed += comparison.exit_code() not in (ExitCode.OK, *[ExitCode.COULD_NOT_MEASURE] * is_cut_short)
        rows += [[str(number), *_cells(one)] for one in comparison.findings if one.verdict != Verdict.SAME]
    details = table(["run", *OUTCOME_HEADERS, "case", "why"], rows)
    summary = f"{failed} of {len(runs)} runs fail" + _unfinished(unfinished, "runs")
    return PartResult(holds=not failed and not unfinished, summary=summary, details=details)


def check_planted(framework: str, deadline: float) -> PartResult:
    build = build_of(framework)
    operators = _timings_by_operator(build, _OPERATORS)
    # Dispatch is most of a small case's time, and the kernel most of a large one's.
    places = {case: "kernel" for own in operators for case in _large(own) if case.times_device}
    places |= {case: "dispatch" for own in operators for case in _small(own) if not case.times_device}
    bystanders = [case for own in operators for case in _small(own) if case.times_device]
    with tempfile.TemporaryDirectory() as scratch:
        folder = _catalogue_with_plant(Path(scratch))
        base = _planted(build, places, {})
        times = measure_each(base, list(places), deadline, median_seconds, WorkerOptions(folder))
        added = {case: _SLOWDOWN * one for case, one in times.items() if not isinstance(one, Failure)}
        findings = _compare(base, _planted(build, places, added), [*places, *bystanders], folder, deadline).findings
    slower = {one.case for one in findings if one.verdict == Verdict.SLOWER}
    # A slowdown in dispatch that `gpu_time` shows too was not told apart from one in a kernel.
    confused = {case.setup_key for case in bystanders if case in slower}
    found = [place for case, place in places.items() if case in slower and case.setup_key not in confused]
    shown = [one for one in findings if one.case in places or one.case in slower or not _is_finished(one)]
    rows = [[places.get(one.case, ""), *_cells(one)] for one in shown]
    failures = failure_rows((case.name, one) for case, one in times.items() if isinstance(one, Failure))
    tables = table(["planted in", *OUTCOME_HEADERS, "case", "why"], rows), table(FAILURE_HEADERS, failures)
    unfinished = len(places) + len(bystanders) - sum(map(_is_finished, findings))
    return PartResult(
        holds=not unfinished
        and all(found.count(place) >= _SHARE_TO_FIND * len(operators) for place in ("kernel", "dispatch")),
        summary=(
            f"{found.count('kernel')} of {len(operators)} found in a kernel by gpu_time, and "
            f"{found.count('dispatch')} of {len(operators)} in dispatch by time alone{_unfinished(unfinished, 'cases')}"
        ),
        details="\n\n".join(filter(None, tables)),
    )


def _is_finished(finding: Finding) -> bool:
    """A case that was never timed to its end shows no slowdown, which must not count in its favour."""
    return not finding.ran_out_of_time and finding.failure is None


def _unfinished(count: int, what: str) -> str:
    return f"; {count} of the {what} ran out of time or were not measured" * bool(count)


def _timings_by_operator(build: Build, count: int) -> list[list[Case]]:
    """The forward timings of that many elementwise operators, evenly spaced among those that have a large case."""
    by_owner = defaultdict(list)
    for case in cases_of(build, lambda case: case.is_timing and case.device == Device.CUDA):
        is_plain = case.facts.layout == "contiguous" and not case.facts.library_off and case.pass_ == Pass.FORWARD
        if is_plain and case.benchmark.module in _FAMILIES and Tier.STANDARD.includes(case.tier):
            by_owner[case.setup_key[0]].append(case)
    operators = [own for own in by_owner.values() if _large(own)]
    if len(operators) < count:
        raise OpwatchError(f"only {len(operators)} operators have a large case, and {count} are needed")
    return list(pick_n(operators, count))


def _large(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if case.facts.is_large]


def _small(cases: Sequence[Case]) -> list[Case]:
    smallest = min((case for case in cases if not case.facts.is_large), key=lambda case: math.prod(case.shape))
    return [case for case in cases if case.setup_key == smallest.setup_key]


def _catalogue_with_plant(scratch: Path) -> Path:
    folder = Path(shutil.copytree(CATALOGUE, scratch / "benchmarks"))
    shutil.copy(Path(__file__).with_name("plant.py"), folder / "_plant.py")
    with (folder / "__init__.py").open("a") as stream:
        stream.write("\nfrom . import _plant\n")
    return folder


def _planted(build: Build, places: Mapping[Case, str], added: Mapping[Case, float]) -> Build:
    plants = {
        f"{case.benchmark.name.split('.')[-2]} {case.work}": (place, added.get(case, 0.0))
        for case, place in places.items()
    }
    return build.with_variables(OPWATCH_PLANTS=json.dumps(plants))


def _compare(base: Build, head: Build, cases: Sequence[Case], folder: Path, deadline: float) -> Comparison:
    """As `opwatch compare` does, at its default factor."""
    with WorkerPair.of(base, head, WorkerOptions(folder, only_modules=_FAMILIES)) as pair:
        return compare(pair, Selection.of(case.name for case in cases), Plan(deadline=deadline, measures_all=True))


def _cells(finding: Finding) -> list[str]:
    return [*outcome_cells(finding.outcome()), finding.case.name, finding.reason or ""]
