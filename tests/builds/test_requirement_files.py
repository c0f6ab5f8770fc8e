"""Sides that are files, resolved and installed by the real uv from a folder of wheels."""

import subprocess
import sys

import pytest
from asv.config import Config
from made_up_wheels import write_wheel
from uv import find_uv_bin

from opwatch.builds.build import Build
from opwatch.builds.builder import Builder
from opwatch.builds.contents import Contents
from opwatch.builds.environments import open_environments
from opwatch.builds.histories import open_history
from opwatch.builds.targets import InterpreterTarget, resolve_target
from opwatch.project.project import Project
from opwatch.system.errors import OpwatchError

pytestmark = pytest.mark.real
EXPECTED = {"alpha": "1.0", "beta": "2.0"}


def project_in(folder, distribution=""):
    config = {"project": distribution, "repo": "releases", "opwatch": {"distribution": distribution}}
    return Project(Config.from_json(config), folder=folder)


def versions_in(build):
    return {name: one.version for name, one in Contents.of(build).packages.items()}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for version in ("1.0", "2.0"):
        write_wheel(folder, "alpha", version, "beta")
        write_wheel(folder, "beta", version)
    return folder


@pytest.fixture
def installed(wheels, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    project = project_in(wheels.parent / "project")

    def install(content, name="requirements.txt"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        target = resolve_target(project, open_history(project), str(tmp_path / name))
        return versions_in(Build("", target.python, {}))

    return install


@pytest.mark.parametrize(
    "content",
    [
        "alpha==1.0\nbeta==2.0\n",
        "# by hand\r\n\r\n  Alpha < 2   # why\r\ngamma ; python_version < '3'\r\n",
        "alpha==1.0\r\nbeta==2.0\r\n".encode("utf-16"),
        "alpha==1.0\n".encode("utf-8-sig"),
        "--prefer-binary\nalpha \\\n  ==1.0",
        "-r sub/more.txt",
        "-c sub/limits.txt\nalpha",
    ],
)
def test_a_file_as_people_write_it_gives_the_same_environment(installed, tmp_path, content):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "more.txt").write_text("--requirement=limits.txt")
    (tmp_path / "sub" / "limits.txt").write_text("alpha==1.0")
    assert installed(content) == EXPECTED


def test_a_wheel_that_is_named_by_its_path_is_installed_again_when_it_changes(installed, tmp_path):
    for needs, expected in (((), {"mine": "1"}), (("beta",), {"mine": "1", "beta": "2.0"})):
        write_wheel(tmp_path, "mine", "1", *needs)
        assert installed("./mine-1-py3-none-any.whl") == installed("mine @ ./mine-1-py3-none-any.whl") == expected


def test_no_public_package_stands_in_for_an_editable_one(installed):
    assert installed("alpha==1.0\n-e git+https://host.invalid/ours#egg=beta") == {"alpha": "1.0"}


def test_an_editable_package_or_a_folder_is_named_and_never_built(installed, tmp_path, capsys):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "setup.py").write_text("open('built', 'w')")
    assert installed("-e git+https://host.invalid/theirs#egg=theirs\n./mine\nalpha==1.0") == EXPECTED
    said = capsys.readouterr().err
    assert "theirs, which is editable" in said and "./mine, which is a folder" in said
    assert not (tmp_path / "mine" / "built").exists()


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("alpha\nacme-internal==3.1", "acme-internal"),
        ("alpha==1.0\nalpha==2.0", "alpha==2.0"),
        ("alpha=1.0", "alpha=1.0"),
        ("-r requirements.txt", "includes itself"),
        ("-r gone.txt", "gone.txt"),
        ("# nothing", "names no package"),
        (f"alpha==1.0 --hash=sha256:{'0' * 64}", "alpha"),
    ],
)
def test_a_file_that_cannot_be_installed_names_the_cause(installed, content, named):
    with pytest.raises(OpwatchError) as refused:
        installed(content)
    assert named in str(refused.value)


def test_the_lock_files_that_uv_writes_give_their_versions(installed, wheels, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "app"\nversion = "1"\ndependencies = ["alpha==1.0"]')
    uv = [find_uv_bin(), "--quiet", "--no-cache", "--offline"]
    places = ["--python", sys.executable, "--no-index", "--find-links", wheels]
    subprocess.run([*uv, "lock", *places], cwd=tmp_path, check=True)
    subprocess.run([*uv, "export", *places, "--output-file", "pylock.toml"], cwd=tmp_path, check=True)
    assert installed(None, "uv.lock") == installed(None, "pylock.toml") == EXPECTED
    assert installed((tmp_path / "uv.lock").read_text(), "old.lock") == EXPECTED
    assert not (tmp_path / ".venv").exists()


def test_a_lock_for_another_python_says_so(installed):
    with pytest.raises(OpwatchError, match=r"is for Python <3\.9.*--python"):
        installed('lock-version = "1.0"\nrequires-python = "<3.9"', "pylock.toml")


def test_a_python_that_is_too_old_is_named_with_the_oldest_that_works(tmp_path):
    (python := tmp_path / "python").write_text("#!/bin/sh\necho '[[3, 7, 17], \"m\", []]'")
    python.chmod(0o755)
    with pytest.raises(OpwatchError, match=r"python is Python 3\.7\.17, and opwatch runs code on 3\.8 or later"):
        Builder(project_in(tmp_path)).build(InterpreterTarget(str(python)))


@pytest.mark.skipif(sys.version_info[:2] > (3, 11), reason="these releases have no wheels for a later Python")
@pytest.mark.parametrize(
    ("package", "ends", "numpy"),
    [
        ("pandas", ("1.5.3", "2.2.3"), "1.24."),
        pytest.param("dask", ("2.27.0", "2.28.0"), "1.2", marks=pytest.mark.slow),
    ],
)
def test_an_old_release_gets_a_numpy_of_its_day_or_the_first_with_wheels(tmp_path, package, ends, numpy):
    """Neither declares that it breaks with NumPy 2."""
    project = project_in(tmp_path, package)
    project.imported_packages = ("numpy",)
    history, (environment,) = open_history(project), open_environments(project)
    environment.share_between(*((history, history.resolve(name)) for name in ends))
    assert environment._shared["numpy"].startswith(f"numpy=={numpy}")
