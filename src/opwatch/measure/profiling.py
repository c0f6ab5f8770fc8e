"""Profiles one case on both sides of a comparison."""

import shutil
import statistics
import tempfile
from collections.abc import Collection
from pathlib import Path

from ..builds.build import Build
from ..contract.facts import Device
from ..model.case import Case
from ..model.explanation import Dispatch, Explanation, Kernel
from ..model.measurement import CaseFailed
from ..model.verdict import Side
from ..system.errors import OpwatchError
from .client import Worker
from .options import WorkerOptions
from .page_faults import start_returning_memory
from .sampling.ranking import Ranking
from .sampling.sampling_run import SamplingRun

_KERNEL_BLOCKS = 3
# How long each side is sampled.
_SECONDS_FOR_A_FINDING, _SECONDS_FOR_EXPLAIN = 0.5, 1.5


def explain(
    builds: tuple[Build, Build],
    case: Case,
    options: WorkerOptions,
    packages: Collection[str],
    save_in: Path | None = None,
) -> Explanation:
    """With `save_in`, it samples for longer, compares the operators that PyTorch dispatches, and saves their traces."""
    with Worker(builds[Side.BASE], options) as base, Worker(builds[Side.HEAD], options) as head:
        return explain_in([base, head], case, options, packages, save_in)


def explain_in(
    workers: list[Worker], case: Case, options: WorkerOptions, packages: Collection[str], save_in: Path | None
) -> Explanation:
    try:
        _open(workers, case)
        kernels, why_no_kernels = _compare_kernels(workers)
        if case.times_device:
            # The host's functions have no part in this time.
            return Explanation(functions=(), kernels=kernels, why_no_kernels=why_no_kernels)
        sampling = _sampling_of(workers, case)
        profiles = sampling.profiles(_SECONDS_FOR_EXPLAIN if save_in else _SECONDS_FOR_A_FINDING)
        dispatches = _compare_dispatches(workers, save_in) if save_in else []
    except CaseFailed as error:
        raise OpwatchError(f"Can't profile {case.name}: {error.failure.status}: {error}") from error
    ranked = Ranking(profiles, packages, options.benchmark_dir.name, options.own_module).explanation()
    operators = tuple(one for one in dispatches if one.name not in {kernel.name for kernel in kernels})
    rest = {"dispatches": operators, "kernels": kernels, "why_no_kernels": why_no_kernels}
    return ranked.model_copy(update={"gaps": tuple(sorted(sampling.gaps)), **rest})


def _open(workers: list[Worker], case: Case) -> None:
    for worker in workers:
        worker.start_loading(case)
    for worker in workers:
        worker.finish_loading()
        worker.open(case)


def _compare_kernels(workers: list[Worker]) -> tuple[tuple[Kernel, ...], str | None]:
    """The most device time added first, or why there is no list. The sides alternate, and each time is a median."""
    if not all(worker.gpu for worker in workers):
        return (), None
    blocks = [[worker.kernels() for worker in workers] for _ in range(_KERNEL_BLOCKS)]
    if why := next((side.why_unlisted for block in blocks for side in block if side.why_unlisted), None):
        return (), why

    def typical(name: str, side: Side) -> tuple[float, float]:
        calls, seconds = zip(*(block[side].kernels.get(name, (0.0, 0.0)) for block in blocks), strict=True)
        return statistics.median(calls), statistics.median(seconds)

    kernels = []
    for name in {name for block in blocks for side in block for name in side.kernels}:
        (base_calls, before), (head_calls, after) = typical(name, Side.BASE), typical(name, Side.HEAD)
        if base_calls or head_calls:
            seconds = {"base_seconds": before, "head_seconds": after, "added_seconds": after - before}
            kernels.append(Kernel(name=name, base_calls=base_calls, head_calls=head_calls, **seconds))
    return tuple(sorted(kernels, key=lambda kernel: -kernel.added_seconds)), None


def _sampling_of(workers: list[Worker], case: Case) -> SamplingRun:
    proposals = [worker.prepare_turns(device=case.device) for worker in workers]
    for worker, proposal in zip(workers, proposals, strict=True):
        worker.agree(proposal.calls, cpu=None)
    if case.operator and case.is_timing and case.device == Device.CPU:
        # Page faults may be all that a comparison has found.
        start_returning_memory(workers)
    return SamplingRun(workers, proposals)


def _compare_dispatches(workers: list[Worker], folder: Path) -> list[Dispatch]:
    folder.mkdir(parents=True, exist_ok=True)
    # A worker that runs a user's own code can write only to a scratch folder.
    with tempfile.TemporaryDirectory() as scratch:
        base, head = (workers[side].dispatches(f"{scratch}/{side.label}.trace.json") for side in Side)
        for trace in Path(scratch).glob("*.trace.json"):
            shutil.move(trace, folder / trace.name)
    dispatches = []
    for name in base.keys() | head.keys():
        (base_calls, before), (head_calls, after) = (side.get(name, (0, 0.0)) for side in (base, head))
        dispatches.append(
            Dispatch(name=name, base_calls=base_calls, head_calls=head_calls, added_seconds=after - before)
        )
    return sorted(dispatches, key=lambda dispatch: -dispatch.added_seconds)
