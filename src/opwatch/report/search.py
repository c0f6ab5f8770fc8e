"""Steps as a changelog of performance, and profiles as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from asv.util import human_value
from tabulate import tabulate

from ..console import counted, one_line
from ..search.commands import Search
from ..search.explain import Explanation
from ..search.narrowing import COMMIT, CREEP, Outcome
from ..search.steps import Step
from .comparison import profile_lines, signed_seconds

_CASES_SHOWN = 6
_FUNCTIONS_SHOWN = 12


def short(name: str) -> str:
    return name[:8] if len(name) >= 40 else name


def _change(case: Outcome) -> list[str]:
    if case["ratio"] is None:
        return [case["verdict"], "", f"{case['name']}\n{one_line(case['reason'])}"]
    ratio, (low, high) = case["ratio"], case["interval"]
    words = ("more memory", "less memory") if case["metric"] == "memory" else ("slower", "faster")
    times = f"{ratio:.2f}x {words[0]}" if ratio >= 1 else f"{1 / ratio:.2f}x {words[1]}"
    return [times, f"ratio {low:#.3g} to {high:#.3g}", case["name"]]


def changelog(steps: Sequence[Step]) -> str:
    parts = []
    for step in steps:
        where = short(step["commit"]) if step["kind"] == COMMIT else f"{short(step['after'])}..{short(step['commit'])}"
        what = {COMMIT: one_line(step["subject"]), CREEP: "creep: no one commit is to blame"}
        operators = dict.fromkeys(case["operator"] or case["name"] for case in step["cases"])
        lines = [f"{where}  {what.get(step['kind'], 'somewhere in this range')}", f"  {one_line(', '.join(operators))}"]
        shown = step["cases"][:_CASES_SHOWN]
        rows = [[*_change(case), f"undone by {short(by)}" if (by := case.get("undone_by")) else ""] for case in shown]
        lines += [f"    {row}".rstrip() for row in tabulate(rows, tablefmt="plain", disable_numparse=True).splitlines()]
        if more := len(step["cases"]) - len(shown):
            lines.append(f"    and {counted(more, 'smaller change')}")
        lines += [f"      {line}" for case in step["cases"] for line in profile_lines(case.get("profile", []))]
        parts.append("\n".join(lines))
    return "\n\n".join(parts)


def search_report(search: Search) -> str:
    found = counted(len(search.steps), "step") if search.steps else "no step"
    if not search.finished:
        ending = f"The time budget ran out, with {found} found so far."
    else:
        ending = f"Found {found}, in {counted(search.builds, 'build')}." if search.steps else "There is no step."
    if search.unsure:
        ending += f" The ends stayed unsure in {counted(search.unsure, 'case')}."
    return "\n\n".join(filter(None, [changelog(search.steps), ending]))


def explanation_report(outcome: Mapping[str, Any], explanation: Explanation) -> str:
    def row(function: Mapping[str, Any]) -> list[str]:
        place = f"{function['file']}:{function['line']}" if function["file"] else ""
        seconds = [human_value(function[key], "seconds") for key in ("base_seconds", "head_seconds")]
        return [signed_seconds(function["added_seconds"]), *seconds, "*" * function["touched"], function["name"], place]

    times, interval, name = _change(dict(outcome))
    verdict = "" if outcome["verdict"] in ("slower", "faster") else f", which is {outcome['verdict']} at this factor"
    rows = map(row, explanation.leading(_FUNCTIONS_SHOWN, faster=outcome["ratio"] < 1))
    headers = ["added", "base", "head", "diff", "function", "file"]
    parts = [f"{name}\n{times} ({interval}){verdict}", tabulate(rows, headers, disable_numparse=True)]
    parts.append("Times are for one call, under the profiler. * marks a function whose code differs.")
    if explanation.dispatches:
        by_size = sorted(
            explanation.dispatches, key=lambda one: (one["base_calls"] == one["head_calls"], -abs(one["added_seconds"]))
        )
        table = [[signed_seconds(d["added_seconds"]), d["base_calls"], d["head_calls"], d["name"]] for d in by_size]
        parts.append(tabulate(table[:_FUNCTIONS_SHOWN], ["added", "base calls", "head calls", "operator or kernel"]))
    return "\n\n".join(parts)
