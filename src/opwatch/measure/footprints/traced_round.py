"""A case's first round, which also finds out whether the case runs any changed code."""

from collections.abc import Iterable
from dataclasses import replace

from ...contract.facts import Device
from ...contract.messages import Watch
from ...model.case import Case
from ...model.footprint import Footprint
from ...model.verdict import Side
from ..client import Worker
from ..pair import RoundOptions, RoundResult, SideFailed
from ..round import Round, compare_values, measure_round


def measure_traced_round(
    workers: tuple[Worker, Worker], cases: tuple[Case, Case], options: RoundOptions, watches: tuple[Watch, Watch]
) -> RoundResult:
    case, one_round = cases[Side.HEAD], Round(workers, cases, options)
    footprint, result = Footprint(is_affected=True), None
    try:
        with one_round.closing():
            one_round.open(watches)
            base, head = one_round.trace()
            # The tracer sees neither a `setup_cache`, which has its own process, nor the threads that drive a GPU.
            is_unseen = case.benchmark.setup_cache_key is not None or case.device != Device.CPU
            is_affected = is_unseen or base.is_affected or head.is_affected or base.calls != head.calls
            footprint = Footprint(is_affected or watches[Side.HEAD].affects_all, base.functions | head.functions)
            if case.is_timing and not (base.needs_new_process or head.needs_new_process):
                result = one_round.time(is_brief=not footprint.is_affected)
                if not footprint.is_affected:
                    # The timed calls may have warmed the case up to another path, such as a specialised one.
                    base, head = one_round.trace()
                    footprint = Footprint(base.is_affected or head.is_affected, base.functions | head.functions)
            elif not case.is_timing and case.metric.is_exact and not footprint.is_affected:
                result = compare_values(base.value, head.value)
    except SideFailed as error:
        if error.failure.is_skip and error.side == Side.BASE and case.device != Device.CPU:
            # Without a GPU, this is half of all cases, so it must not cost new processes.
            raise
        # The tracer itself may be the cause, so the round below decides.
        footprint = replace(footprint, is_affected=True)
    # Changed code may have left a cache or a setup behind, which the next case would use without running that code.
    # On a GPU that can't matter, since every case there counts as affected, and a new context would cost seconds.
    may_hide_code = footprint.is_affected and not watches[Side.HEAD].affects_all and not workers[Side.HEAD].gpu
    to_renew = workers if may_hide_code else ()
    _end_children(to_renew)
    try:
        result = result or measure_round(workers, cases, options)
    except SideFailed:
        _end_children(to_renew)
        raise
    _end_children(to_renew)
    return replace(result, footprint=footprint)


def _end_children(workers: Iterable[Worker]) -> None:
    for worker in workers:
        worker.end_child()
