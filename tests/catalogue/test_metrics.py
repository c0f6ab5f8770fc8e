"""Memory, first calls and imports; side-by-side tables; coverage; and users' own operators."""

import re
import sys

import pytest
from chainer_repository import ROOT
from support import RELU, SUITE, host_build, worker_for

from opwatch.commands.list import read_catalogue
from opwatch.measure.discovery import describe
from opwatch.model.selection import Selection

pytestmark = pytest.mark.real

MEGABYTE = 1 << 20


def values(build, folder, pattern, device="cpu"):
    found = []
    with worker_for(build, folder) as worker:
        for case in Selection((pattern,), device=device).pick(describe(worker, folder).cases):
            worker.open(case)
            found.append(worker.run().value)
            worker.close_case()
    return found


@pytest.mark.parametrize(("framework", "device"), [("numpy", "cpu"), ("torch", "cpu"), ("cupy", "cuda")])
def test_memory_is_the_operators_own_peak(workspace, framework, device):
    workspace.write(
        "mine.py",
        f"""
        from ._harness import Case, Operator
        class Hungry(Operator):
            cases = [Case((8,), megabytes=1), Case((8,), megabytes=50)]
            reference = lambda x: x
            torch = xp = lambda api, x, megabytes: x + api.zeros(megabytes * {MEGABYTE}, dtype=api.int8)[0]
        """,
    )
    peaks = values(host_build(framework), workspace.folder / "benchmarks", "Hungry.track_forward_memory", device)
    assert peaks == pytest.approx([MEGABYTE, 50 * MEGABYTE], rel=0.01)


def test_the_check_fails_on_memory_first_call_and_import(workspace, repository):
    workspace.add_families("convolution")
    repository.append(RELU, "\n_relu = relu\ndef relu(x):\n    numpy.empty(10**6)\n    return _relu(x)\n")
    repository.append(
        "chainer/functions/__init__.py",
        "import functools, sys, time\ntime.sleep(0.7 * (sys.argv[0] == '-c'))\n"
        "_plan = functools.cache(lambda: time.sleep(0.1))\n"
        "_convolve = convolution_2d\ndef convolution_2d(*args):\n    _plan()\n    return _convolve(*args)\n",
    )
    head = repository.commit("Allocate, plan and dawdle")
    patterns = [r"\.Relu.track_forward_memory\('64x", r"\.Convolution2D.(track_first_call|time_forward..4x)", "Import"]
    options = [word for pattern in patterns for word in ("--bench", pattern)]
    options += ["--repo", repository.folder, "--tier", "standard", "--device", "cpu", "--factor", "1.5"]
    report = workspace.report("compare", repository.first, head, *options, expect=1)
    verdicts = {case["metric"]: case["verdict"] for case in report["cases"]}
    assert verdicts == {"memory": "slower", "first_call": "slower", "import": "slower", "time": "same"}


def test_a_broken_numpy_does_not_vouch_for_itself(workspace):
    workspace.write(
        "mine.py",
        """
        import os
        import numpy as np
        from ._harness import Case, Operator
        if not os.environ.get("OPWATCH_DESCRIBE_ONLY"):
            np.cbrt = np.negative
        class Mine(Operator):
            cases = [Case((8,))]
            reference = xp = "cbrt"
        """,
    )
    folder = workspace.folder / "benchmarks"
    with worker_for(host_build("numpy"), folder) as worker:
        (case,) = Selection(("Mine.time",)).pick(describe(worker, folder).cases)
        assert worker.try_case(case).status == "wrong"


def test_the_catalogue_is_as_wide_as_the_docs_say():
    owners, import_errors = read_catalogue(SUITE, ["chainer", "torch", "cupy", "numpy"], Selection(tier=None))
    timed = {case: frameworks for case, frameworks in owners.items() if case.is_timing}
    assert not import_errors

    def operators(framework=None, tier=None):
        cases = (c for c, names in timed.items() if framework in (None, *names) and tier in (None, c.tier))
        return {case.operator for case in cases}

    counts = [len(operators(name)) for name in (None, "torch", "chainer", "numpy", "cupy")]
    assert "{} operators: {} in PyTorch, {} in Chainer, {} in NumPy and {} in CuPy".format(*counts) in " ".join(
        (ROOT / "docs" / "figures.md").read_text().split()
    )
    assert f"{counts[0]} deep-learning operators" in " ".join((ROOT / "README.md").read_text().split())
    assert operators(tier="standard") | operators(tier="wide") == operators()
    assert all(re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", name) for name in operators())


def test_coverage_lists_what_has_no_benchmark(workspace):
    workspace.add_families("convolution", "pointwise")
    reports = workspace.report(
        "coverage", "--framework", "chainer=7.8.1", "--framework", "torch", "--framework", "numpy"
    )
    expected = {"chainer": ("relu", "black_out"), "torch": ("conv2d", "rrelu"), "numpy": ("exp", "nextafter")}
    for framework, (covered, missing) in expected.items():
        assert covered in reports["frameworks"][framework]["covered"]
        assert missing in reports["frameworks"][framework]["missing"]
        assert missing in workspace.output


@pytest.mark.slow
def test_versus_pairs_each_variant_with_its_nearest_and_says_where_a_library_loses(workspace):
    workspace.write(
        "mine.py",
        """
        import time
        from ._harness import SMOKE, Case, Operator
        class Mine(Operator):
            cases = [Case((2, 2, 2, 2), tier=SMOKE), Case((2, 2, 2, 2), tier=SMOKE, layout="channels_last")]
            libraries = ["onednn"]
            differentiable = False
            reference = lambda x: x
            torch = lambda torch, x: (time.sleep(0.008 if torch.backends.mkldnn.enabled else 0.001), x)[1]
            xp = lambda xp, x: (time.sleep(0.002), x)[1]
        """,
    )
    options = ("--framework", f"torch={sys.prefix}", "--framework", "numpy", "--device", "cpu", "--factor", "1.5")
    rows = {row["variant"]: row for row in workspace.report("versus", "mine", *options)["cases"]}
    assert {variant: (row["against"], row["verdict"]) for variant, row in rows.items()} == {
        "torch cpu": (None, None),
        "torch cpu oneDNN off": ("torch cpu", "faster"),
        "torch cpu channels_last": ("torch cpu", "same"),
        "numpy cpu": ("torch cpu", "faster"),
    }
    assert [variant for variant, row in rows.items() if row["accelerator_loses"]] == ["torch cpu oneDNN off"]
    assert "Where the accelerated path loses" in workspace.output
    assert "Did you mean 'softmax'?" in workspace.run("opwatch", "versus", "softmx", "--framework", "numpy", expect=2)


def test_an_implementation_runs_only_in_the_frameworks_that_it_has_code_for(workspace):
    workspace.write(
        "mine.py",
        """
        from .activation import Softmax
        class Mine(Softmax):
            name, implementation = "softmax", "mine"
            numpy = lambda np, x: x
        class Portable(Mine):
            implementation = "portable"
            xp = lambda xp, x: x
        class Smaller(Softmax):
            cases = Softmax.cases[:1]
        """,
    )
    frameworks = {}
    for case in workspace.report("list", "--bench", r"^mine\.")["cases"]:
        frameworks.setdefault(case["name"].split(".")[1], set()).update(case["frameworks"])
    everywhere = {"chainer", "cupy", "numpy", "torch"}
    assert frameworks == {"Mine": {"numpy"}, "Portable": {"numpy", "cupy"}, "Smaller": everywhere}


def test_the_guide_to_adding_an_operator_works(workspace):
    guide = (ROOT / "docs/reference/operators.md").read_text()
    code = re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1]
    assert len(code.splitlines()) < 20
    workspace.write("my_operators.py", code)
    listed = workspace.report("list", "--bench", "my_operators")["cases"]
    assert {framework for case in listed for framework in case["frameworks"]} == {"chainer", "torch", "numpy", "cupy"}
    options = ("--bench", "my_operators.*cpu", "--factor", "3")
    report = workspace.report("compare", "7.8.1", "7.8.1", *options, OPWATCH_TIER="")
    assert [case["verdict"] for case in report["cases"]] == ["same"] * 4
