"""Opens cases in one build.

A plain asv benchmark gets a process of its own, as asv promises it. Operators leave no state behind, so they share
one until the caller ends it: new memory pages, or a new CUDA context, would cost more than the timing.
"""

import contextlib
import math
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..builds.build import Build
from ..cases import Case
from ..errors import OpwatchError, stop_if_disk_is_full
from .process import CaseEnded, Reply, WorkerProcess

_IMPORT_SECONDS = 120.0


@dataclass(frozen=True)
class RunOptions:
    benchmark_dir: str
    default_timeout: float = 60.0
    fork: bool = hasattr(os, "fork")
    # asv's `--attribute`.
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, conf: Any, launch_method: str | None = None, attributes: Mapping[str, Any] | None = None
    ) -> "RunOptions":
        fork = hasattr(os, "fork") and (launch_method or conf.launch_method) != "spawn"
        return cls(conf.benchmark_dir, conf.default_benchmark_timeout, fork, attributes or {})

    def timeout(self, case: Case) -> float:
        return float(self.attributes.get("timeout") or case.timeout(self.default_timeout))


class Runner:
    """A request and its reply are separate calls, so that two runners can prepare at the same time."""

    def __init__(self, build: Build, options: RunOptions) -> None:
        self.build = build
        self._options = options
        self._folder = tempfile.TemporaryDirectory(prefix="opwatch-", ignore_cleanup_errors=True)
        self._caches: dict[str, str | CaseEnded] = {}
        self._process: WorkerProcess | None = None
        self._case_is_open = False
        self._cases_in_child = 0
        self._child_is_shared = False
        self._timeout = options.default_timeout
        self._variables: Mapping[str, str] = {}
        self.output = ""
        self.deadline = math.inf

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        self.restart()
        self._folder.cleanup()

    @property
    def process(self) -> WorkerProcess:
        if self._process is None:
            try:
                self._process = WorkerProcess(
                    self.build, self._options.benchmark_dir, self._folder.name, self._variables
                )
            except OSError as error:
                raise OpwatchError(f"Can't start {self.build.python}: {error.strerror}.") from error
        return self._process

    @property
    def is_running(self) -> bool:
        return self._process is not None

    def signal(self, number: int) -> None:
        if self._process is not None:
            self._process.signal(number)

    def restart(self, variables: Mapping[str, str] | None = None) -> None:
        """The next case gets a new parent process."""
        self._variables = self._variables if variables is None else variables
        if self._process is not None:
            self._process.end()
        self._process, self._case_is_open, self._cases_in_child = None, False, 0

    def start_query(self, op: str, **arguments: Any) -> None:
        """Ask the parent, which may have to import the framework first."""
        self.end_child()
        self._timeout = max(_IMPORT_SECONDS, self._options.default_timeout)
        self.request(op, **arguments)

    def packages(self) -> dict[str, str]:
        self.start_query("packages")
        try:
            return dict(self.reply()["packages"])
        except CaseEnded as ended:
            raise OpwatchError(f"Can't start a worker in {self.build.label}: {ended.reason}") from ended

    def start_loading(self, case: Case) -> None:
        self.start_query("load", name=case.benchmark["name"])

    def finish_loading(self) -> None:
        # Opening the case meets the same trouble, and then it is that case's.
        with contextlib.suppress(CaseEnded):
            self.reply()

    def start_opening(self, case: Case) -> None:
        """`reply` then waits until the case is set up."""
        key = case.benchmark.get("setup_cache_key")
        if key and key not in self._caches:
            self._fill_cache(case, key)
        folder = self._caches[key] if key else self._folder.name
        if isinstance(folder, CaseEnded):
            raise folder
        self._send_open(case, folder, self._options.timeout(case), fill_cache=False)

    def open(self, case: Case) -> Reply:
        self.start_opening(case)
        return self.reply()

    def try_case(self, case: Case) -> CaseEnded | None:
        """Set it up, which checks an operator. Returns why it can't be measured, if so."""
        try:
            self.open(case)
            self.close_case()
        except CaseEnded as ended:
            return self.try_case(case) if ended.may_be_inherited else ended
        return None

    def request(self, op: str, **arguments: Any) -> None:
        self.process.send({"op": op, **arguments}, self._timeout)

    def reply(self) -> Reply:
        reply = self.process.receive(self.deadline)
        if "skipped" in reply:
            self._case_is_open = False
            raise CaseEnded("skipped", reply["skipped"], for_memory=reply.get("for_memory", False))
        if "exit" not in reply and "error" not in reply:
            return reply
        inherited = self._cases_in_child > 1
        if "exit" in reply:
            ended = self.process.explain_exit(reply["exit"])
            self._note_exit(reply)
        else:
            self._await_exit()
            ended = CaseEnded(reply["error"], reply["reason"], self.output + reply["detail"])
        stop_if_disk_is_full(ended.reason, f"measure {self.build.label}")
        ended.may_be_inherited = inherited and ended.status != "timeout"
        raise ended

    def ask(self, op: str, **arguments: Any) -> Reply:
        self.request(op, **arguments)
        return self.reply()

    def close_case(self) -> None:
        if self._case_is_open:
            self.ask("close")
            self._case_is_open = False
            self.output = self.process.take_output()
        if not self._child_is_shared:
            self.end_child()

    def end_child(self) -> None:
        if self._cases_in_child:
            self.request("quit")
            self._await_exit()

    def _await_exit(self) -> None:
        if self._cases_in_child:
            reply = self.process.receive(self.deadline)
            self.output += self.process.take_output()
            self._note_exit(reply)

    def _note_exit(self, reply: Reply) -> None:
        self._case_is_open, self._cases_in_child = False, 0
        if reply.get("gone"):
            self.restart()

    def _send_open(self, case: Case, cwd: str, timeout: float, fill_cache: bool) -> None:
        if not (self._child_is_shared and case.shares_process):
            self.end_child()
        name = case.benchmark["name"] + (f"-{case.index}" if case.benchmark["params"] else "")
        self._timeout, self._case_is_open, self._child_is_shared = timeout, True, case.shares_process
        self._cases_in_child += 1
        self.output = ""
        options = self._options
        self.request(
            "open", name=name, cwd=cwd, fill_cache=fill_cache, fork=options.fork, attributes=options.attributes
        )

    def _fill_cache(self, case: Case, key: str) -> None:
        """asv's `setup_cache`: run once, in a folder that its benchmarks then start in."""
        folder = self._caches[key] = tempfile.mkdtemp(dir=self._folder.name)
        timeout = case.benchmark.get("setup_cache_timeout") or self._options.timeout(case)
        self._send_open(case, folder, timeout, fill_cache=True)
        try:
            self.reply()
            self.end_child()
        except CaseEnded as ended:
            self._caches[key] = CaseEnded(ended.status, f"in setup_cache: {ended.reason}", ended.detail)
