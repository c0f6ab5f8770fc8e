"""Rounds that run at the same time, each on a core of its own, and the alignment of arrays in a comparison."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest
from support import host_build, run_in

from opwatch.contract.facts import Tier
from opwatch.measure import solo, worker_pair
from opwatch.measure.comparison import compare
from opwatch.measure.discovery import describe_build
from opwatch.measure.options import WorkerOptions
from opwatch.measure.worker_pair import WorkerPair
from opwatch.model.comparison import ComparisonInterrupted, Plan
from opwatch.model.sampling import FOR_TRACKING
from opwatch.model.selection import Selection
from opwatch.system.hardware import usable_cpus

pytestmark = pytest.mark.real
needs_two_cpus = pytest.mark.skipif(len(usable_cpus()) < 2, reason="needs two CPUs")

OPERATORS = """
import os, threading, time
import numpy as np
from ._harness import SMOKE, Case, Operator, normal

def note(what):
    with open(os.environ["LOG"], "a") as stream:
        stream.write(f"{what} {os.getppid()} {','.join(map(str, sorted(os.sched_getaffinity(0))))}\\n")

class _Negate(Operator):
    cases = [Case((size,), tier=SMOKE) for size in (4, 5, 6)]
    def inputs(shape): return {"x": normal(shape)}
    def reference(x): return -x

class Plain(_Negate):
    def xp(xp, x):
        note(f"plain{x.size}")
        time.sleep(float(os.environ["SLEEP"]) * (x.size == 5) + 0.002)
        return x if os.environ["SLEEP"] != "0" and x.size == 6 else -x

class Threaded(_Negate):
    def xp(xp, x):
        note("threaded")
        thread = threading.Thread(target=sum, args=(range(100_000),))
        thread.start(); thread.join()
        return -x
"""


@pytest.fixture
def compare_in_lanes(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(worker_pair, "lanes_worth_starting", lambda *seconds: 2)
    monkeypatch.setattr(worker_pair, "cpus_for_lanes", lambda: usable_cpus()[:2])
    workspace.write("mine.py", OPERATORS)

    def run(operator, plan, sleep=0, on_finished=None):
        builds = (host_build("numpy", LOG=str(tmp_path / "log"), SLEEP=str(one)) for one in (0, sleep))
        with WorkerPair.of(*builds, WorkerOptions(workspace.folder / "benchmarks")) as pair:
            selection = Selection((f"{operator}.time_forward",), Tier.SMOKE)
            findings = compare(pair, selection, plan, on_finished).findings
        return findings, {tuple(line.split()) for line in (tmp_path / "log").read_text().splitlines()}

    return run


@needs_two_cpus
def test_lanes_keep_to_their_cores_and_give_every_round_new_parents(compare_in_lanes):
    findings, calls = compare_in_lanes("Plain", Plan(1.5), sleep=0.006)
    assert [finding.verdict for finding in findings] == ["same", "slower", "broken"]
    assert {cpus for name, _, cpus in calls if name == "plain6"} <= set(map(str, usable_cpus()[:2]))
    assert len({parent for name, parent, _ in calls if name == "plain5"}) == 2 * findings[1].rounds


@needs_two_cpus
def test_a_case_that_works_in_threads_is_not_timed_in_a_lane(compare_in_lanes):
    findings, calls = compare_in_lanes("Threaded", Plan(3, max_rounds=1))
    assert [finding.rounds for finding in findings] == [1, 1, 1]
    assert ",".join(map(str, usable_cpus())) in {cpus for *_, cpus in calls}


@needs_two_cpus
def test_an_interrupt_ends_a_lane_that_is_in_a_long_call(compare_in_lanes):
    def interrupt(comparison):
        raise KeyboardInterrupt

    with pytest.raises(ComparisonInterrupted) as raised:
        compare_in_lanes("Plain", Plan(1.5), sleep=3600, on_finished=interrupt)
    assert [finding.verdict for finding in raised.value.so_far.findings] == ["unsure", "unsure", "broken"]


def test_what_was_measured_alone_is_handed_over_before_a_lanes_error(monkeypatch):
    def measure_in(worker, context, group, options, sampling):
        if group == ["bad"]:
            raise OSError("no room")
        yield group

    monkeypatch.setattr(solo, "Worker", lambda *_: nullcontext(Mock(packages=dict)))
    monkeypatch.setattr(solo, "_groups", lambda cases: [[case] for case in cases])
    monkeypatch.setattr(solo, "_measure_in", measure_in)
    monkeypatch.setattr(solo.SavingPace, "is_due", lambda self: False)
    batches = solo._in_lanes(None, ["one", "two", "bad", "three"], None, FOR_TRACKING, usable_cpus()[:1])
    assert next(batches) == ["one", "two"]
    with pytest.raises(OSError, match="no room"):
        next(batches)


OFFSETS = """
    import json, numpy as np
    from benchmarks._frameworks import under_test
    framework = under_test()("cpu", None)
    inputs = [framework.from_host(np.ones(size, np.float32)) for size in range(5000, 5040)]
    outputs = [array + 1 for array in inputs]
    assert all((array == 2).all() for array in outputs) and not np.zeros(5000).any()
    print(json.dumps([all(array.ctypes.data % 64 == 0 for array in arrays) for arrays in (inputs, outputs)]))
"""


def test_a_comparison_aligns_arrays_but_leaves_numpy_its_allocator_when_it_is_under_test(release_build):
    chainer = release_build("2.1.0")
    assert run_in(chainer, OFFSETS) == [False, False]
    assert run_in(chainer.with_variables(OPWATCH_ALIGN="1"), OFFSETS) == [True, True]
    assert run_in(host_build("numpy", OPWATCH_ALIGN="1"), OFFSETS) == [True, False]


@needs_two_cpus
def test_a_revision_is_measured_alone_on_every_core(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(solo, "_CASES_FOR_A_LANE", 1)
    monkeypatch.setattr(solo, "_GROUP_SIZES", {"cpu": 1})
    workspace.write("mine.py", OPERATORS)
    build, folder = host_build("numpy", LOG=str(tmp_path / "log"), SLEEP="0.01"), workspace.folder / "benchmarks"
    cases = [case for case in describe_build(build, folder).cases if "Plain.time_forward" in case.name]
    found = [one for part in solo.measure_alone(build, cases, WorkerOptions(folder), FOR_TRACKING) for one in part]
    outcomes = {one.case.work: one.failure.status if one.failure else one.bytes_moved for one in found}
    assert len(found) == 3 and outcomes == {"4": 32, "5": 40, "6": "wrong"}
    cpus = {line.split()[2] for line in (tmp_path / "log").read_text().splitlines()}
    assert len(cpus) == 2 and not any("," in one for one in cpus)
