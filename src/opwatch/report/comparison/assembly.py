"""Makes one report from the comparisons of one or more environments."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...labs.matrix import ChosenEnvironment
from ...labs.protocol import Sides
from ...model.comparison import Comparison
from ...model.comparison_report import Circumstances, ComparisonReport, ReportedOutcome
from ...model.gpu import all_joined
from ...model.verdict import Side
from ...own_work.lab import WorkLab
from ...own_work.trials import settings_of
from ...system.credentials import hide
from ...system.exits import ExitCode
from ...system.startup import seconds_since_start
from ..reproduce import command_for, variables_for


def report_of(sides: Sides, compared: Sequence[tuple[ChosenEnvironment, Comparison]]) -> ComparisonReport:
    comparisons = [comparison for _, comparison in compared]
    changes = [one.code_change for one in comparisons if one.code_change]
    edited = frozenset[str]().union(*(change.functions for change in changes))
    not_run = edited.difference(*(finding.functions_run for one in comparisons for finding in one.findings))
    return ComparisonReport(
        functions_not_run=tuple(sorted(not_run)),
        why_all_were_measured=next(filter(None, (change.why_all_are_affected for change in changes)), None),
        base=comparisons[0].labels[0],
        head=comparisons[0].labels[1],
        factor=comparisons[0].factor,
        seconds=seconds_since_start(),
        exit_code=ExitCode.COULD_NOT_MEASURE,
        import_errors=tuple(dict.fromkeys(error for one in comparisons for error in one.suite.import_errors)),
        setups=tuple(circumstances_of(sides, *pair) for pair in compared),
        cases=tuple(outcome for pair in compared for outcome in _outcomes(sides, *pair)),
    ).concluded()


def circumstances_of(sides: Sides, environment: ChosenEnvironment, comparison: Comparison) -> Circumstances:
    lab, project = environment.lab, environment.lab.project
    of_work: dict[str, Any] = {}
    if isinstance(lab, WorkLab):
        of_work = {f"{side.label}_settings": tuple(map(hide, settings_of(lab, side))) for side in Side}
        of_work["loaded"] = () if project.package else tuple(sorted(lab.loaded_packages(sides)))
    return Circumstances(
        environment=environment.name,
        package=project.package,
        base=comparison.contexts[0],
        head=comparison.contexts[1],
        hardware=environment.hardware(),
        gpu_conditions=all_joined(finding.gpu_conditions for finding in comparison.findings),
        threads=project.threads,
        variables=variables_for(project),
        **of_work,
    )


def _outcomes(sides: Sides, environment: ChosenEnvironment, comparison: Comparison) -> Iterator[ReportedOutcome]:
    project = environment.lab.project
    options = [*project.options, *environment.options, "--factor", f"{comparison.factor:.12g}"]
    words, variables = ["opwatch", "compare", *(side.argument for side in sides), *options], variables_for(project)
    for finding in comparison.findings:
        command = command_for(finding.case, words, variables)
        yield ReportedOutcome(**dict(finding.outcome()), environment=environment.name, command=command)
