"""What `opwatch versus` prints and writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from asv.util import human_value
from tabulate import tabulate

from ..console import counted
from ..verdict import FASTER, LEVEL, SLOWER
from ..versus import Entry
from .comparison import cells, finding_json

Groups = Sequence[Sequence[Entry]]
_LIBRARIES = {"cudnn": "cuDNN", "onednn": "oneDNN"}


def title(entry: Entry) -> str:
    variant = entry.variant
    layout = variant["layout"] if variant["layout"] != "contiguous" else None
    library = f"{_LIBRARIES[off]} off" if (off := variant["library_off"]) else None
    return " ".join(filter(None, [entry.framework, variant["device"], variant["implementation"], layout, library]))


def accelerator_loss(entry: Entry) -> str | None:
    """Where turning the library off, or leaving the GPU, is the faster choice."""
    finding, baseline = entry.finding, entry.baseline
    if not (finding and baseline and finding.estimate) or baseline.framework != entry.framework:
        return None
    differing = [axis for axis, value in entry.variant.items() if value != baseline.variant[axis]]
    subject = f"{' '.join(entry.work)} in {entry.framework}"
    if differing == ["library_off"] and finding.verdict == FASTER:
        library = _LIBRARIES[str(entry.variant["library_off"])]
        return f"{subject}: {library} is {1 / finding.estimate.ratio:.2f}x slower than without it"
    if differing == ["device"] and finding.verdict == SLOWER:
        return f"{subject}: the GPU is {finding.estimate.ratio:.2f}x slower than the CPU"
    return None


def versus_tables(groups: Groups, sides: Mapping[str, str]) -> str:
    parts = ["\n".join(f"{framework}: {side}" for framework, side in sides.items())]
    for group in groups:
        rows = [_row(entry) for entry in group if entry.ended is None or entry.ended.status != "skipped"]
        if len(rows) > 1:
            headers = ["variant", "time", "ratio", f"{LEVEL:.0%} interval", "verdict", "against"]
            parts.append(f"{' '.join(group[0].work)}\n{tabulate(rows, headers, disable_numparse=True)}")
    entries = [entry for group in groups for entry in group]
    skips = Counter((e.framework, e.ended.reason) for e in entries if e.ended and e.ended.status == "skipped")
    parts.append("\n".join(f"{name}: {counted(n, 'case')} skipped: {reason}" for (name, reason), n in skips.items()))
    if losses := list(filter(None, map(accelerator_loss, entries))):
        parts.append("\n  ".join(["Where the accelerated path loses:", *losses]))
    return "\n\n".join(filter(None, parts))


def _row(entry: Entry) -> list[str]:
    if entry.ended:
        return [title(entry), "", "", "", entry.ended.status, entry.ended.reason]
    seconds = human_value(entry.seconds, "seconds") if entry.seconds else ""
    if entry.finding is None or entry.baseline is None:
        return [title(entry), seconds, "", "", "", ""]
    verdict, ratio, interval, *_ = cells(finding_json(entry.finding))
    return [title(entry), seconds, ratio, interval, verdict, title(entry.baseline)]


def versus_json(groups: Groups, sides: Mapping[str, str]) -> dict[str, Any]:
    def row(entry: Entry) -> dict[str, Any]:
        measured = finding_json(entry.finding) if entry.finding else {"verdict": None, "ratio": None, "interval": None}
        return {
            **measured,
            **entry.case.identity(),
            **entry.variant,
            "work": entry.work[1],
            "variant": title(entry),
            "against": entry.baseline and title(entry.baseline),
            "seconds": entry.seconds,
            "reason": entry.ended.reason if entry.ended else measured.get("reason"),
            "accelerator_loses": accelerator_loss(entry) is not None,
        }

    return {"level": LEVEL, "sides": dict(sides), "cases": [row(entry) for group in groups for entry in group]}
