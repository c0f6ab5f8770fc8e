"""The record in results/: what it may hold, and that a user's own run leaves it as it is."""

import json
import re
import shutil
from itertools import pairwise

import pytest
from chainer_repository import ROOT
from packaging.version import Version
from site_files import changes_of, data_of

from opwatch.project.config_files import open_project
from opwatch.report.site.facts import options_on_site

RESULTS = ROOT / "results"
FILES = [
    path
    for pattern in ("*/benchmarks.json", "*/releases.opwatch", "*/record-*/*")
    for path in RESULTS.glob(pattern)
    if path.relative_to(RESULTS).parts[0] in ("torch", "numpy", "chainer")
]


def test_it_is_small_and_holds_no_path_or_address():
    assert 0 < sum(path.stat().st_size for path in FILES) < 20e6
    place = re.compile(r"""://|(?<![\w.<>)/-])/(?:tmp|home|root|opt|usr|var|work)/|site-packages""")
    assert {path.name: found[0] for path in FILES if (found := place.search(path.read_text()))} == {}


@pytest.mark.parametrize("framework", ["torch", "numpy"])
def test_it_has_each_minor_release_once_in_one_kind_of_build(framework):
    files = RESULTS.glob(f"{framework}/record-*/*-py*.json")
    versions = sorted(Version(json.loads(path.read_text())["requirements"][framework]) for path in files)
    assert {version.local for version in versions} == {None}
    for old, new in pairwise(versions):
        assert new.release[:2] in ((old.major, old.minor + 1), (old.major + 1, 0))


def test_a_command_on_the_site_holds_no_path_of_a_frameworks_usual_config():
    project = open_project(ROOT / "configs/torch.json")
    assert "--config" in project.options and options_on_site(project) == ("--framework", "torch")


@pytest.mark.real
def test_a_users_run_stands_beside_it_and_changes_none_of_its_files(workspace):
    """After an edit to the catalogue, `opwatch track` on the record's machine brings `benchmarks.json` up to date."""
    own = {workspace.folder / path.relative_to(ROOT): path for path in FILES if "chainer" in path.parts[-3:-1]}
    for copy, path in own.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    workspace.configure(benchmark_dir=ROOT / "benchmarks")
    workspace.run("opwatch", "track", "2.1.0^!", "--tier", "smoke", "--op", "relu", "--device", "cpu")
    assert [path.name for copy, path in own.items() if copy.read_bytes() != path.read_bytes()] == []
    site = workspace.folder / "html/chainer"
    assert len(data_of(site, "site.json")["axes"]["machine"]) == 2
    assert any(one["operator"] == "upsampling_2d" and one["ratio"] < 1 / 20 for one in changes_of(site) if one["ratio"])
