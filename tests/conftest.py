import os

import pytest
from asv.config import Config
from chainer_repository import Repository, download_source
from faulty_cuda import compile_driver, load_driver_from
from hypothesis import settings
from support import Workspace

from opwatch.builds.environments import open_environments
from opwatch.builds.histories import open_history
from opwatch.project.project import Project
from opwatch.system.nvml import gpus, listing

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("OPWATCH_")]:
    del os.environ[name]
# Hundreds of processes would each compile opwatch and the suite again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not gpus():
        pytest.skip("needs a real CUDA device")


@pytest.fixture(scope="session")
def env_dir(tmp_path_factory):
    """Shared, so that each environment and release is made once."""
    return tmp_path_factory.mktemp("env")


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    compile_driver(folder := tmp_path_factory.mktemp("driver"))
    return folder


@pytest.fixture
def fake_driver(driver_folder, monkeypatch):
    """A machine with one sound GPU. Call it to change the answers of the driver, or of the CuPy that fails."""

    def answer(**answers):
        for name, value in answers.items():
            monkeypatch.setenv(f"FAKE_{name.upper()}", str(value))
        listing.cache_clear()

    load_driver_from(driver_folder, monkeypatch)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield answer
    listing.cache_clear()


@pytest.fixture
def workspace(tmp_path, env_dir):
    return Workspace(tmp_path / "my projé", env_dir)


@pytest.fixture(scope="session")
def release_build(env_dir, tmp_path_factory):
    def build(version, framework="chainer"):
        config = {"repo": "releases", "env_dir": str(env_dir), "opwatch": {"framework": framework}}
        project = Project(Config.from_json({**config, "results_dir": str(tmp_path_factory.mktemp("results"))}))
        history = open_history(project)
        return open_environments(project)[0].build(history, history.resolve(version))

    return build


@pytest.fixture(scope="session")
def chainer_source(tmp_path_factory):
    return download_source("2.1.0", tmp_path_factory.mktemp("source") / "chainer")


@pytest.fixture
def repository(tmp_path, chainer_source):
    return Repository(tmp_path / "chainer repo", chainer_source)
