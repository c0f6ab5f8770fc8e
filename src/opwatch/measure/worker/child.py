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
from ...contract.requests import REPLY, ChildRequests, Request
from . import breakpoints
from .channel import Channel, Skipped
from .open_case import OpenCase
from .tracer import Tracer


class Child(ChildRequests):
    def __init__(self, root: str, channel: Channel) -> None:
        self._root, self._channel = root, channel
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
        breakpoints.remove_all()
        tracer = Tracer(watch) if watch else None

        def open_case() -> str | None:
            benchmark = load(self._root, name, attributes)
            self._case = OpenCase(benchmark, tracer)
            gpu = self._case.set_up(cwd, fill_cache)
            if around := getattr(benchmark.instance, "opwatch_around", None):
                try:
                    around(self._serve_until_closed)
                except NotImplementedError as error:
                    raise Skipped(str(error)) from None
            return gpu

        return tracer.run(open_case) if tracer else open_case()

    def _serve_until_closed(self) -> None:
        """For a benchmark that calls its harness, and so can't return from its setup.

        `open` is answered from inside that call. What `open` returns or raises in the end is the answer to `close`.
        """
        assert self._case is not None
        self._channel.send(REPLY, self._case.gpu)
        while (request := self._channel.receive()).name != "close":
            if request.name == "quit" or not self._channel.answer(self.handle, request):
                self.quit()
        request.put_to(self._case)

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
    child, request = Child(root, channel), first_request
    while request.name != "quit" and channel.answer(child.handle, request):
        request = channel.receive()
    child.quit()


def load(root: str, name: str, attributes: Mapping[str, Any] | None = None) -> runner.LoadedBenchmark:
    benchmark = runner.LoadedBenchmark(root, name, attributes)
    if hasattr(benchmark.instance, "before_fork"):
        benchmark.instance.before_fork()
    return benchmark
