"""Selects cases for asv's commands, which have --bench but no flags for a tier or a device."""

import os
import re
from collections.abc import Iterable, Sequence

from asv.benchmarks import Benchmarks

from ..model.case import Device, Tier
from ..model.selection import Selection
from ..project.project import Project
from ..results.benchmark_list import load_suite
from ..system.console import say


def selection_from(patterns: Iterable[str] | None) -> Selection:
    tier, device = os.environ.get("OPWATCH_TIER"), os.environ.get("OPWATCH_DEVICE")
    return Selection(
        tuple(patterns or ()), Tier.parse(tier) if tier else Tier.STANDARD, Device.parse(device) if device else None
    )


def patterns_for_show(project: Project, patterns: Sequence[str]) -> list[str]:
    """`asv show` searches the stored names by itself. Add those that were meant by a pattern which finds none."""
    given = Selection(tuple(patterns))
    unmatched = tuple(one for one in given.patterns if not Benchmarks.load(project.conf, regex=one))
    if not unmatched:
        return list(patterns)
    selection, cases = Selection(unmatched), load_suite(project.results_dir).cases
    for warning in selection.warnings(cases):
        say(warning)
    names = sorted({case.benchmark.name for case in selection.in_any_tier(cases)})
    return [*patterns, *(rf"^{re.escape(name)}(\(|$)" for name in names)]
