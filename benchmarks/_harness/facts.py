"""The `opwatch` attribute of an asv method.

asv copies it into benchmarks.json. The host learns everything about a benchmark and its cases from it.
"""

from typing import TypedDict

from .cases import TIMEOUTS, Case
from .metric import MetricInfo
from .suite import in_catalogue


class CaseFacts(TypedDict):
    tier: str
    device: str
    shape: list[int]


class _OptionalCaseFacts(TypedDict, total=False):
    # Whether it is sized to fill a GPU.
    is_large: bool


class OperatorCaseFacts(CaseFacts, _OptionalCaseFacts):
    work: str
    dtype: str
    layout: str
    library_off: str | None
    timeout: float
    mode: str
    needed_bytes: int | None


# `pass` is a keyword, so it can't be declared in a class body.
_Pass = TypedDict("_Pass", {"pass": str | None})


class _OptionalFacts(TypedDict, total=False):
    implementation: str | None
    # The operator's names in the frameworks.
    aliases: list[str]
    # Changes when a result that passed its check has to be checked again.
    check_version: str
    # For a user's own operator: its version under release 0.1.0.
    former_version: str
    # Whether its cases are variants, which are listed only when they are asked for.
    is_generated: bool
    # During a sweep: what can be set.
    parameters: list[str]
    # To set in the case's process before its setup.
    variables: dict[str, str]
    least_factor: float
    rounds: int


class BenchmarkFacts(_Pass, _OptionalFacts):
    operator: str
    # False for a user's own benchmark.
    in_catalogue: bool
    metric: str
    is_exact: bool
    shares_process: bool
    cost_ms: int
    # One entry for each combination of asv's parameters, in asv's order. None where that is not a case.
    cases: list[CaseFacts | None]


def benchmark_facts(
    metric: MetricInfo, *, module: str, operator: str, direction: str | None, cases: list[CaseFacts | None]
) -> BenchmarkFacts:
    facts: BenchmarkFacts = {
        "operator": operator,
        "in_catalogue": in_catalogue(module),
        "pass": direction,
        "metric": metric.name,
        "is_exact": metric.is_exact,
        "shares_process": metric.shares_process,
        "cost_ms": metric.cost_ms,
        "cases": cases,
    }
    if metric.least_factor is not None:
        facts["least_factor"] = metric.least_factor
    if metric.rounds is not None:
        facts["rounds"] = metric.rounds
    return facts


def case_facts(case: Case, device: str) -> OperatorCaseFacts:
    facts: OperatorCaseFacts = {
        "tier": case.tier,
        "device": device,
        "shape": case.dimensions,
        "work": case.work if case.laid_out == ("x",) else case.label,
        "dtype": case.dtype,
        "layout": case.layout,
        "library_off": case.library_off,
        "timeout": TIMEOUTS[case.tier],
        "mode": case.mode,
        "needed_bytes": case.swept_bytes,
    }
    if case.tile:
        facts["is_large"] = True
    return facts
