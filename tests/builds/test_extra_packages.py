"""Extra packages go into the shared virtualenv, and never bring the framework with them."""

from importlib.metadata import distributions

import pytest
from asv.config import Config
from made_up_wheels import write_wheel
from packaging.requirements import Requirement
from support import run_in

from opwatch.builds.environments import open_environments
from opwatch.builds.histories import open_history
from opwatch.project.project import Project
from opwatch.system.errors import OpwatchError

VERSIONS = """
    import json, importlib.metadata as m
    print(json.dumps({one.metadata["Name"].lower(): one.version for one in m.distributions()}))
"""


@pytest.fixture
def project_with(env_dir, tmp_path):
    def project_with(*packages, framework="chainer"):
        config = {"repo": "releases", "env_dir": str(env_dir), "results_dir": str(tmp_path / "results")}
        project = Project(Config.from_json({**config, "opwatch": {"framework": framework}}))
        project.extra_packages = packages
        return project

    return project_with


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return tmp_path


def test_the_folder_depends_on_the_packages_but_not_on_their_order(project_with):
    def folder(*packages):
        return open_environments(project_with(*packages, framework="torch"))[0].folder

    assert folder("a", "b==1") == folder("b==1", "a")
    assert len({folder(), folder("a"), folder("a==1")}) == 3
    assert folder("torchvision") == folder()


@pytest.mark.parametrize(
    ("package", "message"), [("a b", "'a b' is not a requirement"), ("Chainer>2", "the framework")]
)
def test_a_bad_package_is_refused_before_anything_is_made(project_with, package, message):
    with pytest.raises(OpwatchError, match=message):
        open_environments(project_with(package))


@pytest.mark.real
def test_packages_are_resolved_around_the_framework_and_the_pins(project_with, wheels):
    write_wheel(wheels, "opw_models", "1", "opw_layers<3", "opw_plain; extra == 'more'", "opw_absent; os_name == 'x'")
    write_wheel(wheels, "opw_layers", "1", "chainer>=1", "chainer-cuda12x", "numpy")
    write_wheel(wheels, "chainer_cuda12x", "1", "opw_large")
    write_wheel(wheels, "opw_large", "1")
    write_wheel(wheels, "opw_layers", "2", "chainer>=1", "numpy>=99")
    write_wheel(wheels, "opw_layers", "3", "chainer>=1")
    write_wheel(wheels, "opw_plain", "1", "numpy")
    write_wheel(wheels, "opw_plain", "2", "numpy>=99")
    plain, extended = (open_environments(project_with(*packages))[0] for packages in ([], ["opw_models[more]"]))

    before, after = (run_in(one.bare_build(), VERSIONS) for one in (plain, extended))
    assert after == before | {"opw_models": "1", "opw_layers": "1", "opw_plain": "1"}
    assert "chainer" not in after

    history = open_history(project_with())
    first, second = (one.build(history, history.resolve("7.8.1")) for one in (plain, extended))
    assert first.root == second.root
    assert first.python != second.python


@pytest.mark.real
def test_a_librarys_layer_holds_only_what_the_virtualenv_lacks(env_dir, wheels):
    (wheels / "unlisted").mkdir()
    write_wheel(wheels / "unlisted", "opw_direct", "1")
    (direct,) = wheels.glob("unlisted/*.whl")
    write_wheel(wheels, "opw_tool", "1", "chainer", "numpy", "six", "setuptools>=999")
    write_wheel(wheels, "opw_tool", "2", "numpy>=99")
    settings = {"framework": "chainer", "framework_version": "7.8.1", "package": "mine"}
    config = {"repo": ".", "env_dir": str(env_dir), "opwatch": settings}
    environment = open_environments(Project(Config.from_json(config), folder=wheels))[0]
    environment.bare_build()
    write_wheel(wheels, "numpy", "99")
    write_wheel(wheels, "setuptools", "999")
    layer = environment._layer_with(list(map(Requirement, ["opw_tool", "filelock", f"opw_direct @ {direct.as_uri()}"])))
    found = {one.name: one.version for one in distributions(path=[str(layer)])}
    assert found == {"opw_tool": "1", "opw_direct": "1", "setuptools": "999"}


@pytest.mark.real
def test_a_failure_names_the_package(project_with, wheels):
    write_wheel(wheels, "opw_greedy", "1", "chainer", "numpy>=99")
    environment = open_environments(project_with("opw_greedy"))[0]
    with pytest.raises(OpwatchError, match=r"(?s)Can't install opw_greedy: .*opw-greedy.* depends? on numpy>=99"):
        environment.bare_build()
    assert not environment.check_presence()
