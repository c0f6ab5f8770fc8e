"""A slowdown of a user's own function is not hidden by our allocator, by used-up state or by a device's queue."""

import pytest
from own_work_support import Desk

pytestmark = pytest.mark.real

IS_HEAD = "import numpy; numpy.is_head = True"
PROLOGUE = """
import time, numpy as np
is_head = hasattr(np, "is_head")
def work(): time.sleep(0.06 if is_head else 0.02)
"""


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return Desk.two_environments(tmp_path_factory.mktemp("sides"), "numpy", IS_HEAD)


@pytest.fixture
def desk(tmp_path, sides):
    return Desk(tmp_path / "desk", sides)


def compare_step(desk, code, *options, expect=1):
    desk.write("f.py", PROLOGUE + code)
    report = desk.compare("--script", "f.py:step", *options, expect=expect)
    return {case["name"].rpartition(".")[2]: case for case in report["cases"]}


def test_page_faults_are_timed_even_beside_a_large_array_that_we_copy(desk):
    code = """
untouched = np.ones(3_000_000)
class Model:
    buffers = [np.empty(1 << 18) for _ in range(0 if is_head else 12)]
def step():
    for array in Model.buffers or [np.empty(1 << 18) for _ in range(12)]:
        array.fill(1)
"""
    assert compare_step(desk, code, "--bench", "time_call")["time_call"]["verdict"] == "slower"


USED_UP = {
    "deep": """
class Frame:
    def __init__(self): self.blocks = {"a": [[{"gaps": [np.ones(3)]}]]}
    def __call__(self):
        if self.blocks["a"][0][0].pop("gaps", None): work()
frame = Frame()
def step(): frame(), time.sleep(0.002)
""",
    "compiled": """
import sqlite3
db = sqlite3.connect(":memory:")
db.executescript("create table jobs (n); insert into jobs values (1)")
def step():
    if db.execute("delete from jobs").rowcount: work()
    time.sleep(0.002)
""",
    "gradually": """
import io
budget = io.BytesIO(b"123")
def step():
    if budget.read(1): work()
    time.sleep(0.002)
""",
}


@pytest.mark.parametrize("kind", ["deep", *(pytest.param(one, marks=pytest.mark.slow) for one in list(USED_UP)[1:])])
def test_state_that_a_call_uses_up_is_fresh_for_each_call(desk, kind):
    cases = compare_step(desk, USED_UP[kind], "--metric", "time")
    assert cases["time_call"]["verdict"] == "slower" and "A call uses something up" in desk.output


@pytest.mark.slow
def test_a_statement_that_fills_a_cache_is_timed_both_ways(desk):
    setup = PROLOGUE + "import functools; plan = functools.cache(lambda: [work()])"
    report = desk.compare("--setup", setup, "--stmt", "plan(), time.sleep(0.002)", expect=1)
    assert {case["metric"]: case["verdict"] for case in report["cases"]} == {"time": "same", "first_call": "slower"}


@pytest.mark.parametrize(
    "is_slow",
    [
        "number % 8 == 7",
        pytest.param("random.random() < 0.1", marks=pytest.mark.slow),
        pytest.param("number > 60", marks=pytest.mark.slow),
    ],
)
def test_a_cost_that_only_some_calls_pay_is_timed(desk, is_slow):
    code = f"""
import itertools, random
numbers = itertools.count()
def step():
    number = next(numbers)
    time.sleep(0.03 if {is_slow} and is_head else 0.001)
"""
    assert compare_step(desk, code, "--bench", "time_call")["time_call"]["verdict"] == "slower"
    assert "calls in a row" in desk.output


@pytest.mark.slow
def test_a_far_slower_head_is_not_timed_over_the_bases_cycle(desk):
    code = """
import itertools
numbers = itertools.count()
def step():
    number = next(numbers)
    assert not is_head or number < 1000, "a whole cycle of the base's"
    if is_head or number % 2000 == 1999:
        time.sleep(0.02)
"""
    case = compare_step(desk, code, "--bench", "time_call")["time_call"]
    assert case["verdict"] == "slower" and case["base_value"] > 0.02 / 2000 / 2


@pytest.mark.slow
def test_used_up_state_that_cannot_be_made_again_is_incomplete(desk):
    once = "import multiprocessing; multiprocessing.set_start_method('fork')"
    compare_step(desk, USED_UP["deep"] + once, "--metric", "time", expect=2)
    assert "can't be loaded afresh" in desk.output and "context has already been set" in desk.output


# As much of PyTorch as a script needs to queue work on Apple's device.
QUEUEING_TORCH = """
import time
from types import SimpleNamespace
queued = []
def _wait():
    while queued: queued.pop()()
def manual_seed(seed): pass
cuda = SimpleNamespace(is_initialized=lambda: False)
backends = SimpleNamespace(mps=SimpleNamespace(is_available=lambda: True))
mps = SimpleNamespace(synchronize=_wait)
"""


@pytest.mark.parametrize("target", ["f.py:step", pytest.param("f.py", marks=pytest.mark.slow)])
def test_work_that_is_queued_on_apples_device_is_waited_for(desk, target):
    code = "import torch\ndef step(): torch.queued.append(work), time.sleep(0.002)\nif __name__ == '__main__': step()"
    desk.write("f.py", PROLOGUE + code, torch=QUEUEING_TORCH)
    report = desk.compare("--script", target, "--framework", "numpy", "--metric", "time", expect=1)
    assert report["cases"][0]["verdict"] == "slower"


@pytest.mark.slow
def test_a_loop_by_the_clock_in_a_file_beside_the_script_does_not_pass(desk):
    loop = "import time\ndef repeat(step):\n    end = time.time() + 0.6\n    while time.time() < end:\n        step()"
    desk.write("s.py", PROLOGUE + "from helper import repeat\nrepeat(work)", helper=loop)
    assert desk.compare("--script", "s.py", expect=2)["incomplete"] and "the sides do different work" in desk.output
