"""Profiles one case on both sides of a comparison."""

import math
import pstats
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
from .profiles import Profile, difference

_BLOCKS = 9
_KERNEL_BLOCKS = 3
_BLOCK_SECONDS = 0.015
_MAX_CALLS_IN_BLOCK = 10_000
# A call this long is profiled only once.
_LONG_CALL_SECONDS = 0.5


def explain(
    builds: tuple[Build, Build],
    case: Case,
    options: WorkerOptions,
    packages: Collection[str],
    save_in: Path | None = None,
) -> Explanation:
    """With `save_in`, it also saves the profiles there, and compares the operators that the framework dispatches."""
    with Worker(builds[Side.BASE], options) as base, Worker(builds[Side.HEAD], options) as head:
        return explain_in([base, head], case, options, packages, save_in)


def explain_in(
    workers: list[Worker], case: Case, options: WorkerOptions, packages: Collection[str], save_in: Path | None
) -> Explanation:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        try:
            _open(workers, case)
            kernels, why_no_kernels = _compare_kernels(workers)
            if case.times_device:
                # The host's functions have no part in this time.
                return Explanation(functions=(), kernels=kernels, why_no_kernels=why_no_kernels)
            base, head = _profile(workers, case, scratch)
            dispatches = _compare_dispatches(workers, scratch, save_in) if save_in else []
        except CaseFailed as error:
            raise OpwatchError(f"Can't profile {case.name}: {error.failure.status}: {error}") from error
        if save_in:
            for side in Side:
                pstats.Stats(*_block_files(scratch, side)).dump_stats(str(save_in / f"{side.label}.prof"))
    functions = difference(base, head, packages, options.benchmark_dir.name, options.own_module)
    operators = tuple(one for one in dispatches if one.name not in {kernel.name for kernel in kernels})
    return Explanation(functions=tuple(functions), dispatches=operators, kernels=kernels, why_no_kernels=why_no_kernels)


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


def _profile(workers: list[Worker], case: Case, scratch: Path) -> list[Profile]:
    """The sides alternate between blocks of calls, so that a slow moment of the machine affects both."""
    proposals = [worker.prepare_turns(device=case.device) for worker in workers]
    if case.operator and case.is_timing and case.device == Device.CPU:
        # Page faults may be all that a comparison has found.
        start_returning_memory(workers)
    seconds = max(proposal.seconds for proposal in proposals)
    if any(proposal.times_first_call for proposal in proposals):
        seconds = max(seconds, _LONG_CALL_SECONDS)
    usual = max(1, min(math.ceil(_BLOCK_SECONDS / max(seconds, 1e-9)), _MAX_CALLS_IN_BLOCK))
    # A sample that long is a cycle of unlike calls, and a shorter block might miss the slow ones.
    calls = [
        max(usual, one.calls) if one.calls and one.calls * seconds > _BLOCK_SECONDS else usual for one in proposals
    ]
    import_paths = {}
    for block in range(_BLOCKS if seconds < _LONG_CALL_SECONDS else 1):
        for side in Side:
            import_paths[side] = workers[side].profile_calls(calls[side], str(scratch / f"{side.label}-{block}"))
    blocks = {side: [vars(pstats.Stats(file))["stats"] for file in _block_files(scratch, side)] for side in Side}
    return [Profile(blocks[side], calls[side], import_paths[side]) for side in Side]


def _block_files(scratch: Path, side: Side) -> list[str]:
    return [str(path) for path in scratch.glob(f"{side.label}-*")]


def _compare_dispatches(workers: list[Worker], scratch: Path, folder: Path) -> list[Dispatch]:
    folder.mkdir(parents=True, exist_ok=True)
    base, head = (workers[side].dispatches(str(scratch / f"{side.label}.trace.json")) for side in Side)
    # A worker that runs a user's own code can write only to the scratch folder.
    for trace in scratch.glob("*.trace.json"):
        shutil.move(trace, folder / trace.name)
    dispatches = []
    for name in base.keys() | head.keys():
        (base_calls, before), (head_calls, after) = (side.get(name, (0, 0.0)) for side in (base, head))
        dispatches.append(
            Dispatch(name=name, base_calls=base_calls, head_calls=head_calls, added_seconds=after - before)
        )
    return sorted(dispatches, key=lambda dispatch: -dispatch.added_seconds)
