"""Plants slowdowns in Chainer that edit no function that a case runs, and checks that footprints miss none."""

import tempfile
from pathlib import Path

import click
from chainer_repository import Repository, download_source
from scratch_project import ScratchProject

TANH, KNOBS, DATA = "chainer/functions/activation/tanh.py", "chainer/utils/knobs.py", "chainer/utils/knobs.txt"
CASES = ("--bench", r"\.(Tanh|Sigmoid|Relu)\.time_", "--factor", "1.03")
# Each of these can make tanh repeat a little of its work: too little for the brief timing to catch.
KNOBS_SOURCE = """
import os
import numpy
CONSTANT = 0
DERIVED = 0
TABLE = {"tanh": 0}
PATCHED = 0
FROM_FILE = int(open(os.path.join(os.path.dirname(__file__), "knobs.txt")).read())
COMPUTED = DERIVED * 1

def repeat(x, times):
    for _ in range(times):
        numpy.tanh(x[: len(x) // 12])

def by_default(times=0):
    return times

def plainly(function):
    return function

def with_more(function):
    return lambda: function() + 1

@plainly
def decorated():
    return 0

class Lean(object):
    times = 0

class Heavy(object):
    times = 1

class Policy(Lean):
    pass
"""
USE = """        knobs.repeat(x[0], knobs.CONSTANT + knobs.COMPUTED + knobs.TABLE["tanh"] + knobs.PATCHED
                     + knobs.FROM_FILE + knobs.by_default() + knobs.decorated() + knobs.Policy.times)
"""
PATCH = "from chainer.utils import knobs\nknobs.PATCHED = 1\nfrom chainer."
PLANTS = {
    "a constant in another module": (KNOBS, "CONSTANT = 0", "CONSTANT = 1"),
    "a constant that another is computed from": (KNOBS, "DERIVED = 0", "DERIVED = 1"),
    "a table": (KNOBS, '"tanh": 0', '"tanh": 1'),
    "a default argument": (KNOBS, "times=0", "times=1"),
    "a decorator": (KNOBS, "@plainly", "@with_more"),
    "a base class": (KNOBS, "Policy(Lean)", "Policy(Heavy)"),
    "a patch at import": ("chainer/links/__init__.py", "from chainer.", PATCH),
    "a data file": (DATA, "0", "1"),
}


@click.command(help=__doc__)
def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repository = Repository(folder / "chainer", download_source("7.8.1", folder / "source"))
        repository.append(KNOBS, KNOBS_SOURCE)
        repository.append(DATA, "0")
        repository.replace(TANH, "import chainer\n", "import chainer\nfrom chainer.utils import knobs\n")
        repository.replace(TANH, "    def forward_cpu(self, x):\n", f"    def forward_cpu(self, x):\n{USE}")
        base = repository.commit("Add knobs")
        project = ScratchProject(folder / "project", repository.folder)
        for title, edit in PLANTS.items():
            repository.git("reset", "--quiet", "--hard", base)
            repository.replace(*edit)
            head = repository.commit(title)
            usual, full = (project.report("compare", base, head, *CASES, *more)["cases"] for more in ([], ["--all"]))
            unchanged = {case["name"] for case in usual if case["basis"] == "unchanged"}
            confirmed = {case["name"]: round(case["ratio"], 2) for case in full if case["verdict"] == "slower"}
            print(f"{title}: {len(unchanged)} of {len(usual)} unchanged; --all confirms {confirmed}")
            print(f"  confirmed but called unchanged: {len(unchanged & confirmed.keys())}", flush=True)


if __name__ == "__main__":
    main()
