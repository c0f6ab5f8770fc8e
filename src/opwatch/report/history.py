"""Text about stored measurements: what had no value, and what moved most."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

from asv.util import human_value
from tabulate import tabulate

from ..cases import Case
from ..console import counted
from ..measure.solo import Measurement
from ..store import Sheet


def without_value(measurements: Iterable[Measurement], with_detail: bool = False) -> list[str]:
    """One line for each reason. A failure names its case, unless the whole build is to blame."""
    groups: dict[tuple[str, str], list[Measurement]] = defaultdict(list)
    for measurement in measurements:
        if measurement.ended:
            groups[measurement.ended.status, measurement.ended.reason].append(measurement)
    lines = []
    for (status, reason), group in sorted(groups.items()):
        subject = group[0].case.name if len(group) == 1 else counted(len(group), "case")
        lines.append(f"{status.replace('_', ' ')}: {subject}: {reason}")
        if with_detail and group[0].ended and group[0].ended.detail:
            lines.append(group[0].ended.detail)
    return lines


def times(ratio: float) -> str:
    return f"{ratio:.2f}x slower" if ratio >= 1 else f"{1 / ratio:.2f}x faster"


def largest_changes(sheets: Sequence[tuple[str, Sheet]], cases: Sequence[Case], count: int = 12) -> str:
    rows = []
    for case in cases:
        points = [(label, value) for label, sheet in sheets if (value := sheet.value(case))]
        for (old_label, old), (new_label, new) in pairwise(points):
            if case.metric == "time" and old > 0 and new > 0:
                before, after = (human_value(value, "seconds") for value in (old, new))
                row = [times(new / old), f"{old_label} to {new_label}", before, after, case.name]
                rows.append((-abs(math.log(new / old)), row))
    table = tabulate([row for _, row in sorted(rows)[:count]], ["change", "revisions", "before", "after", "case"])
    return f"Largest changes:\n{table}" if rows else ""
