"""What a worker is spared as it starts."""

import os
import sys

from support import host_build, run_in, worker_for

from opwatch.builds.build import Build
from opwatch.measure.discovery import describe

# `track_compiled` counts the compilations of `planted`, and `track_value` says which text ran.
COUNTING = """
import os, sys

compiled = []
sys.addaudithook(lambda event, args: event == "compile" and "planted" in str(args[1]) and compiled.append(args))
import planted

def track_compiled():
    return len(compiled)

def track_value():
    assert planted.value.__code__.co_filename == planted.__file__
    return planted.value()
"""


def suite_with(folder, code):
    (folder / "suite").mkdir()
    (folder / "suite" / "__init__.py").touch()
    (folder / "suite" / "mine.py").write_text(code)
    return folder / "suite"


def values_in(build, suite):
    values = {}
    with worker_for(build, suite) as worker:
        for case in describe(worker, suite).cases:
            worker.open(case)
            values[case.name.removeprefix("mine.track_")] = worker.run().value
            worker.close_case()
    return values


def test_a_module_is_compiled_once_and_nothing_is_written_beside_it(tmp_path):
    suite = suite_with(tmp_path, COUNTING)

    def run(site, value, dont_write="1"):
        (file := tmp_path / site / "planted.py").parent.mkdir(exist_ok=True)
        file.write_text(f"# {tmp_path}\ndef value(): return {value}")
        os.utime(file, (0, 0))
        variables = {"PYTHONPATH": str(file.parent), "PYTHONDONTWRITEBYTECODE": dont_write}
        return values_in(Build(site, sys.executable, variables), suite)

    assert run("one", 1) == {"compiled": 1, "value": 1}
    assert run("other", 1) == {"compiled": 0, "value": 1}
    # The same size and time.
    assert run("one", 2) == {"compiled": 1, "value": 2}
    assert not list(tmp_path.rglob("*.pyc"))
    assert run("one", 2, dont_write=None) == {"compiled": 0, "value": 2}
    # Python trusts the bytecode that it has just written, which shows that it is read.
    assert run("one", 3) == {"compiled": 0, "value": 2}


def test_asv_runner_imports_pympler_only_for_a_benchmark_of_memory(tmp_path):
    code = """import sys
def mem_list(): return [0] * 1000
def track_has_pympler(): return int("pympler" in sys.modules)
"""
    values = values_in(host_build("numpy"), suite_with(tmp_path, code))
    assert values["has_pympler"] == 0 and values["mine.mem_list"] > 8000


def test_an_operator_that_is_completed_late_has_the_same_cases_and_versions():
    code = """
        import json, os, benchmarks
        from opwatch.asv_compat.runner import LoadedBenchmark, discover

        if os.environ["IS_LATE"]:
            LoadedBenchmark("benchmarks", "normalization.BatchNormalization.time_forward-0")
        import benchmarks.normalization as module
        versions = [vars(one)["versions"] for one in (module.BatchNormalization, module.FixedBatchNormalization)]
        are_complete = [isinstance(one, dict) for one in versions]
        print(json.dumps([are_complete, discover("benchmarks", print, ["normalization"])]))
    """
    early, late = (run_in(host_build("torch", OPWATCH_DESCRIBE_ONLY="1", IS_LATE=flag), code) for flag in ("", "1"))
    assert (early[0], late[0]) == ([True, True], [True, False])
    assert early[1] == late[1]
