"""Runs a whole script once, as the main module of this process, and writes down how long it took."""

from __future__ import annotations

import ast
import atexit
import json
import os
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import _bytecode  # noqa: F401 - a new interpreter keeps what it compiles too
from .._contract.cpu_wait import can_see_waiting, cpu_seconds, seconds_waited, times_slept
from .._contract.frame_stack import call_in_one_chunk
from .._contract.profiled import allow_sampling_by, show_clock
from .clock_readings import ClockReadings
from .devices import has_device_open, wait_for_devices, waits_in_use
from .downloads import Downloads
from .folder import enter_folder, files_for
from .gpus import UsedGpu
from .imports import ImportWatch
from .lines import LineCount
from .loaded_files import loaded_files
from .loops import DECIDE, SelfTimedLoops, with_held_loops
from .side_setup import compiled, run_early_setup
from .work import Work, WorkFailed, close_input, reporting_failures, require_package_from_build, show_where_it_hangs


def main(request_file: str) -> None:
    request = json.loads(Path(request_file).read_text())
    if request["cpu"] is not None:
        os.sched_setaffinity(0, {request["cpu"]})
    try:
        with reporting_failures():
            reply = _run(Work.from_host(), request)
    except WorkFailed as error:
        reply = {"reason": str(error), "detail": error.detail}
    Path(request["reply"]).write_text(json.dumps(reply))


def main_of_new_interpreter(request_file: str) -> None:
    """A forked run has the worker's stack, and this one gets the like."""
    call_in_one_chunk(main, request_file)


def _run(work: Work, request: dict[str, Any]) -> dict[str, Any]:
    assert work.script is not None
    folder, is_trial = Path(request["folder"]), request["is_trial"]
    tree = ast.parse(work.source, work.script)
    code = compiled(work.source, work.script, with_held_loops(tree))
    side_variables, imports = run_early_setup(), ImportWatch(work)
    readings = ClockReadings(imports.clock)
    loops = SelfTimedLoops(work, imports)
    main_module = sys.modules["__main__"] = ModuleType("__main__")
    vars(main_module).update({**side_variables, "__file__": str(folder / Path(work.script).name), DECIDE: loops.decide})
    downloads = Downloads()
    if is_trial:
        files_for(work).watch()
        downloads.watch(imports)
    enter_folder(work, str(folder))
    close_input()
    imports.install()
    if is_trial:
        show_where_it_hangs(work)

    if request["sampled_by"]:
        _wait_for_samplers(request["sampled_by"])

    def run_to_the_end() -> None:
        try:
            with count if is_trial else nullcontext():
                exec(code, vars(main_module))
        except SystemExit as ending:
            if ending.code not in (None, 0):
                raise
        _finish_as_python_does()
        wait_for_devices(waits_in_use())

    count, sleeps, cpu_before = LineCount(work, imports), times_slept(), cpu_seconds()
    children_before = os.times().children_user
    # The first reading opens a file.
    seconds_waited()
    start, waited = imports.clock(), seconds_waited()
    if request["counts_readings"]:
        readings.start()
    imports.windows.call_profiled(run_to_the_end, ())
    devices = waits_in_use()
    waited, elapsed = seconds_waited() - waited - imports.seconds_waited, imports.clock() - start
    readings.stop()
    own_cpu, family_cpu = cpu_seconds()
    own_cpu, family_cpu = own_cpu - cpu_before[0] - imports.seconds_worked, family_cpu - cpu_before[1]
    # Waiting behind the script's own threads and processes is a real cost, and a device works on meanwhile.
    waited_for_others = 0.0 if devices else max(0.0, waited - family_cpu)
    wall_seconds = elapsed + loops.extra_seconds
    seconds = wall_seconds * (1 - waited_for_others / elapsed)
    # If the thread never slept, the rest of the time went to other virtual machines.
    idle_seconds = (waited if times_slept() == sleeps else elapsed - own_cpu) - waited_for_others
    # A device works on during a pause, and `autorange` would count one as part of a call.
    is_told_by_cpu_time = can_see_waiting() and not (devices or has_device_open() or loops.extra_seconds)

    require_package_from_build(work)
    loops.save()
    reply = {
        "seconds": seconds,
        "wall_seconds": wall_seconds,
        "main_thread_seconds": own_cpu if is_told_by_cpu_time else None,
        "idle_seconds": max(0.0, idle_seconds),
        "family_seconds": family_cpu,
        "import_seconds": imports.seconds,
        "profiled": vars(imports.windows.result(1, ())),
        "gpu": UsedGpu.so_far().address,
        "lines": count.lines,
        "received": downloads.digests(),
    }
    if is_trial:
        reply["clock_readings"], reply["timing_readings"] = readings.counts()
        reply["loaded_files"], reply["has_children"] = loaded_files(), os.times().children_user > children_before
    return reply


def _wait_for_samplers(host: int) -> None:
    """The process that started this one lets it go on, once the host has attached them."""
    allow_sampling_by(host)
    os.kill(os.getpid(), signal.SIGSTOP)
    show_clock()


def _finish_as_python_does() -> None:
    """It waits for threads and runs the exit handlers, one of which waits for child processes. All that is work too."""
    vars(threading)["_shutdown"]()
    vars(atexit)["_run_exitfuncs"]()
