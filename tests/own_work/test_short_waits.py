"""One import serves the trial and a round, and sharing it changes nothing that a script sees."""

import os
import re
import signal
import subprocess
import time

import pytest
from chainer_repository import BIN
from own_work_support import Desk

pytestmark = pytest.mark.real

PLANTED = """
import time, numpy
_plain = numpy.cumsum
def cumsum(values):
    time.sleep(0.1)
    return _plain(values)
numpy.cumsum = cumsum
"""
WORK = "time.sleep(0.01), numpy.cumsum([1])"


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return Desk.two_environments(tmp_path_factory.mktemp("sides"), "numpy", PLANTED)


@pytest.fixture
def desk(tmp_path, sides):
    return Desk(tmp_path / "desk", sides)


def compare_with_library(desk, library, script, *arguments, **variables):
    """The library is installed, as far as the script can tell."""
    folder = desk.folder.with_name("libraries")
    folder.mkdir()
    (folder / "library.py").write_text(library)
    desk.write("slow.py", f"import time, numpy, library\n{script}")
    return desk.compare("--script", *arguments, expect=1, PYTHONPATH=str(folder), **variables)


def logging_to(log):
    return f"open({str(log)!r}, 'a').write('x')"


def test_a_scripts_trial_and_profile_need_no_import_of_their_own(desk, tmp_path):
    imports, started = tmp_path / "imports", time.monotonic()
    report = compare_with_library(desk, logging_to(imports), WORK, "slow.py", "--allow-writes")
    (case,) = report["cases"]
    assert len(imports.read_text()) == 2 * min(4, case["rounds"])
    assert "sleep" in case["profile"][0]["name"] or "cumsum" in case["profile"][0]["name"]
    assert f"after {case['rounds']} rounds, work.Script.time_run" in re.search("^slower: .*", desk.output, re.M)[0]
    assert 0.5 < report["seconds"] / (time.monotonic() - started) <= 1


@pytest.mark.parametrize("script", ["slow.py", pytest.param("slow.py:step", marks=pytest.mark.slow)])
def test_code_that_passes_the_time_limit_only_while_it_is_watched_gets_its_verdict(desk, script):
    library = "import sys, time\ndef call(): time.sleep(0.25 if sys.gettrace() else 0)"
    code = f"def step():\n    for _ in range(100): library.call()\n    {WORK}\nif __name__ == '__main__': step()"
    report = compare_with_library(desk, library, code, script, "--timeout", 2)
    assert report["cases"][0]["verdict"] == "slower"
    assert not report["work"]["doubts"]


@pytest.mark.slow
def test_a_functions_first_calls_come_from_the_rounds_of_its_other_calls(desk, tmp_path):
    imports, loads = tmp_path / "imports", tmp_path / "loads"
    script = f"{logging_to(loads)}\ndef step(): {WORK}"
    report = compare_with_library(desk, logging_to(imports), script, "slow.py:step", "--allow-writes")
    assert [case["verdict"] for case in report["cases"]] == ["slower", "slower"]
    assert len(imports.read_text()) <= 2 * max(case["rounds"] for case in report["cases"])
    # Besides the rounds: the trial, its look for used-up state, and the profile.
    assert len(loads.read_text()) < 2 * (sum(case["rounds"] for case in report["cases"]) + 2)


@pytest.mark.parametrize(
    ("library", "check"),
    [
        (
            "import concurrent.futures as futures\npool = futures.ThreadPoolExecutor(1)\npool.submit(int).result()",
            "assert library.pool.submit(int).result(timeout=20) == 0",
        ),
        pytest.param(
            "import os\nos.makedirs(os.environ['NOTES'], exist_ok=True)",
            "import os; assert os.path.isdir(os.environ['NOTES'])",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "import os\npid = os.getpid()", "import os; assert library.pid == os.getpid()", marks=pytest.mark.slow
        ),
    ],
    ids=["thread", "folder", "pid"],
)
def test_a_script_whose_imports_do_not_survive_a_fork_gets_new_interpreters(desk, tmp_path, library, check):
    report = compare_with_library(desk, library, f"{check}\n{WORK}", "slow.py", NOTES=str(tmp_path / "notes"))
    assert not (tmp_path / "notes").exists()
    assert "cumsum" in report["cases"][0]["profile"][0]["name"] and "not sampled" not in desk.output


@pytest.mark.parametrize("target", ["late.py", pytest.param("late.py:step", marks=pytest.mark.slow)])
def test_nothing_is_imported_ahead_of_code_that_may_set_a_variable_for_it(desk, tmp_path, target):
    log = f"open({str(tmp_path / 'log')!r}, 'a').write(str(int('numpy' in sys.modules)) * ('once' not in vars(sys)))"
    desk.write("late.py", f"import sys, time\n{log}\nsys.once = 1\nimport numpy\ndef step(): {WORK}\nstep()")
    desk.compare("--script", target, "--allow-writes", expect=1)
    assert set((tmp_path / "log").read_text()) == {"0"}


def test_a_forked_run_leaves_what_an_import_has_made_and_both_sides_drew_alike(desk, tmp_path):
    library = "import random, tempfile\nfolder, drawn = tempfile.TemporaryDirectory(), random.random()"
    check = f"import os; os.stat(library.folder.name); print(library.drawn, file=open({str(tmp_path / 'log')!r}, 'a'))"
    compare_with_library(desk, library, f"{check}\n{WORK}", "slow.py", "--allow-writes")
    assert len(set((tmp_path / "log").read_text().split())) == 1


@pytest.mark.parametrize(
    "start",
    ["atexit.register(step)", pytest.param("multiprocessing.Process(target=step).start()", marks=pytest.mark.slow)],
)
def test_work_that_python_waits_for_at_its_exit_is_timed_and_forks_draw_apart(desk, start):
    draws = "multiprocessing.set_start_method('fork')\npool = multiprocessing.Pool(2, maxtasksperchild=1)\n"
    draws += "assert len(set(pool.map(draw, [0, 1], 1))) == 2"
    functions = f"def step(): {WORK}\ndef draw(_): return numpy.random.default_rng().random()"
    desk.write(
        "late.py", f"import atexit, multiprocessing, time, numpy\n{functions}\n{draws}\npool.terminate()\n{start}"
    )
    desk.run("compare", *desk.sides, "--script", "late.py", "--factor", 1.2, expect=1)


def test_a_script_that_only_defines_things_is_refused(desk):
    desk.write("idle.py", "import numpy\nimport os\ndef step(): pass")
    desk.compare("--script", "idle.py", expect=2)
    assert "on both sides: it does next to nothing" in desk.output


def test_ctrl_c_prints_the_ratio_so_far(desk):
    desk.write("slow.py", f"import time, numpy\ntime.sleep(0.4)\n{WORK}")
    command = [BIN / "opwatch", "compare", *desk.sides, "--script", "slow.py"]
    environ = {**os.environ, "XDG_CACHE_HOME": str(desk.folder.parent / "cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=desk.folder, env=environ, text=True, **pipes) as run:
        next(line for line in run.stderr if line.startswith("so far"))
        run.send_signal(signal.SIGINT)
        output = run.communicate()[0]
    assert run.returncode == 130
    assert re.search(r"^unsure +1\.\d+ .* work\.Script\.time_run", output, re.M) and "imports are not counted" in output
