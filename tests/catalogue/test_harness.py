"""What the harness does for an operator's author: checks, skips, the clock and series versions."""

import pytest
from support import SUITE, Workspace, host_build, run_in, worker_for

from opwatch.measure.discovery import describe, describe_build

pytestmark = pytest.mark.real

HEADER = """
import numpy as np
from ._harness import Case, Operator, normal
class _Base(Operator):
    cases = [Case((32, 32))]
    reference = lambda x: x * x
"""

FAULTS = """
from ._frameworks.torch import companion
from .activation import Tanh
def _raise(error):
    raise error
def _with_gradient(torch, x, gradient):
    return (x * x).detach() + (gradient - gradient.detach())
class Right(_Base):
    torch = lambda torch, x: x * x
class Zeros(_Base):
    torch = lambda torch, x: x * 0
class OneElement(_Base):
    torch = lambda torch, x: x * x + 0.01 * (torch.arange(1024).reshape(32, 32) == 77)
class NotANumber(_Base):
    torch = lambda torch, x: x * float("nan")
class Shape(_Base):
    torch = lambda torch, x: (x * x)[None]
class Gradient(_Base):
    torch = lambda torch, x: _with_gradient(torch, x, 1.01 * x * x)
class NoGradient(_Base):
    inputs = lambda shape: {"x": normal(shape), "w": normal(shape)}
    reference = lambda x, w: x * w
    torch = lambda torch, x, w: x * w.detach()
class Layout(_Base):
    cases = [Case((2, 3, 4, 4), layout="channels_last")]
    keeps_layout = True
    torch = lambda torch, x: (x * x).contiguous()
class Random(_Base):
    cases = [Case((32, 32), rate=0.5)]
    checked_with = {"rate": 0.0}
    torch = lambda torch, x, rate: torch.nn.functional.dropout(x * x, rate)
class MissingFunction(_Base):
    torch = lambda torch, x: torch.no_such_function(x)
class MissingKeyword(_Base):
    torch = lambda torch, x: torch.nn.functional.relu(x, brand_new=True)
class MissingByName(_Base):
    torch = "no_such_function"
class Later(MissingFunction):
    since = {"torch": "2.999"}
class TypoInReference(Tanh):
    reference = lambda x: np.tanhh(x)
class NoCompanion(_Base):
    torch = lambda torch, x: companion("no_such_package").square(x)
class Unimplemented(_Base):
    torch = lambda torch, x: _raise(NotImplementedError("no kernel"))
class FrameworkBug(_Base):
    torch = lambda torch, x: torch.nn.functional.softmax(None, 0)
class Huge(_Base):
    cases = [Case((10**6, 10**6))]
    torch = lambda torch, x: x * x
"""


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("faults"), "env")
    workspace.write("faults.py", HEADER + FAULTS)
    folder = workspace.folder / "benchmarks"
    with worker_for(host_build("torch", CUDA_VISIBLE_DEVICES=""), folder) as worker:
        cases = [case for case in describe(worker, folder).cases if case.name.startswith("faults.")]
        yield lambda name, direction="forward", device="cpu": worker.try_case(
            next(c for c in cases if f".{name}.time_{direction}" in c.name and c.device == device)
        )


@pytest.mark.parametrize(
    ("name", "direction", "status", "words"),
    [
        ("Zeros", "forward", "wrong", "but the reference is"),
        ("Zeros", "backward", "wrong", "output is wrong"),
        ("OneElement", "forward", "wrong", "1 of 1024 places: at (2, 13)"),
        ("NotANumber", "forward", "wrong", "it is nan"),
        ("Shape", "forward", "wrong", "shape (1, 32, 32)"),
        ("Gradient", "backward", "wrong", "the gradient of x is wrong"),
        ("NoGradient", "backward", "wrong", "no gradient for w"),
        ("Layout", "forward", "wrong", "is not channels_last"),
        ("MissingFunction", "forward", "skipped", "no_such_function"),
        ("MissingKeyword", "forward", "skipped", "declare `since`"),
        ("MissingByName", "forward", "skipped", "no_such_function"),
        ("Later", "forward", "skipped", "it came with torch 2.999"),
        ("TypoInReference", "forward", "failed", "tanhh"),
        ("NoCompanion", "forward", "skipped", "can't be imported"),
        ("Unimplemented", "forward", "failed", "NotImplementedError: no kernel"),
        ("FrameworkBug", "forward", "failed", "AttributeError"),
        ("Huge", "forward", "skipped", "GB of host memory"),
    ],
)
def test_what_is_wrong_fails_and_what_is_missing_skips(faults, name, direction, status, words):
    failure = faults(name, direction)
    assert (failure.status, failure.may_be_typo) == (status, name.startswith("Missing"))
    assert words in failure.reason


@pytest.mark.parametrize(
    ("name", "direction"),
    [("Right", "forward"), ("Right", "backward"), ("Gradient", "forward"), ("Random", "backward")],
)
def test_what_is_right_passes(faults, name, direction):
    assert faults(name, direction) is None


def test_a_missing_device_skips(faults):
    failure = faults("Right", device="cuda")
    assert (failure.status, "CUDA" in failure.reason) == ("skipped", True)


STOCK_RUNNER = """
    import json, os, cupy
    from asv_runner.discovery import get_benchmark_from_name
    benchmark = get_benchmark_from_name(os.path.abspath("benchmarks"), "activation.Tanh.time_forward-0")
    assert not benchmark.do_setup()
    before = dict(vars(cupy.state))
    samples = benchmark.do_run()["samples"]
    counts = {name: getattr(cupy.state, name) - before[name] for name in ("launches", "waits", "host_copies")}
    print(json.dumps({"samples": samples, **counts}))
"""


def test_the_clock_waits_for_an_asynchronous_device():
    seen = run_in(host_build("cupy", SIMULATED_KERNEL_SECONDS="0.004"), STOCK_RUNNER)
    assert min(seen["samples"]) >= 0.004
    assert seen["host_copies"] == 0


def test_short_operators_run_in_batches_with_two_waits_each():
    seen = run_in(host_build("cupy"), STOCK_RUNNER)
    assert seen["waits"] == 2 * len(seen["samples"])
    assert seen["launches"] >= 3 * len(seen["samples"])


@pytest.mark.parametrize(
    ("variables", "words"),
    [({"CUDA_VISIBLE_DEVICES": ""}, "no CUDA device"), ({"SIMULATED_FREE_BYTES": "1000"}, "device memory")],
)
def test_a_hidden_or_full_gpu_skips(variables, words):
    with worker_for(host_build("cupy", **variables)) as worker:
        failure = worker.try_case(next(c for c in describe(worker, SUITE).cases if c.is_timing))
    assert (failure.status, words in failure.reason) == ("skipped", True)


def test_a_check_is_paid_once_for_each_build(workspace, tmp_path):
    log = tmp_path / "references"
    noting = f"lambda x: (print(file=open({str(log)!r}, 'a')), x * x)[1]"
    workspace.write("mine.py", f"{HEADER}class Mine(_Base):\n    reference = {noting}\n    xp = lambda xp, x: x * x\n")
    folder = workspace.folder / "benchmarks"
    for build in ("one", "one", "two"):
        (tmp_path / build).mkdir(exist_ok=True)
        with worker_for(host_build("numpy", OPWATCH_CHECKED=str(tmp_path / build)), folder) as worker:
            assert worker.try_case(next(c for c in describe(worker, folder).cases if "Mine.time" in c.name)) is None
    assert log.read_text() == "\n\n"


DECLARED = """
SCALE = 2
def _helper(x):
    return x * SCALE
class Mine(_Base):
    cases = [Case((32, 32))]
    inputs = lambda shape: {"x": normal(shape)}
    torch = lambda torch, x: _helper(x)
    chainer = lambda F, x: F.relu(x)
"""


@pytest.mark.parametrize(
    ("old", "new", "keeps"),
    [
        ("def _helper(x):", "# A comment.\n\n\ndef _helper(x):\n    'A docstring.'", True),
        ("x: _helper(x)", "x: (\n        _helper( x )\n    )", True),
        ("[Case((32, 32))]\n    inputs", "[Case((8, 8), layout='strided'), Case((32, 32))]\n    inputs", True),
        ("F.relu(x)", "F.tanh(x)", True),
        ("x: _helper(x)", "x: _helper(x) + 1", False),
        ("x * SCALE", "SCALE * x", False),
        ("SCALE = 2", "SCALE = 3", False),
        ("normal(shape)", "normal(shape, 2)", False),
        ("    chainer =", "    number = 5\n    chainer =", False),
    ],
)
def test_a_series_ends_when_its_work_changes_and_only_then(workspace, old, new, keeps):
    def series(code):
        workspace.write("mine.py", HEADER + code)
        build = host_build("torch", OPWATCH_DESCRIBE_ONLY="1", PYTHONDONTWRITEBYTECODE="1")
        cases = describe_build(build, workspace.folder / "benchmarks").cases
        return {(case.name, case.version) for case in cases if case.name.startswith("mine.")}

    assert old in DECLARED
    before, after = series(DECLARED), series(DECLARED.replace(old, new))
    assert before <= after if keeps else before.isdisjoint(after)


def test_operators_never_share_a_version():
    benchmarks = describe_build(host_build("chainer", OPWATCH_DESCRIBE_ONLY="1"), SUITE).benchmarks
    assert len({benchmark.version for benchmark in benchmarks}) == len(benchmarks)
    assert all("opwatch" in benchmark.asv_entry for benchmark in benchmarks)
