"""Steps as a changelog of performance."""

from collections.abc import Sequence

from tabulate import tabulate

from ..model.steps import SearchReport, Step, StepKind, StepOutcome
from ..system.text import counted, one_line
from .numbers import change_in_words, profile_lines

_CASES_SHOWN = 6
_HASH_LENGTH = 40


def search_text(report: SearchReport) -> str:
    found = counted(len(report.steps), "step") if report.steps else "no step"
    if not report.finished:
        ending = f"The time budget ran out, with {found} found so far."
    else:
        ending = f"Found {found}, in {counted(report.builds, 'build')}." if report.steps else "There is no step."
    if report.unsure:
        ending += f" The ends stayed unsure in {counted(report.unsure, 'case')}."
    return "\n\n".join(filter(None, [changelog(report.steps), ending]))


def changelog(steps: Sequence[Step]) -> str:
    return "\n\n".join(map(_entry, steps))


def _entry(step: Step) -> str:
    operators = dict.fromkeys(case.operator or case.name for case in step.cases)
    table = tabulate(map(_row, step.cases[:_CASES_SHOWN]), tablefmt="plain", disable_numparse=True)
    lines = [
        _heading(step),
        f"  {one_line(', '.join(operators))}",
        *(f"    {row}".rstrip() for row in table.split("\n")),
    ]
    if more := len(step.cases[_CASES_SHOWN:]):
        lines.append(f"    and {counted(more, 'smaller change')}")
    lines += [f"      {line}" for case in step.cases for line in profile_lines(case.profile)]
    return "\n".join(lines)


def _heading(step: Step) -> str:
    if step.kind == StepKind.COMMIT:
        return f"{_short(step.commit)}  {one_line(step.subject)}"
    what = "creep: no one commit is to blame" if step.kind == StepKind.CREEP else "somewhere in this range"
    return f"{_short(step.after)}..{_short(step.commit)}  {what}"


def _row(case: StepOutcome) -> list[str]:
    name = case.name if case.ratio else f"{case.name}\n{one_line(case.reason)}"
    return [*change_in_words(case), name, f"undone by {_short(case.undone_by)}" if case.undone_by else ""]


def _short(name: str) -> str:
    return name[:8] if len(name) >= _HASH_LENGTH else name
