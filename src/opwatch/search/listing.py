"""Finds the cases that a command over a range of revisions works on."""

from collections.abc import Sequence

from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab
from ..measure.discovery import BUILDS_TO_TRY, report_import_errors, select_to_run
from ..model.case import Case
from ..model.selection import Selection
from ..model.suite import Suite


def find_cases(lab: Lab, commits: Sequence[str], selection: Selection) -> tuple[Suite, list[Case]]:
    """The whole suite, and its selected cases. `commits` has the oldest first, and the newest are tried first."""
    newest = [RevisionTarget.at(lab.history, commit) for commit in commits[::-1][:BUILDS_TO_TRY]]
    suite = report_import_errors(lab.discover(newest))
    return suite, select_to_run(selection, suite.cases, lab.has_gpu)
