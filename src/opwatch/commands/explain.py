"""`opwatch explain`: rank functions by the time that the head added to one case."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..builds.targets import resolve_sides
from ..labs.matrix import choose_environments, chosen_python
from ..labs.protocol import Lab, Sides
from ..model.comparison import Plan
from ..model.selection import Selection
from ..own_work.lab import WorkLab
from ..report.comparison.assembly import circumstances_of
from ..report.comparison.terminal import facts_text
from ..report.explanation import explanation_text
from ..report.output import write_json
from ..report.profile_files import save_profiles
from ..system.console import say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from .compare_work import require_work_to_run


def explain(
    lab: Lab,
    base: str,
    head: str,
    selection: Selection,
    factor: float,
    profiles: Path,
    json_file: Path | None = None,
    environments: Sequence[str] = (),
) -> ExitCode:
    """If several cases or environments are selected, it explains the case that changed most."""
    lab.history.fetch()
    sides: Sides = resolve_sides(lab.project, lab.history, base, head, chosen_python(environments))
    sides = lab.with_settings(sides) if isinstance(lab, WorkLab) else sides
    chosen_environments = choose_environments(lab, sides, environments)
    require_work_to_run(chosen_environments[0].lab, sides, math.inf)
    for environment in chosen_environments[1:]:
        environment.lab.build(sides)
    timings, plan = replace(selection, timings_only=True), Plan(factor, announces=True)
    compared = [(environment, environment.lab.compare(sides, timings, plan)) for environment in chosen_environments]
    measured = [(finding, *pair) for pair in compared for finding in pair[1].findings if finding.estimate]
    if not measured:
        first = compared[0][1].findings[0]
        raise OpwatchError(f"{first.case.name} does not run on both sides: {first.reason}")
    chosen, environment, comparison = max(measured, key=lambda one: abs(one[0].outcome().size))
    if len(measured) > 1:
        say(f"Of the {len(measured)} cases that match, this one changed most.")

    explanation = environment.lab.explain(sides, chosen.case, save_in=profiles)
    explanation = explanation.scaled_to(chosen.outcome().base_value, chosen.outcome().ratio)
    changed = sorted(chosen.changed_functions)
    setup = circumstances_of(sides, environment, comparison)
    show(explanation_text(chosen.outcome(), explanation, facts_text(comparison.labels, [setup]), changed))
    if explanation.functions:
        save_profiles(explanation, profiles)
        show(f"\nThe profiles are in {profiles}")
    content = {
        "case": chosen.outcome(),
        **explanation.model_dump(exclude={"stacks"}),
        "changed_functions": changed,
        "profiles": str(profiles),
        "setup": setup,
    }
    write_json(json_file, content)
    return ExitCode.OK
