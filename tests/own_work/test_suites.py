"""Suites that were written for another harness. The head's work is four times the base's, by a variable."""

import csv
import json
import subprocess
import textwrap

import pytest
import yaml
from own_work_support import Desk

pytestmark = pytest.mark.real
WORK = """
    import os
    SCALE = int(os.environ.get("SCALE", 1))
    def work(size=2000):
        sum(range(size * SCALE))
        return size
"""


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk", ["same", "same", "--head-env", "SCALE=4"])


def verdicts(report):
    return {case["name"].partition("::")[2]: case["verdict"] for case in report["cases"]}


def test_pytest_collects_and_runs_the_benchmarks_and_each_is_timed_inside_its_test(desk):
    conftest = """
        import contextvars, pytest
        @pytest.fixture(params=[1000, 3000])
        def size(request):
            return request.param
        @pytest.fixture
        def resource():
            state = {"is_open": True}
            yield state
            state["is_open"] = False
        def pytest_benchmark_update_json(output_json): pass
    """
    tests = """
        import functools, itertools, pytest
        from lib import SCALE, work

        def test_sizes(benchmark, size):
            assert benchmark(work, size=size) == size

        def test_fixture_is_alive(benchmark, resource):
            @benchmark
            def run():
                assert resource["is_open"]
                sum(range(2000))

        def test_setup_is_not_timed(benchmark):
            def setup():
                work(20000)
                return ([1] * 3000,), {}
            benchmark.pedantic(lambda items: [items.pop() for _ in range(3000)], setup=setup, rounds=5)

        def test_only_one_call_counts(benchmark):
            calls = []
            cached = functools.lru_cache(lambda: calls.append(work(1_000_000)))
            benchmark.pedantic(cached)

        def test_some_calls_pay(benchmark):
            calls = itertools.count(1)
            benchmark(lambda: sum(range(10000 if next(calls) % 8 else 10000 * SCALE**3)))

        def test_counts_its_calls(codspeed_benchmark):
            calls = []
            codspeed_benchmark.pedantic(lambda: calls.append(work()), rounds=1)
            assert len(calls) == 1

        class TestMore:
            @pytest.mark.benchmark
            def test_marked(self):
                work()

            def test_wrong_on_the_head(self, benchmark):
                benchmark(sum, range(2000))
                assert SCALE == 1

            def test_skips(self, benchmark):
                pytest.skip("no device")

        def test_is_no_benchmark():
            raise SystemExit
    """
    desk.write("pytest.ini", "[pytest]\naddopts = --cov --benchmark-disable -n 2\nfilterwarnings = error")
    desk.write("test_it.py", tests, conftest=conftest, lib=WORK)
    report = desk.compare("--script", ".", expect=3)
    assert verdicts(report) == {
        **dict.fromkeys(["test_sizes[1000]", "test_sizes[3000]", "TestMore::test_marked"], "slower"),
        **dict.fromkeys(["test_only_one_call_counts", "test_counts_its_calls", "test_some_calls_pay"], "slower"),
        **dict.fromkeys(["test_fixture_is_alive", "test_setup_is_not_timed"], "same"),
        "TestMore::test_wrong_on_the_head": "broken",
        "TestMore::test_skips": "skipped",
    }
    assert sorted(path.name for path in desk.folder.iterdir()) == sorted(
        ["pytest.ini", "test_it.py", "conftest.py", "lib.py", "report.json"]
    )


def test_a_file_that_only_the_head_cannot_import_is_broken(desk):
    benchmark = "\nimport pytest\n@pytest.mark.parametrize('size', [2000, 9])\n"
    benchmark += "def test_it(benchmark, size):\n    benchmark(sum, range(size))"
    desk.write("test_fine.py", benchmark, test_other=f"import lib\nassert lib.SCALE == 1{benchmark}", lib=WORK)
    cases = desk.compare("--script", ".", "--bench", "test_it[2000]", expect=3)["cases"]
    assert {case["name"]: case["verdict"] for case in cases} == {
        "test_other.py::test_it[2000]": "broken",
        "test_fine.py::test_it[2000]": "same",
    }


def test_each_benchmark_of_a_pyperf_script_is_a_case_at_its_true_size(desk):
    script = """
        import pyperf
        from lib import work

        def timing_itself(loops, size):
            work(20000)
            start = pyperf.perf_counter()
            for _ in range(loops):
                sum(range(size))
            return pyperf.perf_counter() - start

        async def waiting():
            work()

        if __name__ == "__main__":
            runner = pyperf.Runner(processes=3)
            runner.argparser.add_argument("--size", type=int)
            size = runner.parse_args().size
            runner.bench_func("a plain-call (1)", work, size)
            runner.bench_time_func("own clock", timing_itself, size, inner_loops=10)
            runner.bench_async_func("async", waiting)
            runner.timeit("statement", stmt=["work()"], setup="from lib import work", duplicate=2)
    """
    desk.write("bench.py", script, lib=WORK)
    report = desk.compare("--script", "bench.py --fast --size 2000", expect=1)
    slower = dict.fromkeys(["a plain-call (1)", "async", "statement"], "slower")
    assert verdicts(report) == {**slower, "own clock": "same"}
    seconds = {case["name"].partition("::")[2]: case["base_value"] for case in report["cases"]}
    assert 3 < seconds["statement"] / seconds["own clock"] < 30


@pytest.mark.parametrize(
    "work",
    [("--script", "run.py"), ("--script", "run.py:main", "--metric", "time")],
)
@pytest.mark.slow
def test_any_other_harness_that_chooses_its_loops_gets_no_same(desk, tmp_path, work):
    (tmp_path / "installed").mkdir()
    harness = """
        from time import perf_counter
        def measure(function):
            end = perf_counter() + 0.04
            while perf_counter() < end:
                function()
    """
    (tmp_path / "installed" / "harness.py").write_text(textwrap.dedent(harness))
    (tmp_path / "installed" / "lib.py").write_text(textwrap.dedent(WORK))
    desk.write("run.py", "import harness, lib\ndef main():\n    harness.measure(lib.work)\nmain()")
    report = desk.compare(*work, expect=2, PYTHONPATH=str(tmp_path / "installed"))
    assert [case["verdict"] for case in report["cases"]] == ["unsure"]
    assert "chooses its number of loops" in desk.output and "same:" not in desk.output
    if work[1] == "run.py":
        options = "--factor", 1.6, "--json", "found.json"
        desk.run("bisect", *desk.sides, *work, *options, expect=2, PYTHONPATH=str(tmp_path / "installed"))
        assert [case["verdict"] for case in json.loads((desk.folder / "found.json").read_text())["ends"]] == ["unsure"]
        desk.run("explain", *desk.sides, *work, *options, PYTHONPATH=str(tmp_path / "installed"))
        assert json.loads((desk.folder / "found.json").read_text())["case"]["verdict"] == "unsure"


@pytest.mark.parametrize(
    ("more", "verdict"),
    [
        ("perf_counter() < start + 0.2", "unsure"),
        pytest.param("calls < 100 and perf_counter()", "same", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_script_that_fails_on_a_fast_clock_is_still_told_from_a_harness(desk, tmp_path, more, verdict):
    (tmp_path / "installed").mkdir()
    harness = f"""
        from time import CLOCK_MONOTONIC, clock_gettime, perf_counter
        def measure(function):
            start, real_start, calls = perf_counter(), clock_gettime(CLOCK_MONOTONIC), 0
            while {more}:
                function()
                calls += 1
            if perf_counter() - start > 2 * (clock_gettime(CLOCK_MONOTONIC) - real_start):
                raise TimeoutError
    """
    (tmp_path / "installed" / "harness.py").write_text(textwrap.dedent(harness))
    desk.write("run.py", "import functools, harness\nharness.measure(functools.partial(sum, range(20000)))")
    report = desk.compare(
        "--script", "run.py", expect=2 * (verdict == "unsure"), PYTHONPATH=str(tmp_path / "installed")
    )
    assert [case["verdict"] for case in report["cases"]] == [verdict]


@pytest.mark.slow
def test_a_script_that_only_reads_the_clock_often_is_not_taken_for_a_harness(desk):
    script = "from time import time\nfor _ in range(20):\n    t = time(); sum(range(100000)); print(time() - t)"
    desk.write("run.py", script)
    assert [case["verdict"] for case in desk.compare("--script", "run.py")["cases"]] == ["same"]


def test_a_librarys_repository_is_its_own_gate_and_init_tracks_it(desk):
    def commit(scale):
        (desk.folder / "fastlib" / "__init__.py").write_text(
            f"import six\ndef work():\n    sum(range({scale} * 2000))\n"
        )
        git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
        for words in (["add", "."], ["commit", "-qm", f"Scale by {scale}"]):
            subprocess.run([*git, *words], cwd=desk.folder, check=True)

    (desk.folder / "fastlib" / "tests").mkdir(parents=True)
    (desk.folder / "fastlib" / "tests" / "__init__.py").touch()
    subprocess.run(["git", "init", "-qb", "main"], cwd=desk.folder, check=True)
    pyproject = """
        project = {name = "fastlib", version = "1", description = "", optional-dependencies.old = ["six"]}
        build-system = {requires = ["flit_core"], build-backend = "flit_core.buildapi"}
        tool.pytest.ini_options.pythonpath = ["."]
    """
    desk.write("pyproject.toml", pyproject)
    tests = """
        import fastlib, functools, time
        def test_work(benchmark):
            benchmark(fastlib.work)
        def test_once(benchmark):
            benchmark.pedantic(functools.lru_cache(lambda: time.sleep(0.05)))
    """
    desk.write("fastlib/tests/test_speed.py", tests)
    commit(1)
    subprocess.run(["git", "tag", "v1.0"], cwd=desk.folder, check=True)
    commit(4)
    desk.run("init")
    config = json.loads((desk.folder / "asv.conf.json").read_text())
    assert config["opwatch"] == {"distribution": "fastlib", "tests": ".", "site": "opwatch"}
    workflow = yaml.safe_load((desk.folder / ".github/workflows/opwatch.yml").read_text())
    assert (workflow[True], workflow["permissions"]) == ("pull_request", {"contents": "read"})

    desk.run("track", "v1.0..HEAD", "--factor", 1.6)
    assert "Scale by 4" in desk.output and "fastlib/tests/test_speed.py::test_work" in desk.output
    desk.run("export", "--bench", "test_once")
    stored = [float(row["measured"]) for row in csv.DictReader(desk.output.splitlines())]
    assert len(stored) == 2 and min(stored) >= 0.05
    assert (desk.folder / ".speed/html/index.html").exists()
    assert str(desk.folder) not in "".join(path.read_text() for path in desk.folder.glob(".speed/html/opwatch/*.json"))
    status = subprocess.run(["git", "status", "--short", "-uall"], cwd=desk.folder, capture_output=True, text=True)
    assert ".speed/results" in status.stdout and ".speed/env" not in status.stdout

    (desk.folder / "asv.conf.json").unlink()
    desk.sides = ["1.0", "HEAD"]
    (case,) = desk.compare("--bench", "test_work", expect=1)["cases"]
    assert (case["name"], case["profile"][0]["touched"]) == ("fastlib/tests/test_speed.py::test_work", True)
    assert str(desk.folder) not in case["command"] and "--tier" not in case["command"]


@pytest.mark.slow
def test_the_count_that_timeit_has_chosen_is_held_when_it_is_used_again(desk):
    desk.write("run.py", "import timeit\ntimeit.main(['-r', '2', '-s', 'from lib import work', 'work()'])", lib=WORK)
    (case,) = desk.compare("--script", "run.py", expect=1)["cases"]
    assert case["ratio"] > 2.5
