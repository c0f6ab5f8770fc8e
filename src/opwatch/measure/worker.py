"""Runs as a script inside the environment under test, with only the standard library and asv's runner.

The parent imports the benchmarks and forks a child to run them. The child takes over the pipes until it is
told to quit or meets an error, and the parent then reports how it ended. Without fork, the parent is its own child.
Each request is a line of JSON and gets one line in reply.
"""

from __future__ import annotations

import contextlib
import cProfile
import ctypes
import faulthandler
import gc
import importlib
import importlib.metadata
import importlib.util
import json
import math
import os
import pickle
import pkgutil
import signal
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

Message = dict  # Not dict[str, Any], so that an old interpreter can still import this file.

_PR_SET_PDEATHSIG = 1
_SAMPLE_SECONDS = 1e-4


class Channel:
    """Takes the pipes for itself, so that what a benchmark prints goes to the log."""

    def __init__(self) -> None:
        self._requests, self._replies = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def receive(self) -> Message:
        # Unbuffered, because a parent and its child take turns on one pipe.
        line = b""
        while not line.endswith(b"\n"):
            line += os.read(self._requests, 1 << 16) or os._exit(0)
        return json.loads(line)

    def send(self, reply: Message) -> None:
        data = json.dumps(reply).encode() + b"\n"
        while data:
            data = data[os.write(self._replies, data) :]

    def answer(self, action: Callable[..., Message], *args: Any, **kwargs: Any) -> bool:
        try:
            self.send(action(*args, **kwargs))
        except (Exception, SystemExit) as error:
            self.send(_failure(error))
            return False
        return True


def _failure(error: BaseException) -> Message:
    kind = {"WrongAnswer": "wrong", "MemoryError": "out_of_memory", "OutOfMemoryError": "out_of_memory"}
    status = next((kind[c.__name__] for c in type(error).__mro__ if c.__name__ in kind), "failed")
    reason = str(error) if status == "wrong" else f"{type(error).__name__}: {str(error).strip()}"
    return {"error": status, "reason": reason, "detail": traceback.format_exc()}


class OpenCase:
    """One case, set up in this process. Its methods are the requests that a child serves."""

    def __init__(self, benchmark: Any) -> None:
        self._benchmark = benchmark
        self._padding = _shuffle_heap()
        self._cpus: set[int] = set()

    def set_up(self, cwd: str, fill_cache: bool) -> Message:
        benchmark = self._benchmark
        os.chdir(cwd)
        if fill_cache:
            with open("cache.pickle", "wb") as sink:
                pickle.dump(benchmark.do_setup_cache(), sink)
            return {}
        if benchmark.setup_cache_key is not None:
            with open("cache.pickle", "rb") as source:
                benchmark.set_cache(pickle.load(source))
        if tuple(benchmark._current_params) in benchmark._skip_tuples:
            return {"skipped": "listed in skip_params"}
        try:
            # asv's `do_setup` does the same, but keeps the reason for a skip to itself.
            for setup in benchmark._setups:
                setup(*benchmark._build_params())
        except NotImplementedError as error:
            reason = str(error) or "setup raised NotImplementedError"
            return {"skipped": reason, "for_memory": type(error).__name__ == "NoRoom"}
        if benchmark.type == "time" and hasattr(benchmark, "_load_vars"):
            benchmark._load_vars()
        return {}

    def prepare_turns(self, stretch: float | None) -> Message:
        """Samples are asv's: single calls between setups where there is a setup, else batches.

        Returns how many calls a sample should hold, or None where the benchmark fixes that.
        """
        benchmark = self._benchmark
        # An operator runs a batch of its own in each of asv's calls.
        self._clock = _instance_of(benchmark).clock if hasattr(benchmark, "opwatch") else None
        if stretch is not None:
            benchmark.func = _stretched(benchmark.func, benchmark.timer, stretch)
        isolated = benchmark._setups and benchmark._setup_isolates_timed_calls
        self._number = benchmark.number or 1
        make_timer = benchmark._get_interleaved_timer if isolated and self._number > 1 else benchmark._get_timer
        self._timer = make_timer(*benchmark._build_params())
        if self._clock:
            seconds, calls = self._clock.seconds_a_call, self._clock.calls_for(_SAMPLE_SECONDS)
        else:
            seconds, calls = self._sample(), None  # This also starts any thread pool.
            if not isolated and not benchmark.number:
                while (seconds := max(self._sample(), 1e-9)) * self._number < _SAMPLE_SECONDS:
                    self._number = math.ceil(min(10 * self._number, 1.2 * _SAMPLE_SECONDS / seconds))
                calls = self._number
        tasks = "/proc/self/task"
        return {"seconds": seconds, "calls": calls, "threads": len(os.listdir(tasks)) if os.path.isdir(tasks) else 2}

    def agree(self, calls: int | None, cpu: int | None) -> Message:
        """Take the sample size and the core that both sides will use."""
        if calls and self._clock:
            self._clock.batch_size = calls
        elif calls:
            self._number = calls
        if cpu is not None and cpu in os.sched_getaffinity(0):
            self._cpus = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {cpu})
        return {}

    def turn(self, samples: int) -> Message:
        """The first sample meets the caches that the other side left, so it counts only if it is the only one."""
        taken = [self._sample() for _ in range(samples)]
        return {"seconds": statistics.median(taken[1:] or taken)}

    def _sample(self) -> float:
        return self._timer.timeit(self._number) / self._number

    def run(self) -> Message:
        """Measure it as asv does."""
        try:
            return {"result": self._benchmark.do_run()}
        except NotImplementedError as error:
            # An operator raises it only for what is missing, and some metrics learn of that only here.
            if not hasattr(self._benchmark, "opwatch"):
                raise
            return {"skipped": str(error)}

    def profile(self, path: str) -> Message:
        self._benchmark.do_profile(path)
        return {}

    def profile_calls(self, calls: int, path: str) -> Message:
        """Like `profile`, but of many calls, with any setup between them left out."""
        benchmark, profiler = self._benchmark, cProfile.Profile()
        if self._clock:
            self._clock.batch_size, calls = calls, 1
        for _ in range(calls):
            benchmark.redo_setup()
            profiler.runcall(benchmark.func, *benchmark._build_params())
        profiler.dump_stats(path)
        return {"import_path": [*sys.path, os.path.dirname(sys.argv[1]), os.path.dirname(os.path.dirname(sys.argv[2]))]}

    def dispatches(self, path: str) -> Message:
        found = _instance_of(self._benchmark).dispatches(self._benchmark.opwatch["pass"], path) if self._clock else {}
        return {"dispatches": found}

    def close(self) -> Message:
        self._benchmark.do_teardown()
        if self._cpus:
            os.sched_setaffinity(0, self._cpus)
        sys.stdout.flush()
        return {}


def _instance_of(benchmark: Any) -> Any:
    return getattr(benchmark.func, "__self__", None)


def _stretched(function: Callable[..., Any], clock: Callable[[], float], factor: float) -> Callable[..., None]:
    def slower(*params: Any) -> None:
        start = clock()
        function(*params)
        end = start + factor * (clock() - start)
        while clock() < end:
            pass

    vars(slower)["__self__"] = getattr(function, "__self__", None)
    return slower


def _shuffle_heap() -> list[bytes]:
    """Where arrays fall in cache lines and pages moves timings. Left fixed, that would pass for a change."""
    return [bytes(600 + 16 * size) for size in os.urandom(8)]


def _load(root: str, name: str, attributes: Message | None = None) -> Any:
    from asv_runner.discovery import get_benchmark_from_name

    benchmark = get_benchmark_from_name(root, name, extra_params=attributes)
    getattr(_instance_of(benchmark), "before_fork", lambda: None)()
    return benchmark


def _serve_cases(channel: Channel, root: str, request: Message) -> None:
    from asv_runner._aux import set_cpu_affinity_from_params
    from asv_runner.benchmarks.mark import SkipNotImplemented

    case = None

    def act(op: str, **arguments: Any) -> Message:
        nonlocal case
        if op == "open":
            set_cpu_affinity_from_params(arguments["attributes"])
            case = OpenCase(_load(root, arguments["name"], arguments["attributes"]))
            return case.set_up(arguments["cwd"], arguments["fill_cache"])
        try:
            return getattr(case, op)(**arguments)
        except SkipNotImplemented as error:
            return {"skipped": str(error)}

    while request["op"] != "quit" and channel.answer(act, **request):
        request = channel.receive()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


def _open(channel: Channel, root: str, request: Message) -> None:
    # Here too, so that later children find it imported. The child reports any error.
    with contextlib.suppress(Exception, SystemExit):
        _load(root, request["name"])
    sys.stdout.flush()
    gc.freeze()  # A collection in the child would copy every page of the parent's.
    child = os.fork() if request["fork"] else 0
    if child == 0:
        _die_with_parent()
        # If memory runs out, Linux should take this case, not the run or someone else's job.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
        _serve_cases(channel, root, request)
    _, status = os.waitpid(child, 0)
    channel.send({"exit": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)})


def _describe(root: str) -> Message:
    """As asv's discovery, except that a file that can't be imported costs only its own benchmarks."""
    from asv_runner import discovery

    broken = {}

    def importable(name: str, ignore_import_errors: bool = False) -> Iterator[Any]:
        try:
            module = importlib.import_module(name)
        except (Exception, SystemExit) as error:
            broken[name.partition(".")[2]] = _failure(error)["reason"]
            return
        yield module
        for found in pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}."):
            yield from importable(found.name)

    stock, discovery.disc_modules = discovery.disc_modules, importable
    try:
        found = list(discovery.disc_benchmarks(root))
    finally:
        discovery.disc_modules = stock
    plain = (str, int, float, list, dict, bool)
    public = [{k: v for k, v in vars(b).items() if isinstance(v, plain) and k[0] != "_"} for b in found]
    return {"benchmarks": list({entry["name"]: entry for entry in public}.values()), "broken": broken}


def _packages() -> Message:
    # Reversed, so that a build in front of the environment wins.
    found = reversed(list(importlib.metadata.distributions()))
    versions = {str(one.metadata["Name"]).lower(): one.version for one in found}
    return {"packages": {**versions, "asv_runner": sys.argv[3]}}


def _die_with_parent() -> None:
    """An idle worker sees its pipe close, but a hanging one would outlive a killed host."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _import_runner(init_file: str) -> None:
    """The host's copy, so that every environment times alike and none has to have it."""
    spec = importlib.util.spec_from_file_location("asv_runner", init_file)
    assert spec is not None and spec.loader is not None
    sys.modules["asv_runner"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["asv_runner"])


def main() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(os.path.abspath(__file__))]
    root = sys.argv[1]
    _die_with_parent()
    channel = Channel()
    faulthandler.enable()
    _import_runner(sys.argv[2])
    from asv_runner._aux import update_sys_path

    update_sys_path(root)
    while True:
        request = channel.receive()
        # Any other request was meant for a child that has died, and its exit is the reply.
        if request["op"] == "open":
            _open(channel, root, request)
        elif request["op"] == "describe":
            channel.answer(_describe, root)
        elif request["op"] == "load":
            channel.answer(lambda name: {"loaded": _load(root, name).name}, request["name"])
        elif request["op"] == "coverage":
            channel.answer(lambda: importlib.import_module(f"{os.path.basename(root)}._harness.coverage").report())
        elif request["op"] == "packages":
            channel.answer(_packages)


if __name__ == "__main__":
    main()
