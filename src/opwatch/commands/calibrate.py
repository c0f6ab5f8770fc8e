"""`opwatch calibrate`: find the smallest factor that this machine can hold, from runs whose right answer is known."""

import random
from collections.abc import Sequence
from pathlib import Path

from ..builds.targets import resolve_target
from ..labs.protocol import Lab, Sides
from ..model.calibration import Calibration, slowdown_to_inject, smallest_that_holds
from ..model.comparison import Finding, Plan
from ..model.selection import Selection
from ..model.verdict import Verdict
from ..report.calibration import calibration_text
from ..report.output import write_json
from ..system.console import show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode

DEFAULT_FACTORS = (1.2, 1.1, 1.05, 1.03, 1.02, 1.01)
_SHARE_SLOWED = 0.25


def calibrate(
    lab: Lab, side: str, selection: Selection, factors: Sequence[float], runs: int, json_file: Path | None = None
) -> ExitCode:
    """Tries the factors from the largest down, until one does not hold."""
    target = resolve_target(lab.project, lab.history, side)
    calibrations = []
    for factor in sorted(factors or DEFAULT_FACTORS, reverse=True):
        calibrations.append(_try_factor(lab, (target, target), selection, factor, runs))
        if not calibrations[-1].holds:
            break
    show(calibration_text(calibrations))
    best = smallest_that_holds(calibrations)
    write_json(json_file, {"factor": best and best.factor, "seconds": best and best.seconds, "trials": calibrations})
    return ExitCode.OK


def _try_factor(lab: Lab, sides: Sides, selection: Selection, factor: float, runs: int) -> Calibration:
    """Each run compares the side with itself twice: as it is, and with some timings slowed down."""
    unchanged: list[Finding] = []
    slowed: list[Finding] = []
    seconds = 0.0
    for _ in range(runs):
        identical = lab.compare(sides, selection, Plan(factor))
        timed = [one.case.name for one in identical.findings if one.estimate and one.case.is_timing]
        if not timed:
            raise OpwatchError(f"No selected timing runs here: {identical.findings[0].reason}")
        unchanged += identical.findings
        seconds += identical.seconds / runs
        names = random.sample(timed, max(1, round(_SHARE_SLOWED * len(timed))))
        plan = Plan(factor, injected_slowdowns=dict.fromkeys(names, slowdown_to_inject(factor)))
        for finding in lab.compare(sides, selection, plan).findings:
            (slowed if finding.case.name in names else unchanged).append(finding)

    def count(findings: list[Finding], *verdicts: Verdict) -> int:
        return sum(finding.verdict in verdicts for finding in findings)

    return Calibration(
        factor=factor,
        false_alarms=count(unchanged, Verdict.SLOWER, Verdict.FASTER),
        injected=len(slowed) - count(slowed, Verdict.SKIPPED),
        found=count(slowed, Verdict.SLOWER),
        cases=len(unchanged + slowed) - count(unchanged + slowed, Verdict.SKIPPED),
        unsure=count(unchanged + slowed, Verdict.UNSURE),
        seconds=seconds,
    )
