"""A comparison as JSON, and that JSON as a terminal table and as Markdown for a pull request."""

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

# What `as_json` gives, and one of its cases.
Report = dict[str, Any]
Row = dict[str, Any]

CHANGED = (BROKEN, SLOWER, FASTER)
_WORST_FIRST = (BROKEN, SLOWER, UNSURE, FASTER, SAME, SKIPPED)
_FEW = 3
_ROWS_WHEN_UNCHANGED = 10
# GitHub refuses a comment of more than 65,536 characters.
_MARKDOWN_CHARACTERS = 60_000


def worst_first(rows: Iterable[Row]) -> list[Row]:
    def rank(row: Row) -> tuple[int, float]:
        size = math.log(row["ratio"] or 1)
        return _WORST_FIRST.index(row["verdict"]), size if row["verdict"] == FASTER else -size

    return sorted(rows, key=rank)


def summary(report: Report) -> str:
    counts = Counter(row["verdict"] for row in report["cases"])
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _WORST_FIRST if counts[verdict]) or "no case"
    shard = f"shard {report['shard']['index']} of {report['shard']['count']}, " if "shard" in report else ""
    return f"{tally} ({shard}factor {report['factor']:g}, {report['level']:.0%} intervals, {report['seconds']:.0f} s)"


def reproduce(command: Sequence[str], case: Case) -> str:
    pattern = re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", case.name)
    words = shlex.join([*command, "--tier", case.tier, "--bench"])
    # Names are full of single quotes, so double ones read better wherever the shell leaves their text alone.
    is_plain = not re.search(r'["$`!]|\\\\', pattern)
    return f'{words} "^{pattern}$"' if is_plain else f"{words} {shlex.quote(f'^{pattern}$')}"


def cells(row: Row) -> list[str]:
    """The verdict, ratio, interval, and values before and after."""
    ratio, level = row["ratio"], row["base_value"]
    if ratio is None or level is None:
        return [row["verdict"], "", "", "", ""]
    values = [human_value(value, row["unit"]) for value in (level, level * ratio)]
    return [row["verdict"], f"{ratio:#.4g}", "{:#.4g} to {:#.4g}".format(*row["interval"]), *values]


def _rows_and_groups(rows: Sequence[Row]) -> tuple[list[Row], list[str]]:
    """Many cases that were skipped or not reached for one reason get one line between them."""
    shared = Counter((r["verdict"], r["reason"]) for r in rows if r["verdict"] in (SKIPPED, UNSURE) and not r["ratio"])
    groups = {key: count for key, count in shared.items() if count > _FEW}
    lines = [f"{counted(count, 'case')} {verdict}: {reason}" for (verdict, reason), count in groups.items()]
    return [row for row in rows if (row["verdict"], row["reason"]) not in groups], lines


def signed_seconds(seconds: float) -> str:
    return f"{'-' if seconds < 0 else '+'}{human_value(abs(seconds), 'seconds')}"


def profile_lines(functions: Iterable[Mapping[str, Any]]) -> list[str]:
    def line(one: Mapping[str, Any]) -> str:
        place = f" ({one['file']}:{one['line']}{', in the diff' * one['touched']})" if one["file"] else ""
        return one_line(f"{signed_seconds(one['added_seconds'])} in {one['name']}{place}")

    return [line(function) for function in functions]


def _notes(row: Row) -> list[str]:
    return [one_line(row["reason"])] if row["reason"] else profile_lines(row.get("profile", []))


def terminal(report: Report, only_changed: bool = False, by_name: bool = False) -> str:
    rows, groups = _rows_and_groups(report["cases"])
    if only_changed:
        rows = [row for row in rows if row["verdict"] != SAME] or rows[:_ROWS_WHEN_UNCHANGED]
    if by_name:
        rows.sort(key=lambda row: row["name"])
    lines = [[*cells(row), "\n".join([row["name"], *_notes(row)])] for row in rows]
    table = tabulate(lines, ["verdict", "ratio", "interval", "base", "head", "case"], disable_numparse=True)
    parts = [f"{report['base']} to {report['head']}", table if rows else ""]
    parts.append("\n".join([*map(one_line, groups), *report["complaints"]]))
    if commands := [row["command"] for row in rows if row["verdict"] in CHANGED]:
        parts.append("\n  ".join(["To reproduce:", *commands]))
    return "\n\n".join(filter(None, [*parts, summary(report)]))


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


def as_json(comparison: Comparison, command: Sequence[str]) -> Report:
    return {
        "base": comparison.base.label,
        "head": comparison.head.label,
        "factor": comparison.factor,
        "level": LEVEL,
        "seconds": comparison.seconds,
        "exit_code": comparison.exit_code,
        "complaints": comparison.complaints,
        "cases": worst_first({**finding_json(f), "command": reproduce(command, f.case)} for f in comparison.findings),
    }


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str | None, in_table: bool = False) -> str:
    """A code span, in which nothing is a link, a mention or HTML."""
    line = one_line(text).replace("|", "\\|" if in_table else "|")
    return f"{_fence(line, 1)} {line} {_fence(line, 1)}" if line else ""


def markdown(report: Report) -> str:
    rows, groups = _rows_and_groups(report["cases"])
    notable = [row for row in rows if row["verdict"] != SAME]
    lines: list[str] = []
    commands: list[str] = []
    for row in notable or rows[:_ROWS_WHEN_UNCHANGED]:
        if sum(map(len, lines + commands)) > _MARKDOWN_CHARACTERS:
            groups.append(f"{len(notable) - len(lines)} more rows are in the JSON report")
            break
        texts = [_code(row["name"], True), "<br>".join(_code(note, True) for note in _notes(row))]
        lines.append(f"| {' | '.join([*cells(row), *texts])} |")
        if row["verdict"] in CHANGED:
            commands.append(row["command"])
    parts = [f"### opwatch: {_code(report['base'])} to {_code(report['head'])}", summary(report)]
    if lines:
        parts.append(
            "\n".join(["| verdict | ratio | interval | base | head | case | why |", "| --- " * 7 + "|", *lines])
        )
    parts.append("\n".join(f"- {_code(line)}" for line in [*groups, *report["complaints"]]))
    if script := "\n".join(commands):
        parts.append(f"To reproduce:\n\n{_fence(script, 3)}sh\n{script}\n{_fence(script, 3)}")
    return "\n\n".join(filter(None, parts)) + "\n"
