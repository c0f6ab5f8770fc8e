"""What `opwatch versus` prints and writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ..gpu.wording import conditions_text, throughput_text
from ..model.case import Case
from ..model.gpu import Throughput, all_joined
from ..model.table import Axes, Entry, Group, Row, TableReport
from ..model.verdict import LEVEL, Verdict
from ..system.text import counted
from .output import ReportFiles
from .table import show_table

# By the number of threads, or under None if none was asked for.
Groups = Mapping[int | None, Sequence[Group]]
_LIBRARY_TITLES = {"cudnn": "cuDNN", "onednn": "oneDNN"}


def show_versus(groups: Groups, sides: Mapping[str, str], files: ReportFiles) -> None:
    """`sides` has the label of each framework's build."""
    entries = [(entry, threads) for threads, own in groups.items() for group in own for entry in group]
    content = {"level": LEVEL, "sides": dict(sides), "cases": [_as_json(*one) for one in entries]}
    show_table(_as_table(groups, sides), content, files)


def entry_name(framework: str, case: Case) -> str:
    facts = case.facts
    layout = facts.layout if facts.layout != "contiguous" else None
    library = facts.library_off and f"{_library_title(facts.library_off)} off"
    return " ".join(filter(None, [framework, facts.device, case.implementation, layout, library]))


def versus_row(entry: Entry, threads: int | None) -> Row:
    case = entry.case
    point: dict[str, Any] = {"operator": case.operator, "case": case.work, "pass": str(case.pass_)}
    point |= {"metric": case.metric.name} if case.times_device else {}
    rates = _rates(entry)
    remarks = [throughput_text(rates)] if rates else []
    remarks += ["with launch gaps"] if entry.gpu_effort and entry.gpu_effort.includes_gaps else []
    return Row.of(entry, point | ({"threads": threads} if threads else {}), remark="; ".join(remarks))


def arguments_fact(cases: Sequence[Case]) -> list[tuple[str, str]]:
    """What a function that --kernel names is called with."""
    return [("a kernel's arguments", ", ".join(one.benchmark.facts.arguments)) for one in cases if one.is_kernel][:1]


def _as_table(groups: Groups, sides: Mapping[str, str]) -> TableReport:
    """A skip of the catalogue's own gets no row, and is only counted. A user's implementation always has its row."""
    rows: list[Row] = []
    skips: Counter[tuple[str, str]] = Counter()
    for threads, group in ((threads, group) for threads, own in groups.items() for group in own):
        left_out = [one for one in group if one.failure and one.failure.is_skip and _is_expected_skip(one, group)]
        skips.update((one.framework, str(one.reason)) for one in left_out)
        shown = [entry for entry in group if entry not in left_out]
        if len(shown) > 1 or any(entry.timing or entry.failure for entry in shown):
            rows += [versus_row(entry, threads) for entry in shown]
    entries = [entry for own in groups.values() for group in own for entry in group]
    state = conditions_text(all_joined(entry.gpu_conditions for entry in entries))
    notes = [f"{name}: {counted(count, 'case')} skipped: {reason}" for (name, reason), count in skips.items()]
    losses = filter(None, map(_accelerator_loss, entries))
    facts = [*sides.items(), *arguments_fact([entry.case for entry in entries]), ("GPU state", state)]
    return TableReport("", facts, rows, [*notes, *(f"Where the accelerated path loses: {loss}" for loss in losses)])


def _is_expected_skip(entry: Entry, group: Group) -> bool:
    """Such as a case on a GPU, where there is none."""
    in_catalogue = [one for one in group if one.case.benchmark.facts.in_catalogue]
    return entry in in_catalogue or any(one.reason == entry.reason for one in in_catalogue)


def _as_json(entry: Entry, threads: int | None) -> dict[str, Any]:
    outcome = entry.finding.outcome() if entry.finding and not entry.failure else None
    row, rates = versus_row(entry, threads), _rates(entry)
    return {
        **(outcome.model_dump() if outcome else dict.fromkeys(["verdict", "ratio", "interval"])),
        **entry.case.identity().model_dump(),
        **entry.axes._asdict(),
        "work": entry.case.work,
        "shape": entry.case.shape,
        "threads": threads,
        "variant": entry.name,
        "against": entry.baseline and entry.baseline.name,
        "status": row.status,
        "seconds": entry.seconds,
        **({"throughput": rates} if rates else {}),
        "reason": entry.reason,
        "accelerator_loses": _accelerator_loss(entry) is not None,
    }


def _rates(entry: Entry) -> Throughput | None:
    return Throughput.of(entry.gpu_effort, entry.seconds) if entry.gpu_effort and entry.seconds else None


def _library_title(library: str) -> str:
    return _LIBRARY_TITLES.get(library, library)


def _accelerator_loss(entry: Entry) -> str | None:
    """A sentence for an entry that shows a library, or the GPU, to be the slower choice."""
    timing, baseline, case = entry.timing, entry.baseline, entry.case
    if not (timing and baseline and timing.ratio):
        return None
    differing = [axis for axis, differs in zip(Axes._fields, entry.differences(baseline), strict=True) if differs]
    subject = f"{case.operator} {case.work} {case.pass_}{' gpu_time' * case.times_device} in {entry.framework}"
    if differing == ["library_off"] and timing.verdict == Verdict.FASTER:
        library = _library_title(str(entry.axes.library_off))
        return f"{subject}: {library} is {1 / timing.ratio:.2f}x slower than without it"
    if differing == ["device"] and timing.verdict == Verdict.SLOWER:
        return f"{subject}: the GPU is {timing.ratio:.2f}x slower than the CPU"
    return None
