"""`opwatch compare` and `asv continuous`, end to end. Planted changes are huge, so no test depends on speed."""

import csv
import os
import re
import subprocess
import sys

import pytest
from chainer_repository import BIN, Repository
from support import RELU, SLEEPY_RELU

pytestmark = pytest.mark.real

FUNCTIONS = "chainer/functions/__init__.py"
RELU_FORWARD = "activation.Relu.time_forward('64x256', 'cpu')"
LOOSE = ("--factor", "1.5")


def verdicts(report):
    return {case["name"].split(".")[1]: case["verdict"] for case in report["cases"]}


def forward(*classes):
    return "--bench", rf"\.({'|'.join(classes)})\.time_forward.*cpu"


def test_trouble_in_some_cases_never_hides_the_others(workspace, repository):
    workspace.add_families("convolution", "loss")
    repository.append(FUNCTIONS, "\ndef log_softmax(x):\n    raise ValueError('old bug')\n")
    base = repository.commit("Break log_softmax")
    repository.append(RELU, SLEEPY_RELU)
    repository.append(
        FUNCTIONS,
        "import os\ndef tanh(x):\n    return x * 0\ndef sigmoid(x):\n    os.abort()\ndel softmax\n"
        "def sigmoid_cross_entropy(x, t):\n    raise ValueError('<b>`a|b`</b>\\n@someone')\n",
    )
    head = repository.commit("Break more")
    classes = ("Relu", "Tanh", "Sigmoid", "Softmax", "LogSoftmax", "Convolution2D", "SigmoidCrossEntropy")
    options = ("--repo", repository.folder, "--markdown", "comment.md", *LOOSE)
    report = workspace.report("compare", base, head, *forward(*classes), *options, expect=3)
    expected = ["slower", "broken", "broken", "broken", "skipped", "same", "broken"]
    assert verdicts(report) == dict(zip(classes, expected, strict=True))
    cases = {case["operator"]: case for case in report["cases"]}
    assert [case["verdict"] for case in report["cases"]][-3:] == ["slower", "same", "skipped"]
    assert 1 < cases["relu"]["interval"][0] <= cases["relu"]["ratio"] <= cases["relu"]["interval"][1]
    assert (cases["tanh"]["ratio"], cases["tanh"]["interval"]) == (None, None)
    for operator, words in {
        "tanh": "wrong answer",
        "sigmoid": "signal 6",
        "softmax": "lacks",
        "log_softmax": "old bug",
    }.items():
        assert words in cases[operator]["reason"]
        assert words in workspace.output
    assert "`` head: failed: ValueError: <b>`a\\|b`</b> @someone `` |" in (workspace.folder / "comment.md").read_text()

    environ = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    again = subprocess.run(
        cases["relu"]["command"], shell=True, cwd=workspace.folder, env=environ, capture_output=True, text=True
    )
    assert (again.returncode, again.stdout.splitlines()[-1][:10]) == (1, "1 slower (")


def test_the_working_tree_is_a_side_and_is_left_alone(workspace, repository):
    (repository.folder / "chainer/brand_new.py").write_text("import time\n")
    repository.append(RELU, SLEEPY_RELU.replace("import time", "from chainer.brand_new import time"))
    status = repository.git("status", "--porcelain")
    report = workspace.report("compare", "WORKTREE", "HEAD", "--repo", repository.folder, *forward("Relu"), *LOOSE)
    assert verdicts(report) == {"Relu": "faster"}
    assert repository.git("status", "--porcelain") == status


def test_interpreters_and_virtual_environments_are_sides(workspace):
    workspace.configure(opwatch={"framework": "torch"})
    report = workspace.report("compare", sys.executable, sys.prefix, *forward("Relu"), *LOOSE, OPWATCH_THREADS="2")
    assert verdicts(report) == {"Relu": "same"}


@pytest.mark.slow
def test_asv_continuous_stores_a_pair_that_joins_the_history(workspace, repository):
    same = repository.commit("Nothing")
    repository.append(RELU, SLEEPY_RELU)
    slow = repository.commit("Sleep")
    workspace.configure(repo=repository.folder)
    workspace.run("asv", "run", f"{repository.first}^!", *forward("Relu"))
    before = workspace.stored()[repository.first][RELU_FORWARD]
    arguments = (repository.first, same, *forward("Relu"), *LOOSE, "--no-stats")
    output = workspace.run("asv", "continuous", *arguments, OPWATCH_ALL="1")
    assert "--no-stats does not apply" in output
    ratio = float(re.search(r"^same +([\d.]+)", output, re.MULTILINE)[1])
    assert {commit: values[RELU_FORWARD] for commit, values in workspace.stored().items()} == {repository.first: before}
    rows = csv.DictReader(workspace.run("opwatch", "export").splitlines())
    assert [float(row["value"]) for row in rows] == pytest.approx([before, before * ratio], rel=1e-3)
    assert re.search(
        r"^slower .*Relu", workspace.run("asv", "continuous", slow, *forward("Relu"), expect=1), re.MULTILINE
    )
    assert re.search(r"\| \+ .*Relu", workspace.run("asv", "compare", same, slow, "--no-stats"))
    workspace.run("asv", "publish")


def test_a_config_key_brings_back_asvs_engine(workspace):
    workspace.configure(opwatch={"framework": "chainer", "engine": "asv"})
    output = workspace.run("asv", "continuous", "2.0.2", "2.1.0", *forward("Upsampling2D"), "--no-stats")
    assert "PERFORMANCE INCREASED" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["asv", "continuous", "2.1.0", "9.9.9"], "not a release"),
        (["asv", "continuous", "2.1.0", "2.1.0", "--python", "3.99"], "not installed"),
        (["asv", "continuous", "2.1.0", "2.1.0", "--bench", "nothing"], "No case is selected"),
        (["opwatch", "compare", "1.5.1", "2.1.0"], "can't run on Python"),
        (["opwatch", "compare", sys.executable, "2.1.0"], "has no chainer"),
        (["opwatch", "compare", "2.1.0", "WORKTREE"], "--repo"),
        (["opwatch", "compare", "2.1.0", "2.1.0", "--factor", "0.9"], "--factor"),
        (["opwatch", "compare", "2.1.0", "2.1.0", "--device", "cuda", "-b", "relu"], "skipped"),
        (["opwatch", "compare", "2.1.0", "2.1.0", "--time-budget", "0.01"], "time budget ran out"),
    ],
)
def test_what_can_not_be_measured_exits_with_2(workspace, arguments, message):
    output = workspace.run(*arguments, expect=2)
    assert message in output
    assert "Traceback" not in output


@pytest.fixture
def other_project(workspace, tmp_path):
    """A project that knows nothing of opwatch but one line of its config."""
    (tmp_path / "source").mkdir()
    (tmp_path / "source/tiny.py").write_text("import time\nDELAY = 0.001\nSIZE = 10\ndef hang():\n    pass\n")
    repository = Repository(tmp_path / "tiny", tmp_path / "source")
    subprocess.run(["rm", "-r", workspace.folder / "benchmarks"], check=True)
    (workspace.folder / "benchmarks").mkdir()
    workspace.write("__init__.py", "")
    workspace.write(
        "plain.py",
        """
        import time, tiny
        def time_delay():
            time.sleep(tiny.DELAY)
        def track_size():
            return tiny.SIZE
        def time_hang():
            tiny.hang()
        time_hang.timeout = 2
        class Stateful:
            params = [1, 2]
            def setup_cache(self):
                return 1000
            def setup(self, size, n):
                if n == 2:
                    raise NotImplementedError("not for two")
                self.queue = [list(range(size))]
            def time_pop(self, size, n):
                sum(self.queue.pop())
        """,
    )
    copy = "python -c \"import shutil, sysconfig; shutil.copy('tiny.py', sysconfig.get_path('purelib'))\""
    del workspace.config["opwatch"]
    workspace.configure(
        project="tiny", repo=repository.folder, build_command=[], uninstall_command=[], install_command=[copy]
    )
    return repository


@pytest.mark.slow
def test_another_project_adopts_the_check_with_one_line(workspace, other_project):
    other_project.append("tiny.py", "DELAY = 0.01\nSIZE = 50\ndef hang():\n    time.sleep(600)\n")
    head = other_project.commit("Worse in every way")
    output = workspace.run("asv", "continuous", head, *LOOSE, "--no-only-changed", expect=3, HOME=str(workspace.folder))
    rows = {name: verdict for verdict, name in re.findall(r"^(\w+) .* plain\.(\S+)$", output, re.MULTILINE)}
    assert rows == {
        "time_hang": "broken",
        "time_delay": "slower",
        "track_size": "slower",
        "Stateful.time_pop(1)": "same",
        "Stateful.time_pop(2)": "skipped",
    }
    assert "no answer within 2 s" in output
    stored = workspace.stored()[head]
    assert (stored["plain.track_size"], stored["plain.time_hang"]) == (pytest.approx(50), None)


def test_calibrate_finds_what_it_injects(workspace):
    report = workspace.report("calibrate", "2.1.0", *forward("Relu", "Tanh"), "--factor", "2")
    assert report["factor"] == 2
    assert (report["trials"][0]["found"], report["trials"][0]["injected"]) == (1, 1)
    assert "holds --factor 2" in workspace.output


def test_a_setup_that_another_case_has_shared_is_traced_again(workspace, repository):
    repository.replace(RELU, "    def forward_cpu(self, x):\n", "    def forward_cpu(self, x):\n        len(x)\n")
    repository.commit("Edit the forward pass")
    options = ("--repo", repository.folder, "--bench", r"\.Relu\.", "--device", "cpu", "--factor", "3")
    cases = workspace.report("compare", "HEAD^", "HEAD", *options, "--tier", "standard")["cases"]
    assert len(cases) == 12
    assert {case["basis"] for case in cases} == {"measured"}


def test_a_head_that_does_not_import_is_reported_with_its_first_error(workspace, repository):
    repository.append(RELU, "misspelt\n")
    repository.commit("Break the import")
    options = ("--repo", repository.folder, "--bench", r"\.Relu\.time_forward", "--device", "cpu")
    (case,) = workspace.report("compare", "HEAD^", "HEAD", *options, expect=3)["cases"]
    assert "NameError: name 'misspelt' is not defined" in case["reason"]
