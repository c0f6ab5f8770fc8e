"""Packages that are compiled for one build of PyTorch, beside its commits. PyTorch is a small stand-in."""

import pytest
from made_up_wheels import write_wheel
from nightly_support import FAST, SLOW, Upstream
from support import Workspace

pytestmark = pytest.mark.real

SYMBOL = "def symbol(): pass\n"


class Search:
    def __init__(self, folder, env_dir):
        self.upstream, self.built, self._wheels = Upstream(folder / "upstream", "torch"), folder / "built", folder
        self.first = self.upstream.commit("First", FAST + SYMBOL)
        install = ["cp -r {build_dir}/torch {site_dir}", f"touch {self.built}"]
        commands = {"build_command": [], "install_command": install}
        self._project = Workspace(folder / "project", env_dir, "torch", repo=self.upstream.folder, **commands)
        for name, version in [("torchvision", "0.0.9"), ("opw_audio", "1")]:
            files = {f"{name}/__init__.py": "from torch import symbol", f"{name}/_C.so": ""}
            write_wheel(folder, name, version, "torch==2.6.0", files=files)
        write_wheel(folder, "opw_models", "1", "torchvision==0.0.9", "opw_audio")
        write_wheel(folder, "opw_plain", "1", "torch==2.6.0")

    def run(self, module, *options, expect=0):
        work = ("--stmt", "torch.work()", "--setup", f"import torch, {module}", "--factor", "2", "--metric", "time")
        arguments = ("opwatch", "bisect", self.first, "main", *work, *options)
        return self._project.run(*arguments, expect=expect, PIP_FIND_LINKS=str(self._wheels))


@pytest.fixture
def search(tmp_path, env_dir):
    return Search(tmp_path, env_dir)


def test_work_that_needs_them_is_refused_before_any_build(search):
    search.upstream.commit("Last", SLOW + SYMBOL)
    output = search.run("opw_models", "--with", "opw_plain", expect=2)
    assert "--with opw-audio==VERSION --with torchvision==VERSION" in output
    assert "opw-plain" not in output
    assert not search.built.exists()


@pytest.mark.slow
def test_a_named_version_is_held_and_a_commit_that_it_does_not_suit_gets_no_blame(search):
    search.upstream.commit("Rename the symbol", FAST)
    search.upstream.commit("Slow it down", SLOW + SYMBOL)
    output = search.run("torchvision", "--with", "torchvision==0.0.9")
    assert output.index("Holding torchvision 0.0.9") < output.index("Building")
    assert "torchvision 0.0.9 can't be imported beside it: ImportError" in output
    assert "somewhere in this range" in output
    assert "broken" not in output


@pytest.mark.slow
def test_a_missing_companion_is_mentioned_before_the_first_build(search):
    search.upstream.commit("Last", SLOW)
    output = search.run("os")
    assert output.index("torchvision is not installed") < output.index("Building")
    assert output.count("torchvision is not installed") == 1
