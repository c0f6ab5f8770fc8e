"""The two runs of a script that only computes take turns, unless a pause would hide some of its time."""

import socket
import threading
import uuid

import pytest
from own_work_support import Desk

pytestmark = pytest.mark.real

SCRIPT = """
import socket, time, numpy
is_head = hasattr(numpy, "is_head")
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
def compute(share): sum(range(int(share * 1e7)))
def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end: pass
log.sendto(b"(", {address!r})
{work}
log.sendto(b")", {address!r})
"""


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return Desk.two_environments(tmp_path_factory.mktemp("sides"), "numpy", "import numpy\nnumpy.is_head = True")


@pytest.fixture
def compare(tmp_path, sides):
    """It returns the case, and whether one run began before another had ended."""

    def run(work, *options, expect=0):
        desk, address, marks = Desk(tmp_path / "desk", sides), f"\0{uuid.uuid4()}", []
        desk.write("work.py", SCRIPT.format(address=address, work=work))
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
            log.bind(address)
            listener = threading.Thread(target=lambda: marks.extend(iter(lambda: log.recv(1), b".")), daemon=True)
            listener.start()
            (case,) = desk.compare("--script", "work.py", *options, expect=expect)["cases"]
            log.sendto(b".", address)
            listener.join()
        return case, b"((" in b"".join(marks)

    return run


def test_interleaved_runs_give_the_ratio_of_the_work_and_not_of_the_pauses(compare):
    case, have_overlapped = compare("compute(1 + 0.2 * is_head)")
    assert have_overlapped and case["ratio"] == pytest.approx(1.2, abs=0.15)


@pytest.mark.parametrize(
    ("work", "options"),
    [
        ("compute(0.2), time.sleep(0.03)", ()),
        ("compute(0.2), spin(0.03)", ()),
        ("compute(0.5)", ("--allow-writes",)),
    ],
    ids=["sleep", "spin", "writes"],
)
def test_runs_stay_apart_if_a_pause_or_the_other_run_could_change_them(compare, work, options):
    assert not compare(work, *options)[1]


def test_a_script_that_fails_beside_a_copy_of_itself_is_timed_alone(compare):
    port = f"port = socket.socket(socket.AF_UNIX); port.bind('\\0{uuid.uuid4()}')"
    case, have_overlapped = compare(f"{port}\ncompute(1)")
    assert have_overlapped and case["verdict"] == "same"
