"""What every form of the report begins with: the outcome, and then what was compared on what."""

from collections import Counter
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from ...contract import envvars
from ...gpu.wording import conditions_text
from ...model.comparison import are_main_cases_unsure
from ...model.comparison_report import Circumstances, ComparisonReport
from ...model.measurement import RunContext
from ...model.verdict import Verdict
from ...model.work_report import RESULT_METRIC
from ...results.contexts import is_under_test
from ...system.exits import ExitCode
from ...system.text import counted, first_few, one_line
from ..numbers import is_memory

_PACKAGES_NAMED = 6


def headline(report: ComparisonReport) -> str:
    """It holds no text of the user's, and neither do `advice` and `summary`."""
    counts = Counter(case.verdict for case in report.cases)
    larger = sum(case.verdict == Verdict.SLOWER and is_memory(case) for case in report.cases)
    kinds = {"got slower": counts[Verdict.SLOWER] - larger, "took more memory": larger}
    slower = ", and ".join(f"{counted(count, 'case')} {words}" for words, count in kinds.items() if count)
    passed = counts[Verdict.SAME] + counts[Verdict.FASTER]
    is_undecided = are_main_cases_unsure(report.cases)
    if report.exit_code == ExitCode.BROKEN:
        also = f", and {slower}" if counts[Verdict.SLOWER] else ""
        word, what = "Broken", f"the head breaks {counted(counts[Verdict.BROKEN], 'case')}{also}"
        if all(case.metric == RESULT_METRIC for case in report.cases if case.verdict == Verdict.BROKEN):
            word, what = "Different results", f"the sides do not compute the same{also}"
    elif report.exit_code == ExitCode.SLOWER:
        word, what = "Slower", slower
    elif report.exit_code == ExitCode.OK:
        word, what = "Passed", "nothing got slower" if passed and not is_undecided else "no verdict"
    elif report.incomplete and (report.interrupted or report.errors or not report.allow_incomplete):
        word, what = "Incomplete", "a slowdown is not ruled out"
    else:
        word, what = "Could not measure", f"no case{' but a first call' * bool(passed)} was decided"
    if report.interrupted:
        return f"Interrupted and incomplete: {what}"
    gap = ", but the run is incomplete" if report.incomplete and word != "Incomplete" else ""
    return f"{word}: {what}{gap} (exit code {report.exit_code:d})"


def advice(report: ComparisonReport) -> list[str]:
    """Why the run is incomplete, and what to do about it. Empty for a complete run."""
    gaps = [case for case in report.cases if case.incomplete]
    unseen = sum(case.verdict == Verdict.UNSURE and not case.rounds for case in gaps)
    suspects = sum(case.verdict == Verdict.UNSURE and case.rounds > 0 for case in gaps)
    faults = sum(case.machine_fault for case in gaps)
    failing = len(gaps) - unseen - suspects - faults
    lines = []
    if faults:
        lines.append(f"{counted(faults, 'case')} could not use the GPU, which is no fault of the head. See why below.")
    if report.interrupted:
        lines.append("The run was stopped early, so this is only what was decided by then. A new run starts afresh.")
    if unseen:
        remedy = "" if report.interrupted else " Raise the time budget, select fewer cases, or use more shards."
        remedy = " Raise the time budget." if remedy and report.work else remedy
        lines.append(f"{counted(unseen, 'case')} never got a first look.{remedy}")
    if suspects:
        lines.append(
            f"{counted(suspects, 'case')} still looked slower when measuring stopped. "
            "Run the commands under 'To reproduce', with more time or on a quieter machine."
        )
    if failing and report.work:
        lines.append("It does not run on either side. Any traceback was printed before this report.")
    elif failing:
        lines.append(
            f"{counted(failing, 'case')} failed on the head and gave no value on the base. "
            "Mend the benchmark, or make it skip itself."
        )
    if any(case.metric == RESULT_METRIC for case in report.cases):
        lines.append("If the difference is expected, add --ignore-results.")
    has_doubts = bool(report.work and report.work.doubts)
    if not (report.interrupted or has_doubts) and are_main_cases_unsure(one for one in report.cases if one.rounds):
        lines.append(
            "The timings are too rough for this factor. Read the interval, allow more time, or raise --factor."
        )
    if has_doubts:
        lines += ["The sides may not do the same work, as is said below.", _how_to_allow(report)]
    if report.environment_errors:
        count = counted(len(report.environment_errors), "environment")
        lines.append(f"Nothing could be compared in {count}. Mend the error below, or choose others with -E.")
    if report.import_errors:
        lines.append(f"{counted(len(report.import_errors), 'benchmark file')} can't be imported. Mend the error below.")
    if gaps and not report.interrupted and not report.errors and not (failing and report.work):
        lines.append(_how_to_allow(report))
    return lines


def _how_to_allow(report: ComparisonReport) -> str:
    how = "--allow-incomplete, or allow_incomplete under the config's opwatch key"
    if report.allow_incomplete:
        return f"An incomplete run was allowed by {how}."
    return f"To accept an incomplete run, use {how}."


def summary(report: ComparisonReport) -> str:
    counts = Counter(outcome.verdict for outcome in report.cases)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict if counts[verdict]) or "no case"
    shard = f"shard {report.shard.index} of {report.shard.count}, " if report.shard else ""
    return f"{tally} ({shard}factor {report.factor:g}, {report.level:.0%} intervals, {report.seconds:.0f} s)"


def facts(labels: tuple[str, str], setups: Sequence[Circumstances]) -> list[tuple[str, str]]:
    """Titles and values. What several environments or shards have in common is said once."""
    base, head = labels
    is_matrix = len({setup.environment for setup in setups}) > 1
    values = {
        "base": [_with_versions(base, [(setup.package, setup.base) for setup in setups])],
        "head": [_with_versions(head, [(setup.package, setup.head) for setup in setups])],
        "packages that differ": [
            f"{setup.environment}: {differences}" if is_matrix else differences
            for setup in setups
            if (differences := _package_differences(setup))
        ],
        "base settings": ["; ".join(one.base_settings) or "none" * bool(one.head_settings) for one in setups],
        "head settings": ["; ".join(one.head_settings) or "none" * bool(one.base_settings) for one in setups],
        "hardware": [_hardware(setup) for setup in setups],
        "GPU state": [conditions_text(setup.gpu_conditions) for setup in setups],
        "threads": [_threads(setup) for setup in setups],
        "environment": [setup.environment or "" for setup in setups],
        "variables": [" ".join(_other_variables(setup)) for setup in setups],
    }
    return [(title, one_line(value)) for title, own in values.items() for value in dict.fromkeys(own) if value]


def _with_versions(label: str, contexts: Sequence[tuple[str, RunContext]]) -> str:
    versions = dict.fromkeys(
        f"{name} {version}"
        for package, context in contexts
        for name, version in context.packages.items()
        if is_under_test(name, package)
    )
    return f"{label} ({', '.join(versions)})" if versions else label


def _package_differences(setup: Circumstances) -> str:
    base, head = setup.base.packages, setup.head.packages
    if not base or not head:
        return ""  # A side that could not start lists no packages.
    names = [name for name in base | head if base.get(name) != head.get(name)]
    # A package in two versions says more than the many that only a CUDA build brings.
    names.sort(
        key=lambda name: (canonicalize_name(name) not in setup.loaded, name not in base or name not in head, name)
    )
    changes = [
        f"{name} {base.get(name, 'absent')} to {head.get(name, 'absent')}"
        for name in names
        if not is_under_test(name, setup.package)
    ]
    return ", ".join(first_few(changes, _PACKAGES_NAMED))


def _threads(setup: Circumstances) -> str:
    is_set = any("threads" in one.lower() for one in (*setup.base_settings, *setup.head_settings))
    return "as the settings say" if is_set else str(setup.threads or "not limited")


def _hardware(setup: Circumstances) -> str:
    found = setup.hardware
    parts = [found.get("cpu"), found.get("num_cpu") and f"{found['num_cpu']} CPUs", found.get("ram")]
    if found.get("gpu", "none") != "none":
        parts += [found["gpu"], setup.head.gpu_driver and f"driver {setup.head.gpu_driver}"]
    return ", ".join(filter(None, parts))


def _other_variables(setup: Circumstances) -> Iterator[str]:
    return (f"{name}={value}" for name, value in setup.variables.items() if name != envvars.THREADS)
