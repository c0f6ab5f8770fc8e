"""The host, a worker and the catalogue can all import the contract, and they read each other's values."""

import ast
import json
import subprocess
import sys
from pathlib import PurePath

import pytest

from opwatch.contract import CATALOGUE, PACKAGE
from opwatch.contract.facts import BenchmarkFacts, CaseFacts, Device, MetricFacts, Mode, Pass, Tier
from opwatch.contract.messages import RunResult, Watch
from opwatch.contract.requests import REPLY, Request, as_line
from opwatch.model.suite import Suite
from opwatch.system.errors import OpwatchError

FILES = sorted((CATALOGUE / "_contract").glob("[!_]*.py"))


def suite_with(attribute, params=()):
    entry = {"name": "a.B.time_c", "params": params, "opwatch": attribute}
    return Suite.from_asv(PurePath(), [json.loads(json.dumps(entry))])


def test_mypy_finds_each_module_under_the_hosts_name():
    stubs = {path.stem: path.read_text() for path in (PACKAGE / "contract").glob("*.pyi")}
    assert stubs == {path.stem: f"from benchmarks._contract.{path.stem} import *\n" for path in FILES}


def test_it_needs_only_the_standard_library_and_the_syntax_of_python_3_8():
    for path in FILES:
        ast.parse(path.read_text(), feature_version=(3, 8))
    imports = "; ".join(f"import opwatch.contract.{path.stem}" for path in FILES)
    # Without site-packages, the catalogue's own __init__.py would fail for lack of NumPy.
    subprocess.run([sys.executable, "-S", "-c", imports], cwd=PACKAGE.parent, check=True)


def test_the_host_reads_back_every_fact_that_a_benchmark_states():
    case = CaseFacts(Tier.WIDE, Device.CUDA, "4x4", (4, 4), "int8", "strided", "cudnn", Mode.COMPILE, 2.0, 64, True)
    metric = MetricFacts("calls", True, True, 1.5, 3, 20)
    names = ("x",), ("axis",), ("x", "axis")
    facts = BenchmarkFacts(
        metric, (None, case), "op", ("alias",), "loop", Pass.BACKWARD, True, "new", "old", True, *names, {"A": "1"}
    )
    (read,) = suite_with(facts.as_attribute(), [["'a'", "'b'"]]).cases
    assert (read.benchmark.facts, read.facts, read.index) == (facts, case, 1)


def test_a_bad_fact_is_named():
    with pytest.raises(OpwatchError, match=r"a\.B\.time_c has a bad `opwatch\.cases\.0\.tier`"):
        suite_with({"metric": "time", "cases": [{"tier": "huge"}]})


def test_a_watch_arrives_as_a_watch():
    sent = Request("describe", {"watch": Watch("root", ["asv"], names=frozenset({"x"})), "only_modules": None})
    assert Request.from_line(as_line(sent)).arguments["watch"] == Watch(
        "root", ["asv"], names=["x"], strings=[], files=[], opaque_libraries=[]
    )


def test_a_benchmark_may_return_only_what_asv_could_store():
    with pytest.raises(TypeError, match="not JSON serializable"):
        as_line({REPLY: RunResult(value=PurePath("file"))})
