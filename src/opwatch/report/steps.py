"""Steps as a changelog of performance."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from tabulate import tabulate

from ..model.steps import Fork, NotMeasured, SearchReport, SourceRange, Step, StepKind, StepOutcome, WhyNotMeasured
from ..model.verdict import Outcome
from ..system.text import counted, first_few, one_line, significant
from .numbers import change_in_words, profile_lines

_CASES_SHOWN = 6
_HASH_LENGTH = 40
_RUNS_SHOWN = 40
_NOT_MEASURED = {
    WhyNotMeasured.NO_BUILD: "Not looked at, for lack of a build",
    WhyNotMeasured.FAILS: "Stepped around, since a case fails there",
    WhyNotMeasured.NOT_LOOKED_AT: "Not looked at",
    WhyNotMeasured.SOME_CASES: "Looked at for only some of the cases",
    WhyNotMeasured.SAME_CODE: "Not measured in every case, since the diffs show no edit to the code that it runs",
}


def search_text(report: SearchReport, limitation: str | None = None, advice: str = "") -> str:
    """`limitation` says why the history lacks older revisions, if it does. `advice` is for when no step was found."""
    findings = _by_side(report, report.fork, limitation) if report.fork else [changelog(report.steps)]
    gaps = [_doubts(report), _never_ran(report), _not_measured(report), *map(one_line, report.omissions)]
    wait = f" It took {report.seconds:.0f} s." if report.seconds is not None else ""
    parts = [
        *findings,
        _shares(report),
        _overall(report),
        *gaps,
        "" if report.steps else advice,
        _ending(report) + wait,
    ]
    return "\n\n".join(filter(None, parts))


def _shares(report: SearchReport) -> str:
    alone = list(dict.fromkeys(step.package for step in report.steps if step.package and not step.together_with))
    return f"Several packages each add a part: {one_line(', '.join(alone))}." if len(alone) > 1 else ""


def _overall(report: SearchReport) -> str:
    """The whole change, where the steps need not make it up, or partly cancel."""
    directions = {(case.name, case.size > 0) for step in report.steps for case in step.cases}
    may_cancel = any((name, not is_worse) in directions for name, is_worse in directions)
    is_shown = not report.steps or report.revisions is None or may_cancel
    parts = [
        _summary("From end to end:", report.ends),
        _summary("What is left once the old side has those packages:", report.rest),
    ]
    return "\n".join(filter(None, parts)) if is_shown else ""


def _summary(heading: str, outcomes: Sequence[Outcome]) -> str:
    largest = sorted((one for one in outcomes if one.ratio or one.verdict.is_change), key=lambda one: -abs(one.size))
    rows = [[*map(one_line, _verdict_in_words(one)), one_line(one.name)] for one in largest[:_CASES_SHOWN]]
    lines = tabulate(rows, tablefmt="plain", disable_numparse=True).split("\n")
    more = [f"and {counted(len(largest) - len(rows), 'smaller change')}"] * (len(largest) > len(rows))
    return "\n  ".join([heading, *lines, *more]) if rows else ""


def _verdict_in_words(outcome: Outcome) -> tuple[str, str]:
    size, interval = change_in_words(outcome)
    if outcome.ratio and not outcome.verdict.is_change:
        size = f"{outcome.verdict}, {significant(outcome.ratio, 3)}"
    return size, interval


def _by_side(report: SearchReport, fork: Fork, limitation: str | None) -> list[str]:
    base, head = _short(fork.base), _short(fork.head)
    if fork.merge_base is None:
        why = f": {limitation}" if limitation else ""
        return [f"{base} and {head} have no merge base{why}.", changelog(report.steps)]
    parts = [f"{base} is on a side branch, so the search starts from the merge base, {_short(fork.merge_base)}."]
    if fork.merge_base == fork.base:
        parts = [f"{base} is on a side branch that {head} has merged."]
    for side, heading in (("head", f"On the head's side, up to {head}"), ("base", f"On the base's side, up to {base}")):
        if steps := [step for step in report.steps if step.side == side]:
            parts += [f"{heading}:", changelog(steps)]
        elif report.steps and report.is_complete:
            parts.append(f"{heading}: no change was found.")
    if across := [step for step in report.steps if step.side is None]:
        parts += ["Between the two sides:", changelog(across)]
    return parts


def _doubts(report: SearchReport) -> str:
    lines = [
        f"  {_short(doubt.after)}..{_short(doubt.commit)}  {one_line(doubt.case.name)}: "
        + one_line(", ".join(filter(None, [change_in_words(doubt.case)[1], doubt.case.reason])))
        for doubt in report.undecided
    ]
    return "\n".join(["Undecided:", *first_few(lines, _CASES_SHOWN, "  and {} more")]) if lines else ""


def _never_ran(report: SearchReport) -> str:
    """A rare reason comes first, since a common one is usually a missing device."""
    by_reason = defaultdict(list)
    for name, reason in report.never_ran.items():
        by_reason[reason].append(name)
    groups = sorted(by_reason.items(), key=lambda group: len(group[1]))
    lines = [
        f"  {one_line(names[0]) if len(names) == 1 else counted(len(names), 'case')}: {one_line(reason)}"
        for reason, names in groups[:_CASES_SHOWN]
    ]
    if more := sum(len(names) for _, names in groups[_CASES_SHOWN:]):
        lines.append(f"  and {more} more")
    return "\n".join(["Not searched, since they never ran on both sides of a comparison:", *lines]) if lines else ""


def _not_measured(report: SearchReport) -> str:
    if report.revisions is None and not report.ends:
        return "A shard's report does not record which revisions were not looked at."
    lines = []
    for reason, heading in _NOT_MEASURED.items():
        if gaps := [gap for gap in report.not_measured if gap.reason == reason]:
            runs = first_few(_runs(gaps), _RUNS_SHOWN, "and {} more, which --json lists")
            listed = textwrap.wrap(", ".join(runs), 110, break_on_hyphens=False)
            lines += [f"{heading} ({counted(len(gaps), 'revision')}):", *(f"  {line}" for line in listed)]
    if any(gap.reason not in (WhyNotMeasured.NO_BUILD, WhyNotMeasured.FAILS) for gap in report.not_measured):
        lines.append(f"A change may have come and gone there. `hunt --points {report.revisions}` tries every revision.")
    return "\n".join(lines)


def _runs(gaps: Sequence[NotMeasured]) -> list[str]:
    """Three or more neighbours are given by their first and their last."""
    runs = []
    for _, run in groupby(enumerate(gaps), key=lambda pair: pair[1].position - pair[0]):
        names = [_short(gap.commit) for _, gap in run]
        runs += [f"{names[0]} to {names[-1]}"] if len(names) > 2 else names
    return runs


def _ending(report: SearchReport) -> str:
    found = counted(len(report.steps), "step") if report.steps else "nothing"
    if not report.is_complete:
        cut_short = "The run was interrupted" if report.interrupted else "The time budget ran out"
        why = "Not everything could be decided" if report.finished else cut_short
        ending = f"{why}, so the search is incomplete. It has found {found} so far, and there may be more."
    elif report.steps or report.unsure:
        ending = f"Found {found}, in {counted(report.builds, 'build')}."
    elif report.revisions is None and not report.ends:
        ending = "Found no step between the revisions that were measured."
    elif skipped := len(report.not_measured):
        ending = (
            f"Found no step, but {skipped} of the {report.revisions} revisions went unmeasured in some or all cases."
        )
    else:
        ending = "There is no step."
    return ending + (f" The ends stayed unsure in {counted(report.unsure, 'case')}." if report.unsure else "")


def changelog(steps: Sequence[Step]) -> str:
    return "\n\n".join(map(_entry, steps))


def _entry(step: Step) -> str:
    operators = dict.fromkeys(case.operator or case.name for case in step.cases)
    shown = step.cases[:_CASES_SHOWN]
    rows = tabulate(map(_row, shown), tablefmt="plain", disable_numparse=True).split("\n")
    lines = [_heading(step), f"  {one_line(', '.join(operators))}"]
    if step.passed_over:
        names = ", ".join(first_few(step.passed_over, _CASES_SHOWN))
        lines.append(f"  It may have come with a release that is yanked or can't be installed here: {names}")
    if step.together_with:
        lines.append(f"  It takes {step.package} together with the new {one_line(', '.join(step.together_with))}.")
    if others := list(dict.fromkeys(change for case in step.cases for change in case.also_changed)):
        named = ", ".join(map(one_line, first_few(others, _CASES_SHOWN)))
        lines.append(f"  The cause may be what also changed: {named}")
    for case, row in zip(shown, rows, strict=True):
        notes = [one_line(case.reason)] if case.reason else profile_lines(case.profile)
        lines += [f"    {row}".rstrip(), *(f"      {note}" for note in notes)]
    if more := len(step.cases[_CASES_SHOWN:]):
        lines.append(f"    and {counted(more, 'smaller change')}")
    return "\n".join([*lines, *(_source_lines(step, step.source) if step.source else ())])


def _source_lines(step: Step, source: SourceRange) -> list[str]:
    gap = f", {source.days} days apart" if source.days and source.days > 1 else ""
    wheels = f"{step.after} and {step.commit}{gap}"
    if source.command is None:
        return [f"  One commit, {_short(source.commit)}, gave both {wheels}. Look at how they were built."]
    lines = [f"  Between {wheels}: commits {_short(source.after)}..{_short(source.commit)} of {source.repository}"]
    if source.on_nightly_branch:
        lines.append("  Those are on the nightly branch. The command finds the commits that they were cut from.")
    # The command is printed as it is, since a statement in it may span lines.
    return [*lines, "  To go on from source:", f"    {source.command}"]


def _heading(step: Step) -> str:
    if step.kind == StepKind.COMMIT or step.is_one_revision:
        others = ", or what changed with it" * step.is_one_revision
        return f"{one_line(_short(step.commit))}  {one_line(step.subject)}{others}"
    what = "creep: no one commit is to blame" if step.kind == StepKind.CREEP else "somewhere in this range"
    what = f"{one_line(step.package)}, {what}" if step.package else what
    return f"{one_line(_short(step.after))}..{one_line(_short(step.commit))}  {what}"


def _row(case: StepOutcome) -> list[str]:
    fate = f"undone by {_short(case.undone_by)}" if case.undone_by else ""
    return [*map(one_line, change_in_words(case)), one_line(case.name), fate]


def _short(name: str) -> str:
    return name[:8] if len(name) >= _HASH_LENGTH and name.isalnum() else name
