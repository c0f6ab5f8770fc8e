"""`asv continuous`: compare two revisions in every environment, and store the results."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..builds.targets import RevisionTarget
from ..labs.matrix import ChosenEnvironment, choose_environments
from ..labs.protocol import Lab, open_store
from ..model.comparison import Comparison, Plan
from ..model.comparison_report import ComparisonReport
from ..model.selection import Selection
from ..report.comparison.asv_lines import asv_summary
from ..report.comparison.terminal import as_text
from ..results.benchmark_list import save_suite
from ..results.record import record_comparison, record_measurements
from ..results.revision import NO_SAMPLES, SampleOptions
from ..system.console import show
from ..system.exits import ExitCode
from .comparison_run import ComparisonRequest, ComparisonRun


@dataclass(frozen=True)
class Display:
    """asv's --only-changed, --sort name and --show-stderr."""

    only_changed: bool = True
    sort_by_name: bool = False
    show_stderr: bool = False


def continuous(
    lab: Lab,
    base_name: str | None,
    head_name: str | None,
    selection: Selection,
    factor: float,
    display: Display,
    samples: SampleOptions = NO_SAMPLES,
    specifiers: Sequence[str] = (),
) -> ExitCode:
    """The head defaults to the config's first branch, and the base to the head's parent."""
    project, history = lab.project, lab.history
    history.fetch()
    head = RevisionTarget.at(history, history.resolve(head_name or project.branches[0]))
    base = RevisionTarget.at(history, history.resolve(base_name or f"{head.commit}^"))
    environments = choose_environments(lab, (base, head), specifiers)
    # Opened before measuring, because the machine's name may be refused.
    stores = {environment.name: open_store(environment.lab) for environment in environments}

    # By environment name.
    compared: dict[str | None, Comparison] = {}

    def store(environment: ChosenEnvironment, comparison: Comparison) -> None:
        save_suite(project.results_dir, comparison.suite)
        record_comparison(stores[environment.name].pair(base.commit, head.commit), comparison)
        compared[environment.name] = comparison
        if display.show_stderr:
            _show_output_of_failures(comparison)

    def record_samples(report: ComparisonReport) -> ComparisonReport:
        """A comparison's turns are no samples of a series, so each side is measured alone for them."""
        for one in (one for one in environments if samples.record and one.name in compared):
            cases = [finding.cases for finding in compared[one.name].findings if not finding.failure]
            by_side = {target: [both[side] for both in cases] for side, target in enumerate((base, head))}
            for target, finished in one.lab.measure(by_side) if cases else ():
                record_measurements(stores[one.name].revision(target.commit), finished, samples)
        return report

    def present(report: ComparisonReport) -> None:
        show(as_text(report, not display.only_changed, display.sort_by_name, flag="--no-only-changed"))
        show(f"\n{asv_summary(report)}")

    request = ComparisonRequest(selection, Plan(factor, times_base_alone=True))
    return ComparisonRun(environments, (base, head), request, store).run(present, record_samples)


def _show_output_of_failures(comparison: Comparison) -> None:
    """On standard output, as in asv, because CI scripts search that for tracebacks. A skip must not match."""
    for finding in comparison.findings:
        for failure in (finding.failure, finding.head_failure):
            if failure and failure.detail and not failure.is_skip:
                show(f"{finding.case.name}:\n{failure.detail}")
