"""`--kernel`, the grid's options and a subclass, through the real commands on NumPy."""

import json
import subprocess
import sys
import textwrap

import pytest
from browser import CHROMIUM, chromium
from chainer_repository import BIN
from support import Workspace

pytestmark = pytest.mark.real
KERNELS = """
import time
import numpy as np
from helper import exponentials

def slow(logits):
    time.sleep(0.02)
    e = exponentials(logits)
    return e / e.sum(axis=1, keepdims=True)

def wrong(logits):
    return exponentials(logits)
"""
SUBCLASSES = """
import time
from .activation import Softmax

class Mine(Softmax):
    numpy = lambda np, x: (time.sleep(0.005), Softmax.xp(np, x))[1]

class Misnamed(Softmax):
    numpy = lambda np, logits: logits
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """In a folder that is no project."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "my kernels"
    folder.mkdir()
    (folder / "k.py").write_text(KERNELS)
    (folder / "helper.py").write_text("import numpy\nexponentials = lambda x: numpy.exp(x - x.max())")

    def run(*arguments, expect):
        command = [BIN / "opwatch", *arguments, "--factor", "1.5", "--json", tmp_path / "a.json"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == expect, done.stderr
        assert {path.name for path in folder.iterdir()} <= {"k.py", "helper.py", "__pycache__"}
        return done.stderr if expect == 2 else json.loads((tmp_path / "a.json").read_text())["cases"]

    return run


def test_versus_takes_kernels_and_a_grid_with_no_project(run):
    kernels = [word for name in ("slow", "wrong", "absent") for word in ("--kernel", f"k.py:{name}")]
    rows = run("versus", "softmax", *kernels, "--shape", "4x8", "--dtype", "float32,float64", expect=3)
    assert [(row["dtype"], row["implementation"], row["status"], row["verdict"]) for row in rows] == [
        (dtype, *rest)
        for dtype in ("float32", "float64")
        for rest in [
            (None, "measured", None),
            ("slow", "measured", "slower"),
            ("wrong", "wrong", None),
            ("absent", "failed", None),
        ]
    ]


def test_a_sweep_shows_every_implementation_and_plots_two_shapes_of_one_size(run, tmp_path):
    arguments = ["--kernel", "k.py:slow", "--shape", "4x16,8x8", "--html", tmp_path / "a.html"]
    rows = run("sweep", "softmax", *arguments, expect=0)
    assert [(row["shape"], row["implementation"], row["verdict"]) for row in rows] == [
        (shape, name, None) for shape in ([4, 16], [8, 8]) for name in (None, "slow")
    ]
    assert (rows[1]["beside_baseline"]["verdict"], rows[1]["beside_baseline"]["against"]) == ("slower", "numpy")
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH, or CHROMIUM set")
    with chromium() as browser:
        page = browser.new_page()
        page.goto((tmp_path / "a.html").as_uri())
        assert page.locator("svg .point").all_text_contents() == ["4x16", "8x8"]
        marks = page.locator("svg .mark").all()
        assert [mark.text_content() for mark in marks] == [
            f"{'x'.join(map(str, row['shape']))} {row['implementation'] or 'numpy'}: {row['gb_per_s']:.3g}"
            for row in [*rows[::2], *rows[1::2]]
        ]
        assert len({mark.bounding_box()["y"] for mark in marks}) == 4
        assert len({mark.evaluate("mark => getComputedStyle(mark).fill") for mark in marks}) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["softmax", "--kernel", "k.py"], "must be FILE:FUNCTION"),
        (["softmax", "--kernel", "none.py:f"], "no Python file none.py"),
        (["--kernel", "k.py:slow"], "name one operator"),
    ],
)
def test_a_bad_kernel_is_refused(run, arguments, message):
    assert message in run("versus", *arguments, expect=2)


def test_a_subclass_joins_its_operator_and_a_misnamed_input_is_shown_the_right_names(tmp_path, env_dir):
    project = Workspace(tmp_path, env_dir, "numpy")
    project.write("mine.py", textwrap.dedent(SUBCLASSES))
    options = ["--framework", f"numpy={sys.executable}", "--factor", "1.5"]
    rows = project.report("versus", "softmax", *options, expect=3)["cases"]
    assert [(row["operator"], row["variant"], row["verdict"]) for row in rows] == [
        ("softmax", "numpy cpu", None),
        ("softmax", "numpy cpu mine", "slower"),
        ("softmax", "numpy cpu misnamed", None),
    ]
    assert "'logits' is neither an input nor a case parameter (x, shape, dtype)" in project.output
    listed = project.report("list", "--framework", "numpy", "--op", "mine", "--metric", "time")["cases"]
    assert {(case["operator"], *case["inputs"]) for case in listed} == {("softmax", "x")}


@pytest.mark.slow
def test_a_kernel_that_is_edited_is_checked_again_in_a_build_that_remembers(tmp_path, env_dir):
    project, file = Workspace(tmp_path, env_dir, "numpy"), tmp_path / "k.py"
    project.add_families("given_kernels")
    for floor, expected in ((0, 0), (1, 3)):
        file.write_text(f"import numpy\ndef relu(x):\n    return numpy.maximum(x, {floor}, dtype=x.dtype) * 1")
        project.run("opwatch", "sweep", "relu", "2.0.2", "--kernel", "k.py:relu", "--factor", "2", expect=expected)
