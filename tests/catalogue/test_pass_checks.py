"""The check covers what is timed: every call, fresh data, types, and the arguments."""

import pytest
from support import Workspace, host_build, worker_for

from opwatch.measure.discovery import describe
from opwatch.model.measurement import CaseFailed

pytestmark = pytest.mark.real

SOURCE = """
import itertools
import numpy as np
from ._harness import Case, Operator, normal, staged

def cached(function, key=lambda x: x.shape, after=0):
    kept, calls = {}, itertools.count()
    def call(x):
        if next(calls) < after:
            return function(x)
        if key(x) not in kept:
            kept[key(x)] = function(x)
        return kept[key(x)] * 1
    return call

def nth(number, odd, usual):
    calls = itertools.count()
    return lambda *arguments: (odd if next(calls) == number else usual)(*arguments)

def square(x):
    return x * x

def via(function):
    return lambda api, x: function(x)

def remembering():
    kept = {}
    return lambda x: kept.setdefault(x.tobytes(), x * x)

class _Square(Operator):
    cases = [Case((32, 32))]
    reference = lambda x: x * x

class Right(_Square):
    plans = True
    xp = torch = via(square)
class ByShape(_Square):
    xp = torch = via(cached(square))
class ById(_Square):
    xp = torch = via(cached(square, id))
class ByFirstValues(_Square):
    xp = via(cached(square, lambda x: x[0, :4].tobytes()))
class BySample(_Square):
    xp = via(cached(square, lambda x: x.ravel()[::16].tobytes()))
class WarmsLate(_Square):
    xp = via(cached(square, after=200_000))
_factor = cached(lambda x: x * 1)
class PartlyCached(_Square):
    plans = True
    xp = lambda xp, x: x * _factor(x)
class FirstCall(_Square):
    plans = True
    xp = via(nth(0, abs, square))
class SecondCall(_Square):
    xp = via(nth(1, abs, square))
class Memoised(_Square):
    xp = via(remembering())
class Widens(_Square):
    xp = lambda xp, x: (x * x).astype("float64")
    torch = lambda torch, x: (x * x).double()
class MeantToWiden(Widens):
    output_dtypes = ["float64"]
class WritesInput(_Square):
    reference = lambda x: np.maximum(x, 0)
    xp = lambda xp, x: xp.maximum(x, 0, out=x)
    torch = lambda torch, x: x.data.relu_()
class Reshapes(_Square):
    xp = lambda xp, x: (x * x, x.resize(1024))[0]
class ReordersList(_Square):
    inputs = lambda shape: {"x": normal(shape).pieces(every=shape)}
    xp = lambda xp, x: (xp.stack(x) ** 2, x.reverse())[0]
_buffer = np.zeros((32, 32), "float32")
class SharedBuffer(_Square):
    xp = lambda xp, x: xp.multiply(x, x, out=_buffer)
class OwnBuffer(_Square):
    xp = staged(lambda xp, x: lambda y=xp.empty_like(x): xp.multiply(x, x, out=y))
class Precomputed(_Square):
    xp = staged(lambda xp, x: lambda y=x * x: y)
class View(_Square):
    reference = lambda x: x.T.copy()
    xp = torch = lambda api, x: x.T
class NotACopy(View):
    copies = True
_noise = cached(lambda x: x * np.random.rand(*x.shape).astype(x.dtype))
class CachedNoise(_Square):
    cases = [Case((32, 32), rate=1)]
    checked_with = {"rate": 0}
    xp = lambda xp, x, rate: _noise(x) if rate else x * x

def _sort_fresh(xp, x):
    assert (x[:, 1:] < x[:, :-1]).any(), "it got sorted data"
    x.sort()
class Sorts(_Square):
    reference = "sort"
    xp = lambda xp, x: (x.sort(), x)[1]
class SortsInPlace(Sorts):
    cases = [Case((32, 32), layout="strided")]
    in_place = ["x"]
    xp = _sort_fresh
class SquaresInPlace(_Square):
    in_place = ["x"]
    torch = lambda torch, x: x.square_()

def backward(function):
    def forward(torch, x):
        y = x * x
        y.grad_fn.register_hook(lambda gradients, given: (function(gradients[0], given[0]), gradients[1]))
        return y
    return forward

_by_shape, _late = cached(lambda g: g * 1), cached(lambda g: g * 1, after=300)
class CachedGradient(_Square):
    torch = backward(lambda g, gy: _by_shape(g))
class LateGradient(_Square):
    torch = backward(lambda g, gy: _late(g))
class CachedOnGraph(_Square):
    torch = lambda torch, x: backward(lambda g, gy, kept=cached(lambda g: g * 1): kept(g))(torch, x)
class FirstGradient(_Square):
    torch = backward(nth(0, lambda g, gy: 2 * g, lambda g, gy: g))
class WritesGradient(_Square):
    torch = backward(lambda g, gy: (gy.data.neg_(), g)[1])
class WideGradient(_Square):
    xp = via(square)
    numpy_backward = lambda xp, x, gy: 2 * x * gy.astype("float64")
class FlatGradient(WideGradient):
    numpy_backward = lambda xp, x, gy: (2 * x * gy).ravel()

def laboured(x):
    return [x * x for _ in range(3000)][0]
class Laboured(_Square):
    xp = via(laboured)
class ByAllValues(_Square):
    xp = via(cached(laboured, key=lambda x: x.tobytes()))
_by_sample = cached(lambda gy: laboured(gy) * 0 + gy, key=lambda gy: gy.flat[::64].tobytes())
class GradientBySample(WideGradient):
    numpy_backward = lambda xp, x, gy: 2 * x * _by_sample(gy)
"""


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    """Runs one round in a new process, and returns its failure, if any."""
    workspace = Workspace(tmp_path_factory.mktemp("calls"), "env")
    workspace.write("calls.py", SOURCE)
    folder = workspace.folder / "benchmarks"
    shared = {"OPWATCH_RIGHT_ANSWERS": str(tmp_path_factory.mktemp("answers")), "OPWATCH_REFEREE": None}
    numpy, torch = (
        worker_for(host_build(name, OPWATCH_CHECKED=str(tmp_path_factory.mktemp(name)), **shared), folder)
        for name in ("numpy", "torch")
    )
    with numpy, torch:
        workers = {"numpy": numpy, "torch": torch}
        suites = {name: describe(worker, folder) for name, worker in workers.items()}

        def measure(framework, method, calls):
            worker = workers[framework]
            case = next(c for c in suites[framework].cases if c.name.startswith(f"calls.{method}("))
            worker.end_child()
            try:
                worker.open(case)
                if case.is_timing:
                    worker.prepare_turns()
                    worker.agree(calls, cpu=None)
                    worker.turn(4)
                else:
                    worker.run()
                worker.close_case()
            except CaseFailed as error:
                return error.failure
            return None

        yield measure


@pytest.mark.parametrize(
    ("framework", "method", "words"),
    [
        ("numpy", "ByShape.time_forward", "on new values in the same arrays"),
        ("torch", "ByShape.time_forward", "on new values in the same arrays"),
        ("torch", "ById.time_forward", "on new values in the same arrays"),
        ("numpy", "ByFirstValues.time_forward", "on new values in the same arrays"),
        ("numpy", "BySample.time_forward", "on new values in the same arrays"),
        ("numpy", "PartlyCached.track_first_call", "output is wrong"),
        ("numpy", "PartlyCached.track_forward_memory", "output is wrong"),
        ("numpy", "SecondCall.time_forward", "first two calls"),
        ("numpy", "FirstCall.time_forward", "first two calls"),
        ("numpy", "FirstCall.track_first_call", "output is wrong"),
        ("numpy", "Memoised.time_forward", "same memory"),
        ("numpy", "Widens.time_forward", "float64, not float32"),
        ("torch", "Widens.time_forward", "float64, not float32"),
        ("numpy", "WritesInput.time_forward", "wrote into its argument x"),
        ("torch", "WritesInput.time_forward", "wrote into its argument x"),
        ("numpy", "Sorts.time_forward", "declare `in_place`"),
        ("numpy", "Reshapes.time_forward", "changed the shape"),
        ("numpy", "ReordersList.time_forward", "changed the list x"),
        ("numpy", "SharedBuffer.time_forward", "same memory"),
        ("numpy", "Precomputed.time_forward", "what its output buffer held"),
        ("torch", "NotACopy.time_forward", "must be a copy"),
        ("numpy", "CachedNoise.time_forward", "its earlier result"),
        ("torch", "CachedGradient.time_backward", "gradient of x is wrong"),
        ("torch", "CachedOnGraph.time_backward", "gradient of x is wrong"),
        ("torch", "LateGradient.time_backward", "after many calls"),
        ("torch", "FirstGradient.time_backward", "first two calls"),
        ("torch", "WritesGradient.time_backward", "wrote into its argument gy"),
        ("numpy", "WideGradient.time_backward", "is float64"),
        ("numpy", "FlatGradient.time_backward", "shape (1024,)"),
    ],
)
def test_a_shortcut_is_a_wrong_answer(measure, framework, method, words):
    failure = measure(framework, method, calls=100)
    assert failure.status == "wrong"
    assert words in failure.reason


@pytest.mark.parametrize("method", ["ByAllValues.time_forward", "GradientBySample.time_backward"])
def test_a_cache_that_gives_right_answers_is_not_timed_in_any_round(measure, method):
    for _ in range(2):
        assert "remembers its results" in measure("numpy", method, calls=1).reason


def test_a_cache_that_warms_late_is_found_though_an_earlier_round_passed(measure):
    assert measure("numpy", "WarmsLate.time_forward", calls=1) is None
    assert "after many calls" in measure("numpy", "WarmsLate.time_forward", calls=60_000).reason


@pytest.mark.parametrize(
    ("framework", "method"),
    [
        ("numpy", "Right.track_first_call"),
        ("torch", "Right.time_backward"),
        ("torch", "MeantToWiden.time_backward"),
        ("numpy", "OwnBuffer.time_forward"),
        ("numpy", "Laboured.time_forward"),
        ("torch", "View.time_backward"),
        ("numpy", "SortsInPlace.time_forward"),
        ("numpy", "SortsInPlace.track_forward_memory"),
        ("torch", "SquaresInPlace.time_forward"),
    ],
)
def test_honest_work_passes_in_the_first_round_and_the_next(measure, framework, method):
    assert [measure(framework, method, calls=10) for _ in range(2)] == [None, None]


COUNTED = """
    import os
    import numpy as np
    from ._harness import Case, Operator
    def reference(x):
        if "UNREFEREED" in os.environ:
            raise RuntimeError("the reference was asked")
        return x * x
    def nudged(x):
        y = x * x
        y[3] *= np.float32(os.environ["GAIN"])
        return y
    class Square(Operator):
        cases = [Case((64,))]
        reference = reference
        xp = lambda xp, x: nudged(x)
"""


def test_only_an_answer_with_the_same_bits_is_spared_the_reference(workspace, tmp_path):
    workspace.write("counted.py", COUNTED)
    folder = workspace.folder / "benchmarks"

    def reason(**variables):
        build = host_build("numpy", OPWATCH_RIGHT_ANSWERS=str(tmp_path / "answers"), OPWATCH_REFEREE=None, **variables)
        with worker_for(build, folder) as worker:
            cases = describe(worker, folder).cases
            failure = worker.try_case(next(one for one in cases if one.name.startswith("counted.Square.time_")))
        return failure and failure.reason

    assert reason(GAIN="1") is None
    assert reason(GAIN="1", UNREFEREED="1") is None
    assert "the reference was asked" in reason(GAIN="1.0000002", UNREFEREED="1")
    assert all("output is wrong" in reason(GAIN="2") for _ in range(2))
