"""Which places a commit edits, read from a real repository."""

import pytest
from chainer_repository import Repository

from opwatch.builds.histories.git import GitHistory
from opwatch.measure.footprints.edits import read_edits
from opwatch.measure.footprints.outline import Outline
from opwatch.model.footprint import Place

FILE = "lib/wörk.py"
SOURCE = """
from .fast import helper
LIMIT = 1
class Thing:
    def run(self):
        "Runs."
        return 1
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"Runs."', '"Walks."  # A comment.', set()),
        ("LIMIT", "import os\nLIMIT", set()),
        ("return 1", "return 2", {Place(FILE, "run")}),
        ("LIMIT = 1", "LIMIT = 2", {Place(FILE), Place(name="LIMIT")}),
        (".fast", ".slow", {Place(name="helper")}),
        ("class Thing:", "class Thing:\n    def stop(self): pass", {Place(FILE), Place(FILE, "stop")}),
        ("LIMIT = 1", "LIMIT = 1\nother.speed = 0", {Place(FILE), Place(name="other"), Place(name="speed")}),
    ],
)
def test_an_edit_is_placed(tmp_path, old, new, expected):
    (tmp_path / "source/src/lib").mkdir(parents=True)
    (tmp_path / "source/src" / FILE).write_text(SOURCE)
    repository = Repository(tmp_path / "repository", tmp_path / "source")
    repository.append("setup.py", "X = 1\n")
    unrelated, empty = repository.commit("Add a file outside the package"), repository.commit("Nothing")
    repository.replace(f"src/{FILE}", old, new)
    edit = repository.commit("Edit")
    commits = [repository.first, unrelated, empty, edit]
    edits = read_edits(GitHistory(str(repository.folder)), commits, "lib")
    assert {commit: one.places for commit, one in edits.items()} == {edit: expected}


def test_a_name_is_followed_to_the_constants_that_it_comes_from():
    outline = Outline.of(b"from .knobs import SPIN as _S, OTHER\nTWICE = 2 * _S\nUNUSED = OTHER")
    assert outline.with_sources({"TWICE"}) == {"TWICE", "_S", "SPIN"}
