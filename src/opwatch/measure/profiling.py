"""Profiles one case on both sides of a comparison."""

import contextlib
import math
import pstats
import tempfile
from pathlib import Path

from ..builds.build import Build
from ..model.case import Case
from ..model.explanation import Dispatch, Explanation
from ..model.verdict import Side
from ..system.errors import OpwatchError
from .client import CaseFailed, Worker
from .options import WorkerOptions
from .profiles import Profile, difference

_BLOCKS = 9
_BLOCK_SECONDS = 0.015
_MAX_CALLS_IN_BLOCK = 10_000
# A call this long is profiled only once.
_LONG_CALL_SECONDS = 0.5


def explain(
    builds: tuple[Build, Build], case: Case, options: WorkerOptions, package: str, save_in: Path | None = None
) -> Explanation:
    """With `save_in`, it also saves the profiles there, and compares the operators that the framework dispatches."""
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        workers = [stack.enter_context(Worker(build, options)) for build in builds]
        try:
            base, head = _profile(workers, case, scratch)
            dispatches = _compare_dispatches(workers, save_in) if save_in else []
        except CaseFailed as error:
            raise OpwatchError(f"Can't profile {case.name}: {error.failure.status}: {error}") from error
        if save_in:
            for side in Side:
                pstats.Stats(*_block_files(scratch, side)).dump_stats(str(save_in / f"{side.label}.prof"))
    functions = difference(base, head, package, suite_package=options.benchmark_dir.name)
    return Explanation(functions=tuple(functions), dispatches=tuple(dispatches))


def _profile(workers: list[Worker], case: Case, scratch: Path) -> list[Profile]:
    """The sides alternate between blocks of calls, so that a slow moment of the machine affects both."""
    for worker in workers:
        worker.start_loading(case)
    for worker in workers:
        worker.finish_loading()
        worker.open(case)
    seconds = max(worker.prepare_turns().seconds for worker in workers)
    calls = max(1, min(math.ceil(_BLOCK_SECONDS / max(seconds, 1e-9)), _MAX_CALLS_IN_BLOCK))
    import_paths = {}
    for block in range(_BLOCKS if seconds < _LONG_CALL_SECONDS else 1):
        for side in Side:
            import_paths[side] = workers[side].profile_calls(calls, str(scratch / f"{side.label}-{block}"))
    blocks = {side: [vars(pstats.Stats(file))["stats"] for file in _block_files(scratch, side)] for side in Side}
    return [Profile(blocks[side], calls, import_paths[side]) for side in Side]


def _block_files(scratch: Path, side: Side) -> list[str]:
    return [str(path) for path in scratch.glob(f"{side.label}-*")]


def _compare_dispatches(workers: list[Worker], folder: Path) -> list[Dispatch]:
    folder.mkdir(parents=True, exist_ok=True)
    base, head = (workers[side].dispatches(str(folder / f"{side.label}.trace.json")) for side in Side)
    dispatches = []
    for name in base.keys() | head.keys():
        (base_calls, before), (head_calls, after) = (side.get(name, (0, 0.0)) for side in (base, head))
        dispatches.append(
            Dispatch(name=name, base_calls=base_calls, head_calls=head_calls, added_seconds=after - before)
        )
    return sorted(dispatches, key=lambda dispatch: -dispatch.added_seconds)
