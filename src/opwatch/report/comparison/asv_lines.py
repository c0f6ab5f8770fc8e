"""The lines that end the output of `asv continuous`.

CI scripts often lose its exit code in a pipe. They search its standard output for "PERFORMANCE DECREASED", and for
"failed" at the end of a line. So every run that does not pass prints one of these, and one that passes adds neither.
"""

from ...model.comparison_report import ComparisonReport
from ...model.verdict import Verdict
from ...system.exits import ExitCode

CHECK_FAILED = "opwatch: the check failed"
_CHANGED = "SOME BENCHMARKS HAVE CHANGED SIGNIFICANTLY."
_DECREASED = f"{_CHANGED}\nPERFORMANCE DECREASED."


def asv_summary(report: ComparisonReport) -> str:
    """Like asv, it claims nothing about performance when it exits with 2."""
    match report.exit_code:
        case ExitCode.COULD_NOT_MEASURE:
            return CHECK_FAILED
        case ExitCode.BROKEN:
            return f"{CHECK_FAILED}\n{_DECREASED}"
        case ExitCode.SLOWER:
            return _DECREASED
    if any(case.verdict == Verdict.FASTER for case in report.cases):
        return f"{_CHANGED}\nPERFORMANCE INCREASED."
    return "BENCHMARKS NOT SIGNIFICANTLY CHANGED."
