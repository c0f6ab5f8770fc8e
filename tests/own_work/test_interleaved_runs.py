"""The two runs of a script that only computes take turns, unless a pause would hide some of its time."""

import socket
import threading
import uuid
from unittest.mock import ANY

import pytest
from own_work_support import Desk

pytestmark = pytest.mark.real

SCRIPT = """
import socket, time, numpy
from time import thread_time as cpu
is_head = hasattr(numpy, "is_head")
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
def compute(share): sum(range(int(share * 1e7)))
def burn(seconds): any(map((cpu() + seconds).__lt__, iter(cpu, None)))
def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass
log.sendto(b"(", {address!r})
{work}
log.sendto(b")", {address!r})
"""


def new_address():
    return f"\0{uuid.uuid4()}"


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return Desk.two_environments(tmp_path_factory.mktemp("sides"), "numpy", "import numpy\nnumpy.is_head = True")


@pytest.fixture
def compare(tmp_path, sides):
    """It returns the case, and whether one run began before another had ended."""

    def run(work, *options, expect=0):
        desk, address, marks = Desk(tmp_path / "desk", sides), new_address(), []
        desk.write("work.py", SCRIPT.format(address=address, work=work))
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
            log.bind(address)
            listener = threading.Thread(target=lambda: marks.extend(iter(lambda: log.recv(1), b".")), daemon=True)
            listener.start()
            (case,) = desk.compare("--script", "work.py", *options, expect=expect)["cases"]
            log.sendto(b".", address)
            listener.join()
        run.output = desk.output
        return case, b"((" in b"".join(marks)

    return run


def test_interleaved_runs_give_the_ratio_of_the_work_and_not_of_the_pauses(compare):
    case, have_overlapped = compare("compute(1 + 0.2 * is_head)")
    assert have_overlapped and case["ratio"] == pytest.approx(1.2, abs=0.15)


@pytest.mark.slow
def test_a_short_sleep_counts_although_a_pause_would_cover_it(compare):
    # By its own CPU time, so that the machine's speed does not matter.
    case, have_overlapped = compare("burn(0.2)\ntime.sleep(0.014 * is_head)")
    assert have_overlapped and 1.04 < case["ratio"] < 1.2


@pytest.mark.parametrize(
    ("work", "options"),
    [
        ("burn(0.03), time.sleep(0.05)", ()),
        pytest.param("compute(0.2), spin(0.03)", (), marks=pytest.mark.slow),
        pytest.param("device = open('/dev/full'); compute(0.5)", (), marks=pytest.mark.slow),
        pytest.param("compute(0.5)", ("--allow-writes",), marks=pytest.mark.slow),
    ],
    ids=["sleep", "spin", "device", "writes"],
)
def test_runs_stay_apart_if_a_pause_or_the_other_run_could_change_them(compare, work, options):
    assert not compare(work, *options)[1]


def test_a_script_that_fails_beside_a_copy_of_itself_is_timed_alone(compare):
    port = f"port = socket.socket(socket.AF_UNIX); port.bind({new_address()!r})"
    case, have_overlapped = compare(f"{port}\ncompute(1)")
    assert have_overlapped and case["ratio"]
    assert compare.output.count("so each now runs alone: OSError") == 1


def test_a_crash_in_an_interleaved_run_is_not_excused(compare):
    crash = f"try: port.bind({new_address()!r})\nexcept OSError: import os; os.abort()"
    case, _ = compare(f"port = socket.socket(socket.AF_UNIX)\n{crash}\ncompute(1)", expect=ANY)
    assert "signal 6" in case["reason"]
