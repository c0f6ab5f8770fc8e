"""The parent process: it answers questions about the suite, and forks a child to run cases."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import os
import sys
from collections.abc import Iterator, Sequence

from ...asv_compat import runner
from ...contract import envvars
from ...contract.messages import BrokenModule, Coverage, Description, Launch, Watch
from ...contract.orphans import die_with_parent
from ...contract.requests import EXIT_CODE, ParentRequests, Request
from . import breakpoints
from .channel import Channel, failure_from
from .child import load, serve_cases
from .tracer import Tracer


def serve(root: str, runner_version: str) -> None:
    die_with_parent()
    channel, parent = Channel(), Parent(root, runner_version)
    faulthandler.enable()
    runner.add_to_import_path(root)
    while True:
        request = channel.receive()
        # Any other request was meant for a child that has died. The message about its exit serves as the reply.
        if request.name == "open":
            _run_child(channel, root, request)
        elif hasattr(ParentRequests, request.name):
            channel.answer(lambda one: one.put_to(parent), request)


def _run_child(channel: Channel, root: str, request: Request) -> None:
    launch = Launch(request.arguments["launch"])
    # A traced case must do its own imports, where the tracer sees them.
    if launch == Launch.FORK_AFTER_IMPORT and not request.arguments["watch"]:
        # Loaded here too, so that later children find it imported. The child reports any error.
        with contextlib.suppress(Exception, SystemExit):
            load(root, request.arguments["name"])
    sys.stdout.flush()
    gc.freeze()  # Otherwise a garbage collection in the child would copy all of the parent's pages.
    child = os.fork()
    if child == 0:
        serve_cases(channel, root, request)
    _, status = os.waitpid(child, 0)
    channel.send(EXIT_CODE, -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Importing and listing make many objects, and little garbage."""
    usual = gc.get_threshold()
    seldom = (200_000, *usual[1:])
    gc.set_threshold(*seldom)
    try:
        yield
    finally:
        # A benchmark's file may have set its own.
        if gc.get_threshold() == seldom:
            gc.set_threshold(*usual)


class Parent(ParentRequests):
    def __init__(self, root: str, runner_version: str) -> None:
        self._root, self._suite = root, os.path.basename(root)
        self._runner_version = runner_version

    @_collecting_seldom()
    def describe(self, *, only_modules: Sequence[str] | None, watch: Watch | None) -> Description:
        root, broken = self._root, []

        def note_broken(module: str, error: BaseException) -> None:
            path = os.path.join(*module.split("."))
            file = os.path.join(path, "__init__.py") if os.path.isdir(os.path.join(root, path)) else f"{path}.py"
            needs_build = isinstance(error, (ImportError, AttributeError))
            broken.append(BrokenModule(module, file, failure_from(error).reason, needs_build))

        if watch is None:
            benchmarks, imports = runner.discover(root, note_broken, only_modules), None
        else:
            tracer = Tracer(watch)
            benchmarks = tracer.run(lambda: runner.discover(root, note_broken, only_modules))
            imports = tracer.imports(root)
            breakpoints.remove_all()
        # The files of another harness are not modules of the suite.
        broken += getattr(sys.modules.get(self._suite), "opwatch_broken_files", list)()
        return Description(benchmarks, broken, _is_safe_to_fork(), imports)

    @_collecting_seldom()
    def import_all(self, *, only_modules: Sequence[str] | None) -> Description:
        list(runner.importable_modules(self._suite, lambda module, error: None, only_modules))
        return Description([], [], _is_safe_to_fork())

    @_collecting_seldom()
    def load(self, *, name: str | None) -> None:
        if name:
            load(self._root, name)

    def coverage(self) -> Coverage:
        return importlib.import_module(f"{self._suite}._harness.asv.coverage").report()

    def packages(self) -> dict[str, str]:
        # Imported late, because it would take a tenth of every worker's start.
        import importlib.metadata

        # Reversed, so that a package in the build overrides one of the same name in the environment.
        found = reversed(list(importlib.metadata.distributions()))
        versions = {str(one.metadata["Name"]).lower(): str(one.version) for one in found}
        # Reports know a library by its import name, which may differ from its distribution's.
        if (library := os.environ.get(envvars.LIBRARY)) and (build := os.environ.get(envvars.BUILD)):
            for one in importlib.metadata.distributions(path=[build]):
                versions[library] = versions.pop(str(one.metadata["Name"]).lower())
        return {**versions, "asv_runner": self._runner_version}


def _is_safe_to_fork() -> bool:
    """Whether the imports have started no thread or process that a forked child would lack. CUDA starts threads."""
    # Some thread pools, such as OpenBLAS's, shut down at a fork and start again on demand.
    child = os.fork() or os._exit(0)
    os.waitpid(child, 0)
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return len(os.listdir("/proc/self/task")) == 1
    return False
