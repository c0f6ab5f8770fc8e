"""A comparison as a terminal table, as JSON, and as Markdown for a pull request."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from asv.util import human_value
from tabulate import tabulate

from ..cases import Case
from ..check import Comparison
from ..console import counted, one_line
from ..measure.paired import Finding
from ..verdict import BROKEN, FASTER, LEVEL, SAME, SKIPPED, SLOWER, UNSURE

_WORST_FIRST = (BROKEN, SLOWER, UNSURE, FASTER, SAME, SKIPPED)
_FEW = 3
_ROWS_WHEN_UNCHANGED = 10
# GitHub refuses a comment of more than 65,536 characters.
_MARKDOWN_CHARACTERS = 60_000


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    def rank(finding: Finding) -> tuple[int, float]:
        size = math.log(finding.estimate.ratio) if finding.estimate else 0.0
        return _WORST_FIRST.index(finding.verdict), size if finding.verdict == FASTER else -size

    return sorted(findings, key=rank)


def summary(comparison: Comparison) -> str:
    counts = comparison.counts
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _WORST_FIRST if counts[verdict])
    return f"{tally} (factor {comparison.factor:g}, {LEVEL:.0%} intervals, {comparison.seconds:.0f} s)"


def reproduce(command: Sequence[str], case: Case) -> str:
    pattern = re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", case.name)
    words = shlex.join([*command, "--tier", case.tier, "--bench"])
    # Names are full of single quotes, so double ones read better wherever the shell leaves their text alone.
    is_plain = not re.search(r'["$`!]|\\\\', pattern)
    return f'{words} "^{pattern}$"' if is_plain else f"{words} {shlex.quote(f'^{pattern}$')}"


def cells(finding: Finding) -> list[str]:
    """The verdict, ratio, interval, and values before and after."""
    found, level, unit = finding.estimate, finding.level, finding.case.benchmark["unit"]
    if found is None or level is None:
        return [finding.verdict, "", "", "", ""]
    values = [human_value(value, unit) for value in (level, level * found.ratio)]
    return [finding.verdict, f"{found.ratio:#.4g}", f"{found.low:#.4g} to {found.high:#.4g}", *values]


def _rows_and_groups(findings: Sequence[Finding]) -> tuple[list[Finding], list[str]]:
    """Many cases that were skipped or not reached for one reason get one line between them."""
    shared = Counter((f.verdict, f.reason) for f in findings if f.verdict in (SKIPPED, UNSURE) and not f.estimate)
    groups = {key: count for key, count in shared.items() if count > _FEW}
    lines = [f"{counted(count, 'case')} {verdict}: {reason}" for (verdict, reason), count in groups.items()]
    return [finding for finding in findings if (finding.verdict, finding.reason) not in groups], lines


def signed_seconds(seconds: float) -> str:
    return f"{'-' if seconds < 0 else '+'}{human_value(abs(seconds), 'seconds')}"


def profile_lines(functions: Iterable[Mapping[str, Any]]) -> list[str]:
    def line(one: Mapping[str, Any]) -> str:
        place = f" ({one['file']}:{one['line']}{', in the diff' * one['touched']})" if one["file"] else ""
        return one_line(f"{signed_seconds(one['added_seconds'])} in {one['name']}{place}")

    return [line(function) for function in functions]


def _notes(finding: Finding) -> list[str]:
    return [one_line(finding.reason)] if finding.reason else profile_lines(finding.profile)


def terminal(comparison: Comparison, command: Sequence[str], only_changed: bool = False, by_name: bool = False) -> str:
    findings, groups = _rows_and_groups(worst_first(comparison.findings))
    if only_changed:
        findings = [finding for finding in findings if finding.verdict != SAME] or findings[:_ROWS_WHEN_UNCHANGED]
    if by_name:
        findings.sort(key=lambda finding: finding.case.name)
    rows = [[*cells(f), "\n".join([f.case.name, *_notes(f)])] for f in findings]
    table = tabulate(rows, ["verdict", "ratio", "interval", "base", "head", "case"], disable_numparse=True)
    parts = [f"{comparison.base.label} to {comparison.head.label}", table if rows else ""]
    parts.append("\n".join([*map(one_line, groups), *comparison.complaints]))
    if commands := [reproduce(command, f.case) for f in findings if f.verdict in (BROKEN, SLOWER, FASTER)]:
        parts.append("\n  ".join(["To reproduce:", *commands]))
    return "\n\n".join(filter(None, [*parts, summary(comparison)]))


def finding_json(finding: Finding) -> dict[str, Any]:
    found = finding.estimate
    return {
        **finding.case.identity(),
        "verdict": finding.verdict,
        "ratio": found and found.ratio,
        "interval": found and [found.low, found.high],
        "reason": finding.reason,
        "base_value": finding.level if found else None,
        "unit": finding.case.benchmark["unit"],
        "version": finding.case.benchmark["version"],
        **({"profile": finding.profile} if finding.profile else {}),
        "factor": finding.evidence.factor,
        "rounds": len(finding.evidence.rounds),
    }


def as_json(comparison: Comparison, command: Sequence[str]) -> dict[str, Any]:
    return {
        "base": comparison.base.label,
        "head": comparison.head.label,
        "factor": comparison.factor,
        "level": LEVEL,
        "seconds": comparison.seconds,
        "exit_code": comparison.exit_code,
        "complaints": comparison.complaints,
        "cases": [{**finding_json(f), "command": reproduce(command, f.case)} for f in worst_first(comparison.findings)],
    }


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str | None, in_table: bool = False) -> str:
    """A code span, in which nothing is a link, a mention or HTML."""
    line = one_line(text).replace("|", "\\|" if in_table else "|")
    return f"{_fence(line, 1)} {line} {_fence(line, 1)}" if line else ""


def markdown(comparison: Comparison, command: Sequence[str]) -> str:
    findings, groups = _rows_and_groups(worst_first(comparison.findings))
    notable = [finding for finding in findings if finding.verdict != SAME]
    rows: list[str] = []
    commands: list[str] = []
    for finding in notable or findings[:_ROWS_WHEN_UNCHANGED]:
        if sum(map(len, rows + commands)) > _MARKDOWN_CHARACTERS:
            groups.append(f"{len(notable) - len(rows)} more rows are in the JSON report")
            break
        texts = [_code(finding.case.name, True), "<br>".join(_code(note, True) for note in _notes(finding))]
        rows.append(f"| {' | '.join([*cells(finding), *texts])} |")
        if finding.verdict in (BROKEN, SLOWER, FASTER):
            commands.append(reproduce(command, finding.case))
    parts = [f"### opwatch: {_code(comparison.base.label)} to {_code(comparison.head.label)}", summary(comparison)]
    if rows:
        parts.append(
            "\n".join(["| verdict | ratio | interval | base | head | case | why |", "| --- " * 7 + "|", *rows])
        )
    parts.append("\n".join(f"- {_code(line)}" for line in [*groups, *comparison.complaints]))
    if script := "\n".join(commands):
        parts.append(f"To reproduce:\n\n{_fence(script, 3)}sh\n{script}\n{_fence(script, 3)}")
    return "\n\n".join(filter(None, parts)) + "\n"
