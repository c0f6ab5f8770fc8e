"""The child process: it opens cases one after another, and passes the host's requests to the open one."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
from typing import Any, NoReturn

from ...asv_compat import runner
from .channel import Channel, Message, skip
from .open_case import OpenCase
from .tracer import Tracer

_PR_SET_PDEATHSIG = 1


def serve_cases(channel: Channel, root: str, first_request: Message) -> NoReturn:
    """Exits when told to quit, or after any error, since an error may leave the process in a bad state."""
    die_with_parent()
    # If memory runs out, Linux should kill this process, not the host or someone else's job.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    case = None

    def handle(op: str, **arguments: Any) -> Message:
        if op == "open":
            runner.set_cpu_affinity(arguments["attributes"])
            tracer = Tracer(arguments["watch"]) if arguments["watch"] else None

            def open_case() -> Message:
                nonlocal case
                case = OpenCase(load(root, arguments["name"], arguments["attributes"]), tracer)
                return case.set_up(arguments["cwd"], arguments["fill_cache"])

            return tracer.run(open_case) if tracer else open_case()
        try:
            return getattr(case, op)(**arguments)
        except runner.SkipNotImplemented as error:
            return skip(str(error))

    request = first_request
    while request["op"] != "quit" and channel.answer(handle, **request):
        request = channel.receive()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def load(root: str, name: str, attributes: Message | None = None) -> runner.LoadedBenchmark:
    benchmark = runner.LoadedBenchmark(root, name, attributes)
    if hasattr(benchmark.instance, "before_fork"):
        benchmark.instance.before_fork()
    return benchmark


def die_with_parent() -> None:
    """An idle worker exits when its pipe closes, but one that hangs would outlive a killed host."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
