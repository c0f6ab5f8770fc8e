"""What `opwatch versus` prints and writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from asv.util import human_value
from tabulate import tabulate

from ..gpu.wording import conditions_text, throughput_text
from ..model.gpu import Throughput, all_joined
from ..model.verdict import LEVEL, Verdict
from ..model.versus import Axes, Entry
from ..system.text import counted
from .numbers import outcome_cells

# Each table has the entries of one computation.
Tables = Sequence[Sequence[Entry]]
_LIBRARY_TITLES = {"cudnn": "cuDNN", "onednn": "oneDNN"}


def versus_text(tables: Tables, sides: Mapping[str, str]) -> str:
    """`sides` has the label of each framework's build."""
    entries = [entry for table in tables for entry in table]
    state = conditions_text(all_joined(entry.finding.gpu_conditions for entry in entries if entry.finding))
    parts = ["\n".join(f"{title}: {value}" for title, value in {**sides, "GPU state": state}.items() if value)]
    for table in tables:
        shown = [entry for entry in table if not (entry.failure and entry.failure.is_skip)]
        if len(shown) > 1:
            has_rates = any(entry.gpu_effort for entry in shown)
            rows = [_row(entry) + [_rate(entry)] * has_rates for entry in shown]
            headers = ["variant", "time", "ratio", f"{LEVEL:.0%} interval", "verdict", "against", *["rate"] * has_rates]
            parts.append(f"{' '.join(table[0].computation)}\n{tabulate(rows, headers, disable_numparse=True)}")
    failures = ((one.framework, one.failure or (one.finding and one.finding.failure)) for one in entries)
    skips = Counter((framework, failure.reason) for framework, failure in failures if failure and failure.is_skip)
    parts.append("\n".join(f"{name}: {counted(n, 'case')} skipped: {reason}" for (name, reason), n in skips.items()))
    if losses := list(filter(None, map(_accelerator_loss, entries))):
        parts.append("\n  ".join(["Where the accelerated path loses:", *losses]))
    return "\n\n".join(filter(None, parts))


def versus_json(tables: Tables, sides: Mapping[str, str]) -> dict[str, Any]:
    def row(entry: Entry) -> dict[str, Any]:
        outcome = entry.finding and entry.finding.outcome()
        return {
            **(outcome.model_dump() if outcome else dict.fromkeys(["verdict", "ratio", "interval"])),
            **entry.case.identity().model_dump(),
            **entry.axes._asdict(),
            "work": entry.case.work,
            "variant": _title(entry),
            "against": entry.baseline and _title(entry.baseline),
            "seconds": entry.seconds,
            **(
                {"throughput": Throughput.of(entry.gpu_effort, entry.seconds)}
                if entry.gpu_effort and entry.seconds
                else {}
            ),
            "reason": entry.failure.reason if entry.failure else outcome and outcome.reason,
            "accelerator_loses": _accelerator_loss(entry) is not None,
        }

    return {"level": LEVEL, "sides": dict(sides), "cases": [row(entry) for table in tables for entry in table]}


def _row(entry: Entry) -> list[str]:
    if entry.failure:
        return [_title(entry), "", "", "", str(entry.failure.status), entry.failure.reason]
    seconds = human_value(entry.seconds, "seconds") if entry.seconds else ""
    if entry.finding is None or entry.baseline is None:
        return [_title(entry), seconds, "", "", "", ""]
    verdict, ratio, interval, *_ = outcome_cells(entry.finding.outcome())
    return [_title(entry), seconds, ratio, interval, verdict, _title(entry.baseline)]


def _rate(entry: Entry) -> str:
    if not (entry.gpu_effort and entry.seconds):
        return ""
    return (
        throughput_text(Throughput.of(entry.gpu_effort, entry.seconds))
        + "; with launch gaps" * entry.gpu_effort.includes_gaps
    )


def _title(entry: Entry) -> str:
    axes = entry.axes
    layout = axes.layout if axes.layout != "contiguous" else None
    library = axes.library_off and f"{_library_title(axes.library_off)} off"
    return " ".join(filter(None, [axes.framework, axes.device, axes.implementation, layout, library]))


def _library_title(library: str) -> str:
    return _LIBRARY_TITLES.get(library, library)


def _accelerator_loss(entry: Entry) -> str | None:
    """A sentence for an entry that shows a library, or the GPU, to be the slower choice."""
    finding, baseline = entry.finding, entry.baseline
    if not (finding and baseline and finding.estimate):
        return None
    differing = [axis for axis, differs in zip(Axes._fields, entry.differences(baseline), strict=True) if differs]
    subject, ratio = f"{' '.join(entry.computation)} in {entry.framework}", finding.estimate.ratio
    if differing == ["library_off"] and finding.verdict == Verdict.FASTER:
        return f"{subject}: {_library_title(str(entry.axes.library_off))} is {1 / ratio:.2f}x slower than without it"
    if differing == ["device"] and finding.verdict == Verdict.SLOWER:
        return f"{subject}: the GPU is {ratio:.2f}x slower than the CPU"
    return None
