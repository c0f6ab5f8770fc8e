"""Profiles and footprints through real C and C++."""

import os
import platform
import signal
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import planted_compiled as planted
import pytest
from restricted import without

from opwatch.builds.build import Build
from opwatch.machine_code import difference
from opwatch.measure import profiling
from opwatch.measure.comparison import match_cases
from opwatch.measure.options import WorkerOptions
from opwatch.measure.pair import RoundOptions
from opwatch.measure.profiling import explain
from opwatch.measure.sampling import python_sampler, sampling_run
from opwatch.measure.worker_pair import WorkerPair
from opwatch.model.selection import Selection
from opwatch.model.verdict import Side
from opwatch.system.errors import OpwatchError

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="breakpoints and unwinding need x86-64")
LIBRARY = "planted.so"
PERF_EVENT_OPEN = 298
OWN_FUNCTIONS = """
#define _GNU_SOURCE
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <pthread.h>
#define KEEP __attribute__((noipa))
char from[1 << 20], to[1 << 20];
KEEP static void copy_rows(int times) { while (times--) { memcpy(to, from, sizeof to); __asm__("" ::: "memory"); } }
void copies(void) { copy_rows(COPIES); __asm__(""); }
void faults(void) {
    char *pages = mmap(0, PAGES << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int page = 0; page < PAGES; page++) pages[page << 12] = 1;
    munmap(pages, PAGES << 12);
}
KEEP static void *deaf(void *nothing) { return (void *)(long)COPIES; }
void without_signals(void) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    pthread_create(&thread, 0, deaf, 0);
    pthread_join(thread, 0);
    pthread_sigmask(SIG_SETMASK, &before, 0);
}
int at_load;
__attribute__((constructor)) static void register_kernels(void) { at_load = AT_LOAD; }
"""
LOAD = "import ctypes, os\ndef own(): return ctypes.CDLL(os.environ['PYTHONPATH'] + '/own.so')\n"


def build_in(folder):
    return Build(folder.name, sys.executable, {"PYTHONPATH": str(folder)}, folder)


def compiled(folder, *plants, flags=("-g",)):
    planted.write_sources(sources := folder.with_suffix(".sources"), *plants)
    folder.mkdir()
    command = ["gcc", "-O2", "-fPIC", "-shared", *flags, "-I", sysconfig.get_path("include"), *planted.SOURCES]
    subprocess.run([*command, "-lstdc++", "-o", folder / LIBRARY], cwd=sources, check=True)
    return build_in(folder)


def own_builds(folder, *flags, **head_values):
    for side, values in (("base", {}), ("head", head_values)):
        (folder / side).mkdir()
        macros = [f"-D{name}={value}" for name, value in {"COPIES": 2, "PAGES": 50, "AT_LOAD": 1, **values}.items()]
        command = ["gcc", "-O2", "-fPIC", "-shared", *flags, *macros, "-xc", "-", "-o", folder / side / "own.so"]
        subprocess.run(command, input=OWN_FUNCTIONS, text=True, check=True)
    return build_in(folder / "base"), build_in(folder / "head")


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """The head has every plant but two."""
    folder = tmp_path_factory.mktemp("planted")
    plants = [plant for name, plant in planted.PLANTS.items() if name not in ("float_literal", "inlined_method")]
    with ThreadPoolExecutor() as pool:
        base, head = pool.submit(compiled, folder / "base"), pool.submit(compiled, folder / "head", *plants)
    return base.result(), head.result()


def options_for(folder, benchmarks):
    (folder / "benchmarks").mkdir(exist_ok=True)
    (folder / "benchmarks/__init__.py").touch()
    (folder / "benchmarks/suite.py").write_text(benchmarks)
    return WorkerOptions(folder / "benchmarks", attributes={"sample_time": 0.002})


def traced(builds, options):
    round_options = RoundOptions(Side.BASE, cpu=None, target_error=1, max_seconds=0, traces=True)
    with WorkerPair.of(*builds, options) as pair:
        comparison = match_cases(pair, Selection(), 1.1, compares_code=True)
        rounds = {one.case.name: pair.measure_round(one.cases, round_options) for one in comparison.findings}
    return comparison.code_change, {name.partition(".time_")[2]: one.footprint for name, one in rounds.items()}


def explained(builds, options, name="", ratio=None):
    with WorkerPair.of(*builds, options) as pair:
        (finding,) = match_cases(pair, Selection((f"{name}$",)), 1.1).findings
    explanation = explain(builds, finding.case, options, ("planted", "own", "lib"))
    return explanation.scaled_to(1, ratio)


def test_only_the_cases_that_enter_changed_machine_code_are_affected(builds, tmp_path):
    change, footprints = traced(builds, options_for(tmp_path, planted.BENCHMARKS))
    assert change.why_all_are_affected is None
    unaffected = {name for name, one in footprints.items() if not one.is_affected}
    assert unaffected == {"float_literal", "inlined_method", "untouched"}
    assert footprints["worker_thread"].functions == {f"{LIBRARY}:grind"}
    assert change.functions == {label for one in footprints.values() for label in one.functions}


def test_large_libraries_are_compared_only_for_enough_cases_and_then_kept(builds, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(difference, "_BYTES_A_SECOND", (builds[1].root / LIBRARY).stat().st_size / 6)
    many = planted.BENCHMARKS + "def time_many(n): pass\ntime_many.params = range(100)"
    with WorkerPair.of(*builds, options_for(tmp_path, many)) as pair:
        changes = [match_cases(pair, Selection((name,)), 1.1, True).code_change for name in ("thread", "_", "thread")]
    assert [bool(one.functions) for one in changes] == [False, True, True]
    assert "would take longer" in changes[0].why_all_are_affected


@pytest.mark.parametrize("call", [pytest.param("in_template", marks=pytest.mark.slow), "worker_thread"])
def test_a_profile_names_the_compiled_function_and_adds_up_to_the_change(builds, tmp_path, call):
    found = explained(builds, options_for(tmp_path, planted.BENCHMARKS), call, ratio=1.1)
    guilty = next(one for one in found.functions[:3] if one.name == planted.PLANTS[call].guilty)
    assert (guilty.library, guilty.touched, guilty.caller) == (LIBRARY, True, f"time_{call}")
    assert (guilty.file.rpartition("/")[2], guilty.line) == ("steps.h", 3)
    assert not next(one for one in found.functions if one.name == "load").touched
    assert sum(one.added_seconds for one in found.functions) == pytest.approx(0.1)
    assert sum(one.head_seconds - one.base_seconds for one in found.stacks) == pytest.approx(0.1)


def test_time_in_the_c_library_goes_to_its_compiled_caller(tmp_path):
    options = options_for(tmp_path, f"{LOAD}copies = own().copies\ndef time_it(): copies()")
    found = explained(own_builds(tmp_path, COPIES=8), options)
    assert found.functions[0].name.startswith("copy")
    widest = max(found.stacks, key=lambda one: one.head_seconds)
    assert [frame.name for frame in widest.frames[-3:]] == ["copies", "copy_rows", "(all of libc)"]


def test_page_faults_are_the_kernels_row(tmp_path):
    options = options_for(tmp_path, f"{LOAD}faults = own().faults\ndef time_it(): faults()")
    first = explained(own_builds(tmp_path, PAGES=400), options).functions[0]
    assert (first.name, first.caller) == ("(kernel)", "faults")


def test_a_stripped_library_is_named_as_a_whole_and_affects_whatever_loads_it(tmp_path):
    builds = own_builds(tmp_path, "-s", COPIES=8)
    options = options_for(tmp_path, f"{LOAD}def time_loads(): own().copies()\ndef time_other(): pass")
    first = explained(builds, options, "loads").functions[0]
    assert (first.name, first.library, first.touched) == ("(all of own)", "own.so", True)
    assert {name for name, one in traced(builds, options)[1].items() if one.is_affected} == {"loads"}
    change, _ = traced(builds, options_for(tmp_path, f"{LOAD}own()\ndef time_it(): pass"))
    assert "own.so is stripped" in change.why_all_are_affected


def test_a_changed_constructor_reaches_every_case_and_one_loaded_later_its_own(tmp_path):
    builds = own_builds(tmp_path, AT_LOAD=2)
    change, _ = traced(builds, options_for(tmp_path, f"{LOAD}own()\ndef time_it(): pass"))
    assert change.why_all_are_affected == "own.so:register_kernels differs, and runs at import"
    _, footprints = traced(builds, options_for(tmp_path, f"{LOAD}def time_loads(): own()\ndef time_other(): pass"))
    assert {name for name, one in footprints.items() if one.is_affected} == {"loads"}


def test_a_breakpoint_in_a_thread_that_blocks_signals_only_costs_the_shortcut(tmp_path):
    builds = own_builds(tmp_path, COPIES=3)
    _, footprints = traced(builds, options_for(tmp_path, f"{LOAD}def time_it(): own().without_signals()"))
    assert footprints["it"].is_affected
    change, _ = traced(builds, options_for(tmp_path, f"{LOAD}own().without_signals()\ndef time_it(): pass"))
    assert change.why_all_are_affected == "a side's imports can't be traced"


def python_builds(folder, code, old, new):
    for side, text in (("base", code), ("head", code.replace(old, new))):
        (folder / side).mkdir()
        (folder / side / "lib.py").write_text(text)
    return (build_in(folder / "base"), build_in(folder / "head")), options_for(
        folder, "import lib\ndef time_it(): lib.work()"
    )


def test_many_small_calls_do_not_outweigh_one_operator_at_the_end_of_a_function(tmp_path):
    code = """
N = 3000
def tiny(): pass
def chatty():
    for _ in range(1000): tiny()
def fill(): return 3**N
def work():
    chatty()
    fill()
"""
    found = explained(*python_builds(tmp_path, code, "3**N", "7**(3 * N)"))
    python = [one for one in found.functions if one.file]
    assert (python[0].name, python[0].touched, python[0].library) == ("fill", True, "")


def test_a_thread_that_works_while_the_caller_sleeps_on_a_timer_is_not_blamed(tmp_path):
    code = """
import threading, time
nap_seconds, busy_seconds = 0.1, 0
def spin(end):
    while time.monotonic() < end: pass
def nap(): time.sleep(nap_seconds)
def work():
    (helper := threading.Thread(target=spin, args=[time.monotonic() + busy_seconds])).start()
    nap(), helper.join()
"""
    first = explained(*python_builds(tmp_path, code, "0.1, 0", "0.15, 0.12")).functions[0]
    assert first.name == "nap" and first.added_seconds > 0


def test_compiled_code_keeps_its_python_caller_while_py_spy_is_held_up(tmp_path, monkeypatch):
    code = """
import zlib, random
data = random.randbytes(50_000)
def count():
    for _ in range(100_000): pass
def pack(): zlib.compress(data)
def work(): count(), pack(), count()
"""
    sample = sampling_run.sampled_by_py_spy

    @contextmanager
    def held_up(pid, rate):
        pause = "while kill -STOP $0; do sleep 0.006; kill -CONT $0; sleep 0.003; done"
        with sample(pid, rate) as recording, subprocess.Popen(["sh", "-c", pause, str(recording.pid)]) as pauser:
            yield recording
            pauser.kill()
            pauser.wait()
            os.kill(recording.pid, signal.SIGCONT)

    monkeypatch.setattr(sampling_run, "sampled_by_py_spy", held_up)
    # One block has only some twenty readings of `pack`, which are too few for a share.
    monkeypatch.setattr(profiling, "_SECONDS_FOR_A_FINDING", 1.5)
    stacks = explained(*python_builds(tmp_path, code, "50_000", "50_001")).stacks
    packing = [one for one in stacks if any(frame.library.startswith("libz") for frame in one.frames)]
    in_pack = [one for one in packing if any(frame.name == "pack" for frame in one.frames)]
    assert sum(one.head_seconds for one in in_pack) > 0.7 * sum(one.head_seconds for one in packing)


def test_where_sampling_is_forbidden_it_names_the_setting(tmp_path, monkeypatch):
    sides = python_builds(tmp_path, "import time\ndef work(): time.sleep(0.001)", "0.001", "0.004")
    # The filter holds for the thread that sets it.
    with ThreadPoolExecutor(1, initializer=without([PERF_EVENT_OPEN])) as restricted:
        found = restricted.submit(explained, *sides).result()
        assert found.functions[0].name == "work"
        assert "kernel.perf_event_paranoid" in found.gaps[0]
        (tmp_path / "ptrace_scope").write_text("3")
        monkeypatch.setattr(python_sampler, "_SCOPE", tmp_path / "ptrace_scope")
        monkeypatch.setattr(python_sampler, "_program", lambda: "false")
        with pytest.raises(OpwatchError, match=r"kernel\.yama\.ptrace_scope is 3.*perf_event_paranoid"):
            restricted.submit(explained, *sides).result()
