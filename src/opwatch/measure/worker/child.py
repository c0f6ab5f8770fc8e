"""The child process: it opens cases one after another, and passes the host's requests to the open one."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from ...asv_compat import runner
from ...contract.messages import Launch, Watch
from ...contract.orphans import die_with_parent
from ...contract.requests import ChildRequests, Request
from .channel import Channel, Skipped
from .open_case import OpenCase
from .tracer import Tracer


class Child(ChildRequests):
    def __init__(self, root: str) -> None:
        self._root = root
        self._case: OpenCase | None = None

    def open(
        self,
        *,
        name: str,
        cwd: str,
        fill_cache: bool,
        launch: Launch,
        attributes: Mapping[str, Any],
        watch: Watch | None,
    ) -> str | None:
        runner.set_cpu_affinity(attributes)
        tracer = Tracer(watch) if watch else None

        def open_case() -> str | None:
            self._case = OpenCase(load(self._root, name, attributes), tracer)
            return self._case.set_up(cwd, fill_cache)

        return tracer.run(open_case) if tracer else open_case()

    def handle(self, request: Request) -> Any:
        if request.name == "open":
            return request.put_to(self)
        try:
            return request.put_to(self._case)
        except runner.SkipNotImplemented as error:
            raise Skipped(str(error)) from None

    def quit(self) -> NoReturn:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def serve_cases(channel: Channel, root: str, first_request: Request) -> NoReturn:
    """Exits when told to quit, or after any error, since an error may leave the process in a bad state."""
    die_with_parent()
    # If memory runs out, Linux should kill this process, not the host or someone else's job.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    child, request = Child(root), first_request
    while request.name != "quit" and channel.answer(child.handle, request):
        request = channel.receive()
    child.quit()


def load(root: str, name: str, attributes: Mapping[str, Any] | None = None) -> runner.LoadedBenchmark:
    benchmark = runner.LoadedBenchmark(root, name, attributes)
    if hasattr(benchmark.instance, "before_fork"):
        benchmark.instance.before_fork()
    return benchmark
