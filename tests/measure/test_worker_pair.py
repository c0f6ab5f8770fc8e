"""Paired comparisons in real worker processes."""

import os
import re
import time

import pytest
from support import host_build

from opwatch.contract.facts import Tier
from opwatch.measure.comparison import compare
from opwatch.measure.options import WorkerOptions
from opwatch.measure.worker_pair import WorkerPair
from opwatch.model.comparison import Plan
from opwatch.model.selection import Selection

pytestmark = pytest.mark.real


def compare_with_itself(workspace, build, pattern, plan=None, **options):
    with WorkerPair.of(build, build, WorkerOptions(workspace.folder / "benchmarks", **options)) as pair:
        return compare(pair, Selection((pattern,), Tier.SMOKE), plan or Plan(1.5))


def test_a_gpu_is_started_only_after_the_fork(workspace):
    build = host_build("cupy", SIMULATED_KERNEL_SECONDS="0.002")
    findings = compare_with_itself(workspace, build, r"\.(Tanh|Relu).time_forward").findings
    assert [finding.verdict for finding in findings] == ["same", "same"]
    assert min(finding.base_value for finding in findings) >= 0.002


def test_an_idle_side_does_not_spin_and_the_first_rounds_have_new_parents(workspace, tmp_path):
    log = tmp_path / "log"
    workspace.write(
        "threaded.py",
        f"""
        import os, threading, time
        def note(what):
            with open({str(log)!r}, "a") as stream:
                stream.write(f"{{what}} {{os.getppid()}}\\n")
        def spin():
            while True:
                note("spin")
                time.sleep(0.001)
        def setup():
            if threading.active_count() == 1:
                threading.Thread(target=spin, daemon=True).start()
        def time_turn():
            note("turn")
            time.sleep(0.015)
            note("end")
        """,
    )
    slowed = Plan(1.2, injected_slowdowns={"threaded.time_turn": 2})
    (finding,) = compare_with_itself(workspace, host_build("numpy"), "threaded", slowed).findings
    assert finding.verdict == "slower"
    turns = re.findall(r"turn (\d+)\n((?:spin \d+\n)*)end", log.read_text())
    alone = [set(re.findall(r"\d+", spins)) <= {parent} for parent, spins in turns]
    # Unshielded, no turn would be alone. Shielded, warm-up calls and a late signal still let some spins in.
    assert alone.count(True) > len(alone) / 3
    assert len({parent for parent, _ in turns}) >= 2 * min(4, finding.rounds)


def test_a_thread_pool_is_timed_once_it_is_awake_and_over_the_same_calls_on_both_sides(workspace, tmp_path):
    workspace.write(
        "pool.py",
        """
        import hashlib, os, signal, threading, time
        woken = [0.0]
        def work():
            while True:
                hashlib.sha256(bytes(1 << 20))
        def setup():
            if threading.active_count() == 1:
                threading.Thread(target=work, daemon=True).start()
                signal.signal(signal.SIGCONT, lambda *_: woken.append(time.perf_counter()))
        clock = [0.0]
        def time_call():
            clock[0] += 3e-4 if time.perf_counter() < woken[-1] + 1e-3 else 1e-4
        def time_counted():
            cost = float(os.environ["COST"])
            clock[0] += cost
            time.sleep(cost)
            with open(os.environ["CALLS"], "a") as calls:
                calls.write(".")
        for one in (time_call, time_counted):
            one.timer, one.number = lambda: clock[0], 1
        """,
    )
    builds = (host_build("numpy", COST=cost, CALLS=str(tmp_path / cost)) for cost in ("2e-4", "4e-4"))
    with WorkerPair.of(*builds, WorkerOptions(workspace.folder / "benchmarks")) as pair:
        call, counted = compare(pair, Selection(("pool",), Tier.SMOKE), Plan(1.2, max_rounds=2)).findings
    assert call.base_value == pytest.approx(1e-4)
    assert counted.estimate.ratio == pytest.approx(2)
    # Otherwise a state that grows with each call would cost one side more.
    assert len((tmp_path / "2e-4").read_text()) == len((tmp_path / "4e-4").read_text())


def test_the_time_budget_ends_a_hang_as_unsure(workspace):
    workspace.write("stuck.py", "import time\ndef time_stuck():\n    time.sleep(600)\ntime_stuck.timeout = 900\n")
    comparison = compare_with_itself(workspace, host_build("numpy"), "stuck", Plan(1.5, deadline=time.monotonic() + 2))
    assert [finding.verdict for finding in comparison.findings] == ["unsure"]
    assert comparison.exit_code() == 2


def test_a_plain_benchmark_sees_every_core_and_is_not_forked_from_a_process_with_threads(workspace):
    workspace.write(
        "plain.py",
        """
        import os, threading, time
        helper = threading.Thread(target=time.sleep, args=(600,), daemon=True)
        helper.start()
        def time_threads():
            assert helper.is_alive()
        """,
    )
    assert [one.verdict for one in compare_with_itself(workspace, host_build("numpy"), "^plain").findings] == ["same"]
    cores = len(os.sched_getaffinity(0))
    workspace.write("plain.py", f"import os\ndef time_cores():\n    assert len(os.sched_getaffinity(0)) == {cores}\n")
    assert [one.verdict for one in compare_with_itself(workspace, host_build("numpy"), "^plain").findings] == ["same"]


def test_values_of_every_sign_and_rare_slow_calls_are_judged_as_asv_would(workspace):
    workspace.write(
        "plain.py",
        """
        import itertools, os, time
        IS_HEAD = os.environ["SIDE"] == "head"
        calls = itertools.count()
        def time_rare_flush():
            sum(range(5000))
            if IS_HEAD and next(calls) % 25 == 0:
                time.sleep(0.01)
        def track_count():
            return 50 * IS_HEAD
        def track_score():
            return 3 if IS_HEAD else 9
        track_score.higher_is_better = True
        def time_typo():
            slep(1)
        """,
    )
    builds = (host_build("numpy", SIDE=side) for side in ("base", "head"))
    with WorkerPair.of(*builds, WorkerOptions(workspace.folder / "benchmarks")) as pair:
        findings = compare(pair, Selection(("^plain",)), Plan(1.5)).findings
    assert {one.case.name: (one.verdict, one.is_incomplete) for one in findings} == {
        "plain.time_rare_flush": ("slower", False),
        "plain.track_count": ("slower", False),
        "plain.track_score": ("slower", False),
        "plain.time_typo": ("skipped", True),
    }


def test_a_name_that_both_sides_lack_leaves_a_users_operator_incomplete_unless_it_is_declared(workspace):
    workspace.write(
        "mine.py",
        """
        from ._harness import SMOKE, Case, Operator
        class Misspelt(Operator):
            cases = [Case((8,), tier=SMOKE)]
            reference = lambda x: abs(x)
            xp = lambda xp, x: xp.absolut(x)
        class Later(Misspelt):
            since = {"numpy": 99}
        """,
    )
    findings = compare_with_itself(workspace, host_build("numpy"), r"^mine.*time_forward").findings
    assert {one.case.operator: (one.verdict, one.is_incomplete) for one in findings} == {
        "misspelt": ("skipped", True),
        "later": ("skipped", False),
    }


def test_a_benchmark_that_asks_for_one_cold_call_is_not_warmed_up(workspace):
    workspace.write(
        "cold.py",
        """
        import functools, os, time
        @functools.cache
        def compile_once():
            time.sleep(float(os.environ["DELAY"]))
        def time_compile():
            compile_once()
        time_compile.number, time_compile.repeat, time_compile.warmup_time = 1, 1, 0
        """,
    )
    builds = (host_build("numpy", DELAY=delay) for delay in ("0.01", "0.2"))
    with WorkerPair.of(*builds, WorkerOptions(workspace.folder / "benchmarks")) as pair:
        (finding,) = compare(pair, Selection(("^cold",)), Plan(1.5)).findings
    assert finding.verdict == "slower"
    assert finding.base_value >= 0.009
