"""Text about measurements that have no value."""

from collections import defaultdict
from collections.abc import Iterable

from ..console import counted
from ..measure.solo import Measurement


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
