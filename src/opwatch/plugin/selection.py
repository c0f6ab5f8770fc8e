"""Selects cases for asv's commands, which have --bench but no flags for a tier or a device."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

from asv.benchmarks import Benchmarks

from ..contract import envvars
from ..contract.facts import Device, Tier
from ..model.selection import Selection
from ..project.project import Project
from ..results.benchmark_list import load_suite
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.text import did_you_mean

_Choice = TypeVar("_Choice", Tier, Device)


def selection_from(patterns: Iterable[str] | None) -> Selection:
    tier, device = _chosen_by(envvars.TIER, Tier), _chosen_by("OPWATCH_DEVICE", Device)
    return Selection(tuple(patterns or ()), tier or Tier.STANDARD, device)


def _chosen_by(variable: str, kind: type[_Choice]) -> _Choice | None:
    """The member that an environment variable names, with an error that lists the choices."""
    text, choices = os.environ.get(variable), [str(member) for member in kind]
    if text and text not in choices:
        noun = kind.__name__.lower()
        raise OpwatchError(f"Unknown {noun} '{text}' (choose {', '.join(choices)}).{did_you_mean(text, choices)}")
    return kind(text) if text else None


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
