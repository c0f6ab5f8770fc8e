"""`asv continuous`: compare two revisions in every environment, and store the results."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..builds.targets import RevisionTarget
from ..labs.protocol import Lab, deadline, open_store
from ..model.comparison import Plan
from ..model.selection import Selection
from ..report.comparison.terminal import as_text
from ..results.benchmark_list import save_suite
from ..results.record import record_comparison
from ..results.revision import NO_SAMPLES, SampleOptions
from ..system.console import say, show
from ..system.exits import ExitCode
from .compare import check, report_for


@dataclass(frozen=True)
class Display:
    """asv's --only-changed, --sort name and --show-stderr."""

    only_changed: bool = True
    sort_by_name: bool = False
    show_stderr: bool = False


def continuous(
    labs: Sequence[Lab],
    base_name: str | None,
    head_name: str | None,
    selection: Selection,
    factor: float,
    display: Display,
    samples: SampleOptions = NO_SAMPLES,
) -> ExitCode:
    """The head defaults to the config's first branch, and the base to the head's parent."""
    project, history = labs[0].project, labs[0].history
    history.fetch()
    head = RevisionTarget.at(history, history.resolve(head_name or project.branches[0]))
    base = RevisionTarget.at(history, history.resolve(base_name or f"{head.commit}^"))
    exit_codes = []
    for lab in labs:
        store = open_store(lab)
        lab.build([base, head])
        comparison = check(lab, (base, head), selection, Plan(factor, deadline(lab, None), times_base_alone=True))
        show(as_text(report_for(lab, (base, head), comparison), display.only_changed, display.sort_by_name))
        for finding in comparison.findings:
            if display.show_stderr and finding.failure and finding.failure.detail:
                say(f"{finding.case.name}:\n{finding.failure.detail}")
        save_suite(project.results_dir, comparison.suite)
        record_comparison(store.pair(base.commit, head.commit), comparison, samples)
        exit_codes.append(comparison.exit_code())
    return ExitCode.worst(exit_codes)
