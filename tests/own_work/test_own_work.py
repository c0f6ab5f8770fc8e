"""Statements and scripts, on two real environments: NumPy as it is, and with changes planted in it."""

import json

import pytest
from own_work_support import Desk

pytestmark = pytest.mark.real

# What the head's NumPy has, by the name of the variable that turns it on.
PLANTED = """
import os, time, numpy
def _wrap(name, change):
    plain = getattr(numpy, name)
    setattr(numpy, name, lambda *args, **kwargs: change(plain(*args, **kwargs)))
_plant = os.environ.get("PLANT")
if _plant == "slow":
    _wrap("cumsum", lambda result: time.sleep(0.02) or result)
elif _plant == "slow_import":
    time.sleep(0.3)
elif _plant == "wrong":
    _wrap("cumsum", lambda result: result * 1.001)
elif _plant == "gone":
    del numpy.cumsum
"""
PASTED = """\
import argparse, random, time
import numpy as np
from helper import SIZE

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--loops", type=int, required=True)
    x = np.random.rand(SIZE) + np.loadtxt("data.txt").sum()
    start = time.perf_counter()
    for _ in range(parser.parse_args().loops):
        np.cumsum(x)
        time.sleep(0.01)
    print("a line of its own", time.perf_counter() - start)

if __name__ == "__main__":
    main()
"""


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return Desk.two_environments(tmp_path_factory.mktemp("sides"), "numpy", PLANTED)


@pytest.fixture
def desk(tmp_path, sides):
    return Desk(tmp_path / "my dösk", sides)


def verdicts(report):
    return {case["metric"]: case["verdict"] for case in report["cases"]}


def test_a_pasted_script_runs_with_its_arguments_and_files_and_its_imports_are_kept_apart(desk):
    desk.write("slow.py", "\ufeff" + PASTED.replace("\n", "\r\n"), helper="SIZE = 1000")
    desk.write("data.txt", "1 2 3")
    report = desk.compare("--script", "slow.py --loops 3", expect=1, PLANT="slow")
    assert report["cases"][0]["ratio"] == pytest.approx(3, rel=0.3)
    assert report["setups"][0]["threads"] is None
    assert "a line of its own" not in desk.output
    assert sorted(path.name for path in desk.folder.iterdir()) == ["data.txt", "helper.py", "report.json", "slow.py"]

    report = desk.compare("--script", "slow.py --loops 3", PLANT="slow_import")
    assert verdicts(report) == {"time": "same"}
    base, head = report["work"]["import_seconds"]
    assert head - base > 0.1


@pytest.mark.slow
def test_both_sides_get_the_same_seeds_and_the_threads_of_the_author(desk, tmp_path):
    log = tmp_path / "log"
    desk.write(
        "draws.py",
        f"""
        import os, random, time, numpy as np
        drawn = random.random(), np.random.rand(), np.random.default_rng().random(), np.random.default_rng().random()
        os.system(f"echo {{os.environ.get('OMP_NUM_THREADS')}} {{' '.join(map(str, drawn))}} >> {log}")
        time.sleep(0.03)
        """,
    )
    desk.compare("--script", "draws.py", "--allow-writes")
    (line,) = set(log.read_text().splitlines())
    assert line.startswith("None ") and len(set(line.split())) >= 4
    log.unlink()
    desk.run("compare", *desk.sides, "--script", "draws.py", "--threads", 2, "--factor", 3, "--allow-writes")
    assert {line.split()[0] for line in log.read_text().splitlines()} == {"2"}


@pytest.mark.parametrize(
    "loop",
    [
        "end = time.time() + 0.05\nwhile time.time() < end: step()\n"
        "start = time.monotonic()\nwhile True:\n step()\n spent = time.monotonic() - start\n if spent > 0.05: break",
        "%timeit -n 5 step()",
    ],
)
@pytest.mark.slow
def test_a_loop_that_runs_for_a_fixed_time_hides_nothing(desk, loop):
    desk.write("loop.py", f"import time, timeit, numpy\ndef step(): numpy.cumsum([1]), time.sleep(0.01)\n{loop}")
    assert desk.compare("--script", "loop.py", expect=1, PLANT="slow")["cases"][0]["ratio"] > 2.2


def test_a_function_that_runs_for_a_fixed_time_does_not_pass(desk):
    loop = "end = time.time() + 0.1\nwhile time.time() < end: numpy.cumsum([1]), time.sleep(0.001)"
    report = desk.compare("--setup", "import time, numpy", "--stmt", loop, expect=2, PLANT="slow")
    assert report["incomplete"] and "the sides do different work" in desk.output


def test_an_iterator_that_runs_out_is_refused(desk):
    desk.compare("--setup", "import numpy; q = map(abs, [1, 2])", "--stmt", "for x in q: numpy.cumsum(x)", expect=2)
    assert "it uses up q" in desk.output


@pytest.mark.slow
def test_every_run_finds_the_files_as_they_were(desk):
    desk.write("count.txt", "0")
    desk.write(
        "cached.py",
        """
        import os, time, numpy as np
        assert open("count.txt").read() == "0"
        open("count.txt", "w").write("1")
        time.sleep(0.01)
        if not os.path.exists("cache.npy"):
            np.save("cache.npy", np.cumsum([1]))
        """,
    )
    desk.compare("--script", "cached.py", expect=1, PLANT="slow")
    assert (desk.folder / "count.txt").read_text() == "0" and not (desk.folder / "cache.npy").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('so far')\n1 / 0", "so far\n  Traceback"),
        ("raise NotImplementedError('no skip')", "fails on both sides: NotImplementedError: no skip"),
        ("import os; os._exit(0)", "ended before the script did"),
        ("import sys; sys.stdin.read()", "it reads standard input"),
        ("import threading; threading.Thread(target=lambda: 1 / 0).start()", "ZeroDivisionError"),
        ("input()", "it reads standard input"),
        ("import time; time.sleep(99)", "give it longer with --timeout"),
        ("def never_called(): pass", "does next to nothing"),
        ("import no_such_package", "No module named 'no_such_package'"),
        ("!pip install numpy", "line 2: SyntaxError"),
    ],
)
@pytest.mark.slow
def test_a_script_that_cannot_be_timed_exits_with_2_and_says_why(desk, code, message):
    desk.write("bad.py", f"import numpy\n{code}")
    desk.run("compare", *desk.sides, "--script", "bad.py", "--timeout", 3, expect=2)
    assert message in desk.output
    assert "benchmarks/_work" not in desk.output or "--timeout" in message


@pytest.mark.parametrize("script", ["deep.py", pytest.param("deep.py:report", marks=pytest.mark.slow)])
def test_calls_cost_no_page_faults_at_any_depth_of_the_stack(desk, script):
    desk.write(
        "deep.py",
        """
        import resource
        def leaf():  # Its frame is the larger, so at some depth it is the first not to fit in a chunk.
            a = b = c = d = e = f = g = h = i = j = k = l = m = n = o = p = 0
        def faults_at(depth):
            if depth:
                return faults_at(depth - 1)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(100): leaf()
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        def report():
            costly = [depth for depth in range(600) if faults_at(depth) >= 100 and faults_at(depth) >= 100]
            raise RuntimeError(f"costly depths: {costly}")
        if __name__ == "__main__":
            report()
        """,
    )
    # A script that fails when it is forked is tried again in a new interpreter, so this covers both.
    desk.run("compare", *desk.sides, "--script", script, expect=2)
    assert "costly depths: []" in desk.output


def test_a_statement_that_only_imports_is_refused(desk):
    desk.run("compare", *desk.sides, "--stmt", "import numpy; from json import loads", expect=2)
    assert "--stmt only imports" in desk.output and "FILE:FUNCTION" in desk.output


@pytest.mark.slow
def test_a_function_has_a_first_call_and_is_loaded_without_its_guard(desk):
    desk.write(
        "model.py",
        """
        import functools, time, numpy as np
        plan = functools.cache(lambda: [np.cumsum([1]) for _ in range(3)])
        def step():
            time.sleep(0.01)
            return plan()
        if __name__ == "__main__":
            raise SystemExit("the guard ran")
        """,
    )
    report = desk.compare("--script", "model.py:step", expect=1, PLANT="slow")
    assert verdicts(report) == {"first_call": "slower", "time": "same"}
    assert "no reference" in desk.output
    desk.run("compare", *desk.sides, "--script", "model.py:stop", expect=2)
    assert "has no function stop. It has step" in desk.output


def test_results_are_compared(desk):
    statement = ["--setup", "import numpy as np, time", "--setup", "x = np.random.rand(99)"]
    statement += ["--stmt", "time.sleep(0.002); np.cumsum(x), __import__('os').getpid()"]
    report = desk.compare(*statement, "--markdown", "out.md", expect=3, PLANT="wrong")
    assert verdicts(report) == {"result": "broken", "time": "same"}
    assert report["work"]["results"]["unrepeatable"] == ["result[1]"]
    assert "result[0] differs by up to" in (desk.folder / "out.md").read_text()
    desk.compare(*statement, "--ignore-results", PLANT="wrong")
    assert "The results differ. There is no reference" in desk.output
    assert verdicts(desk.compare(*statement, expect=3, PLANT="gone")) == {"time": "broken"}
    assert "AttributeError" in desk.output


@pytest.mark.parametrize(
    "change",
    ["data['x'].sort()", *(pytest.param(one, marks=pytest.mark.slow) for one in ("x = np.sort(x)", "items.pop()"))],
)
def test_a_statement_that_changes_its_data_gets_it_back(desk, change):
    setup = "import numpy as np, time; x = np.arange(9.0)[::-1].copy(); data = {'x': x.copy()}; items = {1}"
    is_fresh = "assert x[0] == data['x'][0] == 8 and items; time.sleep(0.002)"
    report = desk.compare("--setup", setup, "--stmt", is_fresh, "--stmt", change)
    assert len(report["work"]["restored"]) == 1


@pytest.mark.parametrize(
    "form",
    [
        pytest.param(("--script", "slow.py"), marks=pytest.mark.slow),
        ("--script", "slow.py:step"),
        pytest.param(
            ("--setup", "import numpy", "--stmt", "numpy.cumsum([1]); numpy.cumsum([1])"), marks=pytest.mark.slow
        ),
    ],
)
def test_explain_names_the_function_in_each_form_of_work(desk, form):
    step = "def step():\n    time.sleep(0.02)\n    numpy.cumsum([1])\n    numpy.cumsum([1])"
    desk.write("slow.py", f"import time, numpy\n{step}\nif __name__ == '__main__':\n    step()")
    desk.run("explain", *desk.sides, *form, "--factor", 1.3, "--json", "why.json", PLANT="slow")
    first = json.loads((desk.folder / "why.json").read_text())["functions"][0]
    assert first["added_seconds"] == pytest.approx(0.04, rel=0.4) and first["file"] == "planted_change.py"


@pytest.mark.slow
def test_explain_leaves_out_what_runs_with_the_clock_stopped(desk):
    """The file is loaded afresh before each call, and only that loading is slower on the head."""
    cached = "import functools, time, numpy\nnumpy.cumsum([1])\nstep = functools.cache(lambda: time.sleep(0.02))"
    desk.write("slow.py", cached)
    options = ("--script", "slow.py:step", "--bench", "time_fresh_call", "--factor", 1.6, "--json", "why.json")
    desk.run("explain", *desk.sides, *options, PLANT="slow")
    files = {one["file"] for one in json.loads((desk.folder / "why.json").read_text())["functions"]}
    assert "slow.py" in files and not files & {"planted_change.py", "shutil.py"}


@pytest.mark.slow
def test_bisect_and_hunt_need_no_project(tmp_path, env_dir):
    (tmp_path / "cache/opwatch").mkdir(parents=True)
    (tmp_path / "cache/opwatch/env").symlink_to(env_dir)
    desk = Desk(tmp_path / "empty")
    desk.write("slow.py", "import numpy as np\nx = np.ones(100_000)\nfor _ in range(100): np.trim_zeros(x)")
    for command in (["bisect", "2.1.3", "2.2.0"], ["hunt", "2.1.3..2.2.0"]):
        desk.run(*command, "--script", "slow.py", "--factor", 2, "--json", "found.json")
        (step,) = json.loads((desk.folder / "found.json").read_text())["steps"]
        assert "2.2.0" in json.dumps(step) and "2.1.3" in json.dumps(step)
    assert sorted(path.name for path in desk.folder.iterdir()) == ["found.json", "slow.py"]
