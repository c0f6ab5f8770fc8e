"""Spreads the work of publishing over the cores."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from asv import util

Job = TypeVar("Job")
Answer = TypeVar("Answer")

# Batches of unequal cost even out if each process gets many.
_BATCHES_FOR_EACH_PROCESS = 16


def map_on_all_cores(function: Callable[[Job], Answer], jobs: Sequence[Job], is_worth_it: bool) -> list[Answer]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = min(cores, len(jobs))
    if processes < 2 or not is_worth_it:
        return [function(job) for job in jobs]
    with util.get_multiprocessing_pool(processes) as pool:
        answers = pool.map(function, jobs, chunksize=1 + len(jobs) // (processes * _BATCHES_FOR_EACH_PROCESS))
        pool.close()
        pool.join()
    return answers
