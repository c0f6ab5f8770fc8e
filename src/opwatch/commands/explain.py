"""`opwatch explain`: rank functions by the time that the head added to one case."""

from dataclasses import replace
from pathlib import Path

from ..builds.targets import resolve_target
from ..labs.protocol import Lab
from ..model.comparison import Plan
from ..model.selection import Selection
from ..report.explanation import explanation_text
from ..report.output import write_json
from ..system.console import say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode


def explain(
    lab: Lab, base: str, head: str, selection: Selection, factor: float, profiles: Path, json_file: Path | None = None
) -> ExitCode:
    """If several cases are selected, it explains the one that changed most."""
    lab.history.fetch()
    sides = resolve_target(lab.project, lab.history, base), resolve_target(lab.project, lab.history, head)
    findings = lab.compare(sides, replace(selection, timings_only=True), Plan(factor)).findings
    measured = [finding for finding in findings if finding.estimate]
    if not measured:
        raise OpwatchError(f"{findings[0].case.name} does not run on both sides: {findings[0].reason}")
    chosen = max(measured, key=lambda finding: abs(finding.outcome().size))
    if len(measured) > 1:
        say(f"Of the {len(measured)} cases that match, this one changed most.")

    explanation = lab.explain(sides, chosen.case, save_in=profiles)
    show(explanation_text(chosen.outcome(), explanation))
    show(f"\nThe profiles are in {profiles}")
    write_json(json_file, {"case": chosen.outcome(), **explanation.model_dump(), "profiles": str(profiles)})
    return ExitCode.OK
