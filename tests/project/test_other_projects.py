"""The configs and layouts of asv projects that were made without opwatch."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from chainer_repository import BIN
from support import Workspace

from opwatch.commands.init import init
from opwatch.commands.list import list_cases
from opwatch.contract.facts import Tier
from opwatch.measure.options import WorkerOptions
from opwatch.model.selection import Selection
from opwatch.project import settings
from opwatch.project.config_files import NoProject, open_project, read_config
from opwatch.project.project import PLUGIN
from opwatch.system.errors import OpwatchError

EVERYTHING = Selection(tier=Tier.FULL)
STAND_IN = "opwatch/plugin.py"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """The working folder, at the root of a repository."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    settings._say_once.cache_clear()
    return tmp_path


def write(path, text=""):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def write_config(path="asv.conf.json", **keys):
    return write(path, json.dumps({"version": 1, "project": "mine", "repo": ".", **keys}))


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"regression_thresholds": {}}, "'regression_thresholds'. Did you mean 'regressions_thresholds'?"),
        ({"result_dir": "x", "opwatch": {"framework": "numpy"}}, "'result_dir'. Did you mean 'results_dir'?"),
        ({"stopwatch": {"laps": 3}}, "'stopwatch'."),
        ({"allow_incomplete": True}, "'allow_incomplete'. It belongs inside \"opwatch\"."),
        ({"$schema": "x", "_comment": "x", "build_cache_size": 8}, None),
    ],
)
def test_a_key_that_asv_ignores_gets_one_warning(capsys, keys, warning):
    write_config(**keys)
    open_project(), open_project()
    assert capsys.readouterr().err == (f"Warning: asv ignores the config key {warning}\n" if warning else "")


def test_another_plugin_is_loaded_and_may_have_keys(capsys):
    write("their_asv_plugin.py", "def setup():\n    open('loaded', 'w').close()\n")
    write_config(plugins=[".their_asv_plugin"], their_key=1)
    open_project()
    assert (capsys.readouterr().err, os.path.exists("loaded")) == ("", True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"opwach": {"threads": 2}}, "'opwach'. Did you mean 'opwatch'?"),
        ({"OpWatch": {}}, "Did you mean 'opwatch'?"),
        ({"opwatch": {"allow_incomplet": True}}, "Did you mean 'allow_incomplete'?"),
        ({"env_dir": 5}, "'env_dir' can't be 5"),
    ],
)
def test_our_own_keys_and_unusable_values_are_errors(keys, message):
    write_config(**keys)
    with pytest.raises(OpwatchError) as raised:
        open_project()
    assert message in str(raised.value)


def test_bad_syntax_is_reported_with_its_line():
    write("asv.conf.json", '{\n  "version": 1\n  "repo": "."\n}')
    with pytest.raises(OpwatchError, match=r"asv.conf.json: line 3: Unexpected"):
        open_project()


def test_init_can_edit_a_config_that_holds_nan():
    path = write_config(regressions_thresholds={"noisy": float("nan")})
    init(None)
    assert read_config(path).plugins == [PLUGIN]


def test_the_loose_forms_that_asv_lets_pass_are_read(root):
    loose = {"matrix": [], "repo_subdir": None, "html_dir": None, "build_cache_size": 2.0, "install_timeout": 0}
    write_config(**loose, branches="main", pythons=[], default_benchmark_timeout=None)
    project = open_project()
    assert (project.conf.matrix, project.branches, project.html_dir) == ({}, ["main"], root / "html")
    assert WorkerOptions.of(project).default_timeout > 24 * 3600


@pytest.mark.parametrize(
    "config",
    [
        "benchmarks/asv.conf.json",
        "asv_bench/asv.conf.jsonc",
        "asv_benchmarks/asv.conf.json",
        "bench/suite/asv.conf.json",
        "src/mine/benchmarks/asv.conf.json",
    ],
)
@pytest.mark.parametrize("start", [".", "docs"])
def test_init_and_other_commands_find_a_config_in_a_subfolder(root, config, start):
    path = write_config(config)
    write("docs/index.md")
    before = files_in(root)
    os.chdir(start)
    init(None)
    assert (read_config(path).plugins, files_in(root) - before) == ([PLUGIN], {path.parent / STAND_IN})
    assert open_project().benchmark_dir == path.parent / "benchmarks"


def test_other_projects_below_are_not_taken_for_this_one(root):
    for folder, marker in [("vendored", ".git"), ("venv", "pyvenv.cfg"), (".cache", "x")]:
        write_config(f"{folder}/benchmarks/asv.conf.json")
        write(f"{folder}/{marker}")
    with pytest.raises(NoProject):
        open_project()
    (root / ".git").rmdir()
    write_config("unpacked/benchmarks/asv.conf.json")
    with pytest.raises(NoProject):
        open_project()
    write_config("benchmarks/asv.conf.json")
    assert open_project().benchmark_dir == root / "benchmarks/benchmarks"


@pytest.mark.parametrize(
    "configs", [["timing/asv.conf.json"], ["asv.ci.conf.json"], ["bench/asv.conf.json", "perf/asv.conf.json"]]
)
def test_init_asks_for_the_config_when_it_is_unsure(root, configs):
    first, *_ = (write_config(config) for config in configs)
    before = files_in(root)
    with pytest.raises(OpwatchError, match=f"{', '.join(configs)}.*--config FILE"):
        init(None, framework="numpy")
    init(None, config=first)
    assert (read_config(first).plugins, files_in(root) - before) == ([PLUGIN], {first.parent / STAND_IN})


def test_after_init_asv_runs_without_opwatch_and_uses_it_where_it_is_installed(root):
    path = write_config("bench/asv.conf.json", repo="..")
    write("bench/results/benchmarks.json", '{"version": 2}')
    write("bench/results/desk/machine.json", '{"machine": "desk", "version": 1}')
    (root / ".git").rmdir()
    subprocess.run(["git", "init", "--quiet"], check=True)
    init(None)
    # Only the plugin minds this key.
    write_config(path, repo="..", plugins=read_config(path).plugins, opwatch={"thraeds": 1})

    def asv_show(*options):
        command = [sys.executable, *options, "-m", "asv", "show", "--config", path]
        environ = {**os.environ, "PYTHONPATH": sysconfig.get_path("purelib")}
        return subprocess.run(command, env=environ, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    # With -S, Python does not find an editable install.
    colleague = asv_show("-S")
    assert colleague.returncode == 0, colleague.stdout
    assert "Unknown config key 'opwatch.thraeds'" in asv_show().stdout


@pytest.mark.parametrize("neighbour", ["pyproject.toml", "setup.py", "opwatch/notes.txt"])
def test_init_first_warns_that_others_will_need_opwatch_where_a_stand_in_would_be_in_the_way(root, neighbour, capsys):
    write_config()
    write(neighbour)
    init(None)
    assert "every asv command fails for those who lack opwatch" in capsys.readouterr().out.partition("Added")[0]
    assert not (root / STAND_IN).exists()


def test_a_new_project_can_go_beside_an_existing_one(root):
    theirs = write_config("benchmarks/asv.conf.json")
    init(Path("speed"))
    (root / "empty").mkdir()
    os.chdir("empty")
    init(None)
    plugins = [
        read_config(path).plugins for path in (theirs, root / "speed/asv.conf.json", root / "empty/asv.conf.json")
    ]
    assert plugins == [[], [PLUGIN], [PLUGIN]]


def test_list_shows_benchmarks_that_need_no_build_without_making_one(root, capsys):
    write_config()
    write("benchmarks/__init__.py")
    write("benchmarks/io.py", "def time_read(size):\n    import mine\n\ntime_read.params = [1, 2]\n")
    write("benchmarks/typo.py", "def time_(:\n")
    assert list_cases(open_project(), None, EVERYTHING, root / "list.json") == 2
    shown = capsys.readouterr()
    assert shown.out.splitlines()[2].split() == ["io.time_read", "2"]
    assert "typo.py can't be imported: SyntaxError" in shown.err
    listed = json.loads((root / "list.json").read_text())["cases"]
    assert [(case["name"], case["frameworks"]) for case in listed] == [("io.time_read(1)", []), ("io.time_read(2)", [])]
    assert not (root / "env").exists()


@pytest.mark.real
@pytest.mark.slow
def test_list_builds_the_project_if_its_benchmarks_import_it(root):
    install = "python -c \"import shutil, site; shutil.copy('mine.py', site.getsitepackages()[0])\""
    commands = {"build_command": [], "install_command": [f"in-dir={{build_dir}} {install}"], "uninstall_command": []}
    write_config("asv_bench/asv.conf.json", repo="..", environment_type="virtualenv", **commands)
    write("mine.py", "SIZES = [3, 5]\n")
    write("asv_bench/benchmarks/__init__.py", "import mine\n")
    write(
        "asv_bench/benchmarks/io.py", "import mine\n\ndef time_read(size):\n    pass\n\ntime_read.params = mine.SIZES\n"
    )
    for command in ("init", "add .", "-c user.name=Test -c user.email=test@example.invalid commit -m First"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    done = subprocess.run([BIN / "opwatch", "list", "--cases"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert " ".join(done.stdout.split()[4:]) == "smoke io.time_read(3) smoke io.time_read(5) 2 cases of 1 benchmark"

    commands["build_command"] = ["in-dir={build_dir} python -c \"open('mine.py', 'a').write('SIZES = [7]')\""]
    write_config("asv_bench/asv.conf.json", repo="..", environment_type="virtualenv", **commands)
    rebuilt = subprocess.run([BIN / "opwatch", "list", "--cases"], capture_output=True, text=True)
    assert "io.time_read(7)" in rebuilt.stdout, rebuilt.stderr


@pytest.mark.real
def test_list_has_a_line_for_each_operator_and_every_case_in_its_json(root):
    workspace = Workspace(root, "env")
    workspace.add_families("convolution")
    cases = workspace.report("list", "--framework", "torch", "--bench", "CONV2D|log_softmax")["cases"]
    rows = {line.split()[0]: line.split() for line in workspace.output.splitlines()[2:-2]}
    assert rows.keys() == {case["operator"] for case in cases} >= {"convolution_2d", "log_softmax"}
    assert sum(int(row[2]) for row in rows.values()) == len(cases)
    assert rows["convolution_2d"][3:] == ["torch", "conv2d", "x", "W"]
