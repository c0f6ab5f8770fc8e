"""Case names, series versions, and the names that declarations import."""

import json
import os
import subprocess
import sys
from functools import partial

import pytest
from released_support import CATALOGUE, FRAMEWORKS, Project, assert_released_keys, at_once, sample

pytestmark = pytest.mark.real

# asv's own discovery, as stock `asv run` does it.
DISCOVER = """
import json, sys
from asv_runner.discovery import disc_benchmarks

print(json.dumps({one.name: one.version for one in disc_benchmarks(sys.argv[1])}))
"""
# What the user docs name. The catalogue's classes are pinned by their cases' names.
DOCUMENTED_IMPORTS = """
from benchmarks._harness import Case, Metric, Operator, Product, shape_rules, staged
from benchmarks._harness import derived, distinct, drawn, indexes, integers, mask, normal, numbers, uniform
from benchmarks._harness.variant_rules import CONVOLUTION, COPYING, FACTORISATION, GENERAL, IMAGE, NO_VARIANTS
from benchmarks._harness.variant_rules import POINTWISE, POOLING, PRODUCT, REALS, REDUCTION, ROW_WISE, SORTING
from benchmarks._harness.variant_rules import TRANSFORM
from benchmarks import _references, _sizes
from benchmarks._recording import Array, Call, Named, cases_for
from benchmarks.roi import BINS, RoiPooling2D

print("true")
"""


def in_suite(framework, code, *arguments):
    environ = os.environ | {"OPWATCH_FRAMEWORK": framework, "OPWATCH_DESCRIBE_ONLY": "1"}
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, cwd=CATALOGUE.parent, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def released_cases():
    """cases.json has rows of a class, its operator, and the methods, frameworks and arguments that all go together."""
    return {
        (f"{owner}.{method}({one})", operator, framework)
        for owner, operator, methods, frameworks, arguments in sample("cases.json")
        for method in methods.split()
        for framework in frameworks.split()
        for one in arguments
    }


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("listed"))
    listed, *versions = at_once(
        partial(project.report, "list", "--config", CATALOGUE.parent / "asv.conf.json"),
        *(partial(in_suite, framework, DISCOVER, str(CATALOGUE)) for framework in FRAMEWORKS),
    )
    return {"list": listed, **dict(zip(FRAMEWORKS, versions, strict=True))}


def test_every_case_keeps_its_name_operator_and_frameworks(found):
    assert_released_keys("list", found["list"])
    listed = {(case["name"], case["operator"], name) for case in found["list"]["cases"] for name in case["frameworks"]}
    assert released_cases() - listed == set()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_no_series_ends(found, framework):
    """versions.json has the first 8 digits of each version. A new version hides every stored point of its benchmark."""
    released = {
        f"{owner}.{method}": version
        for owner, frameworks in sample("versions.json").items()
        for method, version in frameworks.get(framework, {}).items()
    }
    assert {name for name, version in released.items() if found[framework].get(name, "")[:8] != version} == set()


def test_declarations_can_import_what_the_docs_offer():
    assert in_suite("numpy", DOCUMENTED_IMPORTS)
