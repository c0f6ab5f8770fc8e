"""Opening a project leaves the working folder alone, and a project means the same from every folder."""

import csv
import io
import json
import sys
from pathlib import Path

import pytest
from chainer_repository import BIN
from git_graphs import Repo
from test_other_projects_history import Theirs

from opwatch.asv_compat.environments import asv_environments, asv_variables
from opwatch.builds.build import Build
from opwatch.builds.contents import missing_modules
from opwatch.builds.environments import open_environments
from opwatch.builds.source.commands import Commands
from opwatch.project.config_files import accepted_files, open_project, project_for
from opwatch.project.frameworks import FRAMEWORKS
from opwatch.project.pip_settings import PipSettings
from opwatch.project.scaffold import make_project
from opwatch.results.access import writing_in
from opwatch.system.errors import OpwatchError


@pytest.fixture
def root(tmp_path):
    make_project(tmp_path / "project", FRAMEWORKS["chainer"], "../source")
    return tmp_path / "project"


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """The working folder, which has nothing to do with the project."""
    (folder := tmp_path / "else/where").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


def configure(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))
    return path


def test_an_env_dir_that_cannot_be_written_gives_way_to_one_in_the_cache(root, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert open_project(root / "asv.conf.json").env_dir == root / "env"
    # Root may write anywhere, so permissions would not do.
    monkeypatch.setattr("os.access", lambda path, mode: not Path(path).is_relative_to(root))
    with writing_in(project := open_project(root / "asv.conf.json")):
        assert project.env_dir.is_relative_to(tmp_path / "cache")
    assert (project.results_root, (root / "env").exists()) == (root / "results", False)


def folders_of(project):
    return [project.benchmark_dir, project.env_dir, project.results_root, project.html_root, *accepted_files(project)]


@pytest.mark.parametrize(
    ("start", "config", "framework"),
    [
        ("project", None, None),
        ("project/benchmarks", None, None),
        ("project/benchmarks", None, "torch"),
        ("project/configs", "torch.json", None),
        (".", "project/asv.conf.json", None),
        (".", "project/configs/torch.json", None),
        (".", "link/torch.json", None),
    ],
)
def test_a_project_has_the_same_folders_from_anywhere(root, tmp_path, monkeypatch, start, config, framework):
    configure(root / "configs/torch.json", repo="../../source")
    configure(root / "configs/numpy.json", repo="../../numpy")
    (root / "configs/cupy.json").unlink()
    (tmp_path / "link").symlink_to(root / "configs")
    monkeypatch.chdir(tmp_path / start)
    project = open_project(config and Path(config), framework)
    numpy, cupy = (project_for(FRAMEWORKS[name], project) for name in ("numpy", "cupy"))
    assert Path.cwd() == tmp_path / start
    expected = [root / name for name in ("benchmarks", "env", "results", "html", "accepted.json")]
    assert [folders_of(one)[:5] for one in (project, numpy, cupy)] == [expected] * 3
    assert (project.location, numpy.location) == (str(tmp_path / "source"), str(tmp_path / "numpy"))


def test_the_repo_option_starts_at_the_working_folder(root, elsewhere):
    assert open_project(root / "asv.conf.json", repo="mine").location == str(elsewhere / "mine")


def test_only_a_repository_beside_the_config_hides_the_nightlies(root, elsewhere):
    config = configure(root / "configs/torch.json", repo="nightlies")
    Repo(elsewhere / "nightlies")
    assert open_project(config).tracks_nightlies
    Repo(root / "configs/nightlies")
    assert open_project(config).location == str(root / "configs/nightlies")


def test_a_plugin_comes_from_the_configs_folder(root, elsewhere):
    for folder in (root, elsewhere):
        (folder / "their_plugin.py").write_text("def setup():\n    global is_set_up\n    is_set_up = True\n")
    search_path = list(sys.path)
    open_project(configure(root / "asv.conf.json", opwatch={}, plugins=[".their_plugin"]))
    plugin = sys.modules.pop("their_plugin")
    assert (Path(plugin.__file__).parent, plugin.is_set_up, sys.path) == (root, True, search_path)


@pytest.mark.parametrize("settings", [{}, {"framework": "chainer"}])
def test_an_environment_knows_the_configs_folder(root, elsewhere, settings):
    (elsewhere / "pyproject.toml").write_text("This is no TOML.")
    (root / "python").symlink_to(sys.executable)
    project = open_project(configure(root / "asv.conf.json", opwatch=settings))
    for specifier in ("virtualenv", "existing:./python"):
        (environment,) = open_environments(project, [specifier])
        assert asv_variables(getattr(environment, "_original", environment))["ASV_CONF_DIR"] == str(root)


def test_asv_reads_the_files_beside_the_config(root, elsewhere):
    (root / "pyproject.toml").write_text('[build-system]\nrequires = ["their-backend"]')
    (root / "environment.yml").write_text("name: theirs")
    project = open_project(configure(root / "asv.conf.json", opwatch={}, environment_type="conda"))
    (environment,) = asv_environments(project.conf, project.config_folder, ["conda"])
    assert "pip+their-backend" in environment._base_requirements
    assert environment._conda_environment_file == "environment.yml"


def test_modules_in_the_working_folder_are_not_imported(root, elsewhere):
    for name in ("random", "only_here"):
        (elsewhere / f"{name}.py").write_text(f"open({str(elsewhere / 'imported')!r}, 'w')")
    assert missing_modules(Build("", sys.executable, {}), ["only_here", "os"]) == ["only_here"]
    # After an error, the run waits for its janitor.
    with pytest.raises(OpwatchError, match="on purpose"), writing_in(open_project(root / "asv.conf.json")):
        raise OpwatchError("on purpose")
    assert not (elsewhere / "imported").exists()


@pytest.mark.skipif(sys.version_info < (3, 11), reason="PYTHONSAFEPATH is new in 3.11")
def test_pips_settings_are_read_beside_a_module_that_is_named_like_pip(elsewhere, monkeypatch):
    (elsewhere / "pip.py").write_text("raise SystemExit(1)")
    monkeypatch.setenv("PIP_FIND_LINKS", "wheels")
    assert PipSettings.read().find_links == ("wheels",)


@pytest.mark.real
def test_a_build_command_of_the_operator_suite_starts_at_the_config(root, elsewhere, env_dir):
    project = open_project(configure(root / "asv.conf.json", env_dir=str(env_dir)))
    (environment,) = open_environments(project)
    environment.create()
    command = "in-dir=configs python -c \"import sys; open('seen', 'w').write(sys.argv[1])\" {conf_dir}"
    Commands(project, environment).run_configured(command, {"build_dir": elsewhere}, {})
    assert (root / "configs/seen").read_text() == str(root)


@pytest.mark.real
def test_another_projects_results_are_the_same_from_anywhere(tmp_path):
    theirs = Theirs(tmp_path)
    theirs.write("asv_bench/tools/note.py", "import sys; print(sys.argv[1], file=open('noted', 'a'))")
    (tmp_path / "outside").mkdir()
    places = {
        theirs.folder: [],
        theirs.root / "src": [],
        tmp_path / "outside": ["--config", "../mine/asv_bench/asv.conf.json"],
    }
    exported = []
    for number, (cwd, options) in enumerate(places.items()):
        own = {"env_dir": f"env{number}", "results_dir": f"results{number}"}
        theirs.configure(build_command=["in-dir=tools python note.py {conf_dir}"], **own)
        theirs.run(BIN / "opwatch", "track", "HEAD^!", "--bench", "track_size", *options, cwd=cwd)
        rows = csv.DictReader(io.StringIO(theirs.run(BIN / "opwatch", "export", *options, cwd=cwd)))
        exported.append([[row[key] for key in ("name", "revision", "environment", "value")] for row in rows])
        assert all((theirs.folder / name).is_dir() for name in own.values())
    assert exported[0] and exported == [exported[0]] * 3
    assert (theirs.folder / "tools/noted").read_text().splitlines() == [str(theirs.folder)] * 3
    assert not list((tmp_path / "outside").iterdir())
