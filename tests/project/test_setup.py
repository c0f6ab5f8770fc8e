"""Installing, `opwatch init`, `opwatch doctor`, and configs as people save them."""

import json
import subprocess
import sys
import sysconfig

import json5
import pytest
from chainer_repository import ROOT
from support import Workspace, host_build, run_in

from opwatch.builds.histories.ranges import MAX_REVISIONS, require_limit
from opwatch.project.config_files import open_project, project_for, read_config
from opwatch.project.frameworks import FRAMEWORKS
from opwatch.project.project import PLUGIN, Project
from opwatch.project.scaffold import add_plugin, make_project
from opwatch.system.errors import OpwatchError


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.real
def test_a_wheel_makes_a_project_that_tracks_the_packaged_catalogue(tmp_path, env_dir):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--quiet", ROOT, cwd=tmp_path)
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    programs = tmp_path / "venv/bin"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        programs / "python",
        "install",
        "--no-deps",
        *tmp_path.glob("*.whl"),
        cwd=tmp_path,
    )
    # The dependencies are borrowed. The checkout is not: only a site folder's own .pth files are read.
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(ROOT / "src") not in run(programs / "python", "-c", "import sys; print(sys.path)", cwd=tmp_path)

    project = tmp_path / "new projé"
    run(programs / "opwatch", "init", project, "--framework", "chainer", cwd=tmp_path)
    (project / "env").symlink_to(env_dir)
    example = (ROOT / "docs/reference/operators.md").read_text().partition("```python\n")[2].partition("```")[0]
    (project / "benchmarks/my_operators.py").write_text(example)
    selection = ("--bench", r"\.(Tanh|GatedTanh)\.time_forward.*(64x256|256x1024)'", "--device", "cpu")
    run(programs / "opwatch", "track", "2.1.0^!", *selection, cwd=project)
    rows = [row for row in run(programs / "opwatch", "export", cwd=project).splitlines() if '"measured"' in row]
    assert [sum(f".{name}." in row for row in rows) for name in ("Tanh", "GatedTanh")] == [1, 1]
    assert any(project.glob("html/chainer/opwatch/*/app.js"))


@pytest.mark.parametrize("framework", ["torch", "cupy", "numpy", "chainer-cuda"])
def test_a_new_projects_configs_are_those_of_the_checkout(tmp_path, framework):
    make_project(tmp_path, FRAMEWORKS["chainer"], "releases")
    made, ours = (json.loads((root / f"configs/{framework}.json").read_text()) for root in (tmp_path, ROOT))
    assert made == {key: value for key, value in ours.items() if key != "project_url"}


def test_a_config_among_the_others_finds_them(tmp_path, monkeypatch):
    make_project(tmp_path, FRAMEWORKS["chainer"], "releases")
    path = tmp_path / "configs/cupy.json"
    path.write_text(path.read_text().replace('"framework"', '"distribution": "cupy-cuda13x", "framework"'))
    monkeypatch.chdir(tmp_path)
    other = project_for(FRAMEWORKS["cupy"], open_project(tmp_path / "configs/chainer-cuda.json"))
    assert (other.distribution, other.env_dir) == ("cupy-cuda13x", tmp_path / "env")


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").write_text("mine = 1")
    with pytest.raises(OpwatchError, match="is in the way"):
        make_project(tmp_path, FRAMEWORKS["numpy"], "releases")
    assert [path.name for path in tmp_path.rglob("*.*")] == ["__init__.py"]


@pytest.mark.parametrize(
    "text",
    [
        '{"version": 1, "repo": "."}',
        '\ufeff{\r\n\t// "plugins": [],\r\n\t"version": 1,\r\n\t"repo": "dépôt {1}",\r\n}\r\n',
        '// {\n{\n  "version": 1, "repo": ".",\n  "x": {"plugins": []},\n  "plugins": [".mine"] /* ours */\n}',
        '{"version": 1, "repo": ".", "plugins": [\n]}',
    ],
)
def test_init_adds_the_plugin_and_changes_nothing_else(tmp_path, text):
    path = tmp_path / "asv.conf.json"
    path.write_bytes(text.encode())
    assert (add_plugin(path), add_plugin(path)) == (True, False)
    edited, before = path.read_bytes().decode(), json5.loads(text)
    assert json5.loads(edited) == {**before, "plugins": [PLUGIN, *before.get("plugins", [])]}
    kept = next(index for index, (old, new) in enumerate(zip(text, edited, strict=False)) if old != new)
    assert edited.endswith(text[kept:])


@pytest.mark.real
def test_init_in_the_project_that_asv_itself_makes(workspace):
    (workspace.folder / "asv.conf.json").unlink()
    (workspace.folder / "benchmarks").rename(workspace.folder / "unused")
    workspace.run("asv", "quickstart", "--top-level")
    before = set(workspace.folder.rglob("*"))
    assert "Added the plugin" in workspace.run("opwatch", "init")
    assert {path.name for path in set(workspace.folder.rglob("*")) - before} == {"opwatch", "plugin.py"}
    assert read_config(workspace.folder / "asv.conf.json").plugins == [PLUGIN]


@pytest.mark.real
def test_a_config_works_as_people_save_it(workspace):
    workspace.write("plain.py", "def track_one():\n    return 1\n")
    workspace.configure(results_dir="results/mes résultats")
    body = json.dumps(workspace.config, indent="\t", ensure_ascii=False).removesuffix("\n}")
    text = f"\ufeff// Notre config\n{body}, /* the end */\n}}\n".replace("\n", "\r\n")
    (workspace.folder / "asv.conf.json").write_bytes(text.encode())
    workspace.run("asv", "run", "v2.1.0^!", "--bench", "^plain")
    assert " 0 cases to measure" in workspace.run("opwatch", "track", "v2.1.0^!", "--bench", "^plain")
    assert [path.parents[2].name for path in workspace.result_files()] == ["mes résultats"]


def test_an_escaped_emoji_in_a_config_is_one_character(tmp_path):
    path = tmp_path / "asv.conf.json"
    path.write_text(json.dumps({"version": 1, "repo": str(tmp_path / "🐢"), "results_dir": str(tmp_path / "🐇")}))
    project = Project(read_config(path))
    assert (project.location, project.results_dir) == (str(tmp_path / "🐢"), tmp_path / "🐇")


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ({"pythons": "3.11"}, ["track"], "'pythons' can't be '3.11'"),
        ({"version": "1"}, ["track"], '"version": 1, the number without quotes'),
        ({"padding": "x" * 10**6}, ["track"], "larger than the limit of 1 MB"),
        ({}, ["trakc"], "Did you mean 'track'?"),
        ({}, ["track", "--tier", "smok"], "Did you mean 'smoke'?"),
        ({}, ["versus", "softmx"], "Did you mean 'softmax'?"),
        ({}, ["track", "--shard", "3/2"], "I from 1 to N"),
    ],
)
@pytest.mark.real
def test_a_mistake_gets_one_line(workspace, config, arguments, message):
    workspace.configure(**config)
    (line,) = workspace.run("opwatch", *arguments, expect=2).splitlines()
    assert message in line


def test_a_range_past_the_limit_is_refused():
    require_limit(["commit"] * MAX_REVISIONS)
    with pytest.raises(OpwatchError, match="the limit is 200,000"):
        require_limit(["commit"] * (MAX_REVISIONS + 1))


@pytest.mark.real
def test_doctor_says_what_to_do(tmp_path):
    workspace = Workspace(tmp_path, "env")
    checks = workspace.report("doctor")["checks"]
    assert {check["topic"] for check in checks} >= {"git", "python", "disk", "gpu", "noise"}
    workspace.configure(pythons=["3.99"], plugins=["opwatch.plugin"])
    checks = workspace.report("doctor", expect=2, PATH=str(tmp_path))["checks"]
    advice = {check["topic"]: check["advice"] for check in checks if check["status"] == "problem"}
    assert advice.keys() >= {"git", "config", "python"}
    assert all(advice.values())


@pytest.mark.real
def test_opening_a_packaged_case_imports_no_other_family(tmp_path):
    """Listing the whole catalogue for each case would take longer than timing it."""
    make_project(tmp_path, FRAMEWORKS["numpy"], "releases")
    code = """
        import json, sys
        from opwatch.asv_compat.runner import LoadedBenchmark
        name = LoadedBenchmark("benchmarks", "sorting.Sort.time_forward-0").asv.name
        print(json.dumps([name, "benchmarks.activation" in sys.modules]))
    """
    assert run_in(host_build("numpy"), code, cwd=tmp_path) == ["sorting.Sort.time_forward", False]
