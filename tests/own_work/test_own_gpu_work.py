"""`gpu_time` and the watch for a user's own code and recorded cases, on the simulated GPU."""

import pytest
from own_work_support import Desk
from support import SIMULATED_CUDA

pytestmark = pytest.mark.real

KERNEL = 0.001
# The head's kernels take three times as long.
SLOWER_KERNELS = "import cupy\ncupy.KERNEL_SECONDS *= 3"
# Every fourth call takes the host long, and then launches four more kernels. Each call also changes its data.
STEP = """
import itertools, time
import cupy, numpy
x, count = numpy.ones(8), itertools.count()
def step():
    assert x[0] == 1
    cupy.add(x, x, out=x)
    if next(count) % 4 == 3:
        time.sleep(0.005)
        for _ in range(4):
            cupy.square(x)
"""
# The simulated CuPy makes a function only when it is asked for, and recording wraps those that are there.
SQUARES = """
import cupy, numpy
cupy.square, x = cupy.square, numpy.ones(8)
def step():
    return cupy.square(cupy.square(x))
"""


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return Desk.two_environments(tmp_path_factory.mktemp("sides"), "cupy", SLOWER_KERNELS)


@pytest.fixture
def desk(tmp_path, sides, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", SIMULATED_CUDA)
    monkeypatch.setenv("SIMULATED_KERNEL_SECONDS", str(KERNEL))
    monkeypatch.setenv("SIMULATED_HOT_READINGS", "1")
    return Desk(tmp_path / "desk", sides)


def assert_first_round_was_discarded(report):
    seen = report["setups"][0]["gpu_conditions"]
    assert (seen["throttling"], seen["discarded_rounds"]) == (["heat"], 1)
    assert all("gpu_conditions" in case and "throughput" not in case for case in report["cases"])


def test_gpu_time_of_a_function_has_whole_cycles_and_neither_the_host_nor_the_restoring(desk):
    desk.write("f.py", STEP)
    report = desk.compare("--script", "f.py:step", "--metric", "gpu_time", expect=1)
    (case,) = report["cases"]
    assert case["base_value"] == pytest.approx(2 * KERNEL, rel=0.01)
    assert {one["name"] for one in case["profile"]} == {"cupy_add", "cupy_square"}
    assert_first_round_was_discarded(report)


@pytest.mark.slow
def test_a_statement_that_leaves_the_gpu_alone_has_no_gpu_time(desk):
    desk.run("compare", *desk.sides, "--setup", "import cupy", "--stmt", "1 + 1", "--metric", "gpu_time", expect=2)
    assert "none has --metric gpu_time (there is time)" in desk.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ending"),
    [("s.py", "for _ in range(10): step()"), ("test_s.py", "def test_step(benchmark): benchmark(step)")],
)
def test_whole_scripts_and_suites_are_watched(desk, name, ending):
    desk.write(name, SQUARES + ending)
    report = desk.compare("--script", name, expect=1)
    assert [case["metric"] for case in report["cases"]] == ["time"]
    assert_first_round_was_discarded(report)


@pytest.mark.parametrize("metric", ["time", pytest.param("gpu_time", marks=pytest.mark.slow)])
def test_operators_are_replayed_once_and_by_the_functions_clock(desk, metric):
    desk.write("f.py", SQUARES)
    report = desk.compare("--script", "f.py:step", "--by-operator", "--metric", metric, expect=1)
    (square,) = report["operators"]
    # Only the device's clock leaves out the launch.
    assert (square["base_seconds"] == pytest.approx(KERNEL, rel=1e-4)) == (metric == "gpu_time")
    shares = report["operator_shares"]
    assert square["calls"] == 2 and shares["replayed_share"][0] == pytest.approx(1, abs=0.4)
    # On the host's clock this goes by a ratio from which a GPU's waits for a busy CPU are not taken out.
    assert metric == "time" or shares["explained_share"] == pytest.approx(1, rel=1e-3)
    assert_first_round_was_discarded(report)


def test_cases_that_were_recorded_on_the_gpu_have_both_times_and_are_watched(desk):
    desk.write("f.py", SQUARES)
    desk.run("record", "f.py:step", "--name", "mine")
    report = desk.compare("--bench", r"^mine\.", expect=1)
    versions = {case["name"].partition("(")[0]: case["version"] for case in report["cases"]}
    assert versions == {"mine.Square.time_forward": "replay-1", "mine.Square.time_gpu_forward": "replay-1"}
    assert_first_round_was_discarded(report)
