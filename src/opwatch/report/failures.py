"""Lines about the measurements that have no value."""

from collections import defaultdict
from collections.abc import Iterable

from ..contract.messages import Status
from ..model.measurement import Failure, Measurement
from ..system.text import counted


def failure_lines(
    measurements: Iterable[Measurement], with_detail: bool = False, skips_said: set[str] | None = None
) -> list[str]:
    """One line for each reason. It names the case if there is only one, and otherwise counts them.

    A run passes the same `skips_said` for all its revisions, so that it gives each reason for a skip once.
    """
    skips_said = set() if skips_said is None else skips_said
    groups: dict[tuple[Status, str], list[tuple[str, Failure]]] = defaultdict(list)
    for measurement in measurements:
        if failure := measurement.failure:
            groups[failure.status, failure.reason].append((measurement.case.name, failure))
    lines = []
    for _, group in sorted(groups.items()):
        name, failure = group[0]
        if failure.is_skip:
            if failure.reason in skips_said:
                continue
            skips_said.add(failure.reason)
        subject = name if len(group) == 1 else counted(len(group), "case")
        lines.append(f"{failure.status.in_words}: {subject}: {failure.reason}")
        if with_detail and failure.detail:
            lines.append(failure.detail)
    return lines
