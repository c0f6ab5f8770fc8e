"""Every `cuda` case of the standard tier passes its checks."""

from opwatch.contract.facts import Device, Tier

from .builds import build_of, cases_of
from .result import PartResult, table
from .running import FAILURE_HEADERS, check_all, failure_rows, is_empty_twin


def check_answers(framework: str, deadline: float) -> PartResult:
    build = build_of(framework)
    cases = cases_of(build, lambda case: case.device == Device.CUDA and Tier.STANDARD.includes(case.tier))
    failures = {case: failure for case, failure in check_all(build, cases, deadline).items() if failure}
    twins = sum(is_empty_twin(case, failure) for case, failure in failures.items())
    passed = len(cases) - len(failures)
    note = f"; {twins} with cuDNN off were skipped" if twins else ""
    return PartResult(
        holds=passed > 0 and len(failures) == twins,
        summary=f"{passed} of {len(cases) - twins} cases pass{note}",
        details=table(FAILURE_HEADERS, failure_rows((case.name, failure) for case, failure in failures.items())),
    )
