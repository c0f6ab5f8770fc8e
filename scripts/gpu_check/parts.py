"""The parts of the check, and which of them run by default."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from opwatch.contract.facts import Tier
from opwatch.gpu.watch import conditions_so_far
from opwatch.gpu.wording import conditions_text
from opwatch.system.errors import OpwatchError

from .agreement import check_agreement
from .answers import check_answers
from .result import PartResult
from .schedule import Part
from .verdicts import check_identical, check_planted
from .workloads import WORKLOADS, print_workload

# Each of these comparisons takes two of twenty operators.
_TEN_RUNS = [slice(run, None, 10) for run in range(10)]
# A part that may need a command of its own.
_LONG = 440


def _workload(name: str, deadline: float) -> PartResult:
    return print_workload(name, deadline, Tier(os.environ.get("OPWATCH_WORKLOAD_TIER", Tier.FULL)))


# The most valuable first: a timing means nothing until answers are right and the clock is true.
DEFAULT_PARTS = {
    "answers-torch": Part(partial(check_answers, "torch"), 170, times=False),
    "answers-cupy": Part(partial(check_answers, "cupy"), 170, times=False),
    "profiler-torch-brief": Part(partial(check_agreement, "torch", sample=40), 70),
    "planted-torch": Part(partial(check_planted, "torch"), 170),
    "identical-torch-brief": Part(partial(check_identical, "torch", [slice(0, None, 4)]), 90),
}
PARTS = {
    **DEFAULT_PARTS,
    "profiler-torch": Part(partial(check_agreement, "torch"), _LONG),
    "identical-torch-1": Part(partial(check_identical, "torch", _TEN_RUNS[:5]), _LONG),
    "identical-torch-2": Part(partial(check_identical, "torch", _TEN_RUNS[5:]), _LONG),
    **{name: Part(partial(_workload, name), _LONG) for name in WORKLOADS},
    "answers-chainer": Part(partial(check_answers, "chainer"), _LONG, times=False),
    "planted-cupy": Part(partial(check_planted, "cupy"), 170),
    "identical-cupy": Part(partial(check_identical, "cupy", _TEN_RUNS), _LONG),
    "profiler-cupy": Part(partial(check_agreement, "cupy"), _LONG),
}


def chosen(names: Sequence[str]) -> dict[str, Part]:
    if unknown := [name for name in names if name not in (*PARTS, "all")]:
        raise SystemExit(f"There is no part '{unknown[0]}'. Choose from {', '.join(PARTS)}, or all.")
    return PARTS if "all" in names else {name: PARTS[name] for name in names or DEFAULT_PARTS}


def run_here(name: str, deadline: float, file: Path) -> int:
    try:
        result = PARTS[name].run(deadline)
    except OpwatchError as error:
        result = PartResult(holds=False, summary=str(error))
    if state := conditions_text(conditions_so_far()):
        result = result.model_copy(update={"details": f"GPU state: {state}.\n\n{result.details}"})
    file.write_text(result.model_dump_json(), encoding="utf-8")
    return 0
