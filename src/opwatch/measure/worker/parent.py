"""The parent process: it answers questions about the suite, and forks a child to run cases."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import importlib
import os
import sys

from ...asv_compat import runner
from .channel import Channel, Message, failure_from
from .child import die_with_parent, load, serve_cases
from .tracer import Tracer


def serve(root: str, runner_version: str) -> None:
    die_with_parent()
    channel = Channel()
    faulthandler.enable()
    runner.add_to_import_path(root)
    while True:
        request = channel.receive()
        # Any other request was meant for a child that has died. The message about its exit serves as the reply.
        if request["op"] == "open":
            _run_child(channel, root, request)
        elif request["op"] == "describe":
            channel.answer(_describe, root, request["watch"], request["only_modules"])
        elif request["op"] == "import_all":
            channel.answer(_import_all, root, request["only_modules"])
        elif request["op"] == "load":
            channel.answer(_preload, root, request["name"])
        elif request["op"] == "coverage":
            channel.answer(_coverage, root)
        elif request["op"] == "packages":
            channel.answer(_packages, runner_version)


def _run_child(channel: Channel, root: str, request: Message) -> None:
    # A traced case must do its own imports, where the tracer sees them.
    if request["launch"] == "fork_after_import" and not request["watch"]:
        # Loaded here too, so that later children find it imported. The child reports any error.
        with contextlib.suppress(Exception, SystemExit):
            load(root, request["name"])
    sys.stdout.flush()
    gc.freeze()  # Otherwise a garbage collection in the child would copy all of the parent's pages.
    child = 0 if request["launch"] == "no_fork" else os.fork()
    if child == 0:
        serve_cases(channel, root, request)
    _, status = os.waitpid(child, 0)
    channel.send({"exit_code": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)})


def _preload(root: str, name: str | None) -> Message:
    if name:
        load(root, name)
    return {}


def _import_all(root: str, only_modules: list[str] | None) -> Message:
    """Like `_describe`, but it lists nothing."""
    list(runner.importable_modules(os.path.basename(root), lambda module, error: None, only_modules))
    return {"benchmarks": [], "broken": [], "is_safe_to_fork": _is_safe_to_fork()}


def _describe(root: str, watch: Message | None, only_modules: list[str] | None) -> Message:
    broken = []

    def note_broken(module: str, error: BaseException) -> None:
        path = os.path.join(*module.split("."))
        file = os.path.join(path, "__init__.py") if os.path.isdir(os.path.join(root, path)) else f"{path}.py"
        needs_build = isinstance(error, (ImportError, AttributeError))
        reason = failure_from(error)["reason"]
        broken.append({"module": module, "file": file, "reason": reason, "needs_build": needs_build})

    imports = None
    if watch is None:
        benchmarks = runner.discover(root, note_broken, only_modules)
    else:
        tracer = Tracer(watch)
        benchmarks = tracer.run(lambda: runner.discover(root, note_broken, only_modules))
        imports = tracer.imports(root)
    return {"benchmarks": benchmarks, "broken": broken, "is_safe_to_fork": _is_safe_to_fork(), "imports": imports}


def _is_safe_to_fork() -> bool:
    """Whether the imports have started no thread or process that a forked child would lack. CUDA starts threads."""
    if sys.platform != "linux":
        return False
    # Some thread pools, such as OpenBLAS's, shut down at a fork and start again on demand.
    child = os.fork() or os._exit(0)
    os.waitpid(child, 0)
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return len(os.listdir("/proc/self/task")) == 1
    return False


def _coverage(root: str) -> Message:
    return importlib.import_module(f"{os.path.basename(root)}._harness.coverage").report()


def _packages(runner_version: str) -> Message:
    # Imported late, because it would take a tenth of every worker's start.
    import importlib.metadata

    # Reversed, so that a package in the build overrides one of the same name in the environment.
    found = reversed(list(importlib.metadata.distributions()))
    versions = {str(one.metadata["Name"]).lower(): str(one.version) for one in found}
    # Reports know a library by its import name, which may differ from its distribution's.
    if (library := os.environ.get("OPWATCH_LIBRARY")) and (build := os.environ.get("OPWATCH_BUILD")):
        for one in importlib.metadata.distributions(path=[build]):
            versions[library] = versions.pop(str(one.metadata["Name"]).lower())
    return {"packages": {**versions, "asv_runner": runner_version}}
