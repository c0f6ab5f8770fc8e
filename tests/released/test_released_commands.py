"""The commands, their flags, and what `init` does."""

import json
import re
from functools import partial

import pytest
from released_support import FRAMEWORKS, Project, at_once

pytestmark = pytest.mark.real

PROJECT = "--framework --repo --config"
SELECTION = "-b --bench --tier --device"
MACHINES = "--shard --scheduler --machine"
FLAGS = {
    "init": "--framework --repo",
    "doctor": f"{PROJECT} --json",
    "list": f"{PROJECT} {SELECTION} --json",
    "track": f"{PROJECT} {SELECTION} {MACHINES} --factor --steps --retry",
    "compare": f"{PROJECT} {SELECTION} {MACHINES} --factor --time-budget --json --markdown --html",
    "calibrate": f"{PROJECT} {SELECTION} --factor --runs --json",
    "bisect": f"{PROJECT} {SELECTION} --factor --time-budget --json",
    "hunt": f"{PROJECT} {SELECTION} {MACHINES} --factor --time-budget --json --points --resume --afresh",
    "explain": f"{PROJECT} {SELECTION} --factor --json --profiles",
    "versus": f"--framework --config {SELECTION} --factor --time-budget --json",
    "export": f"{PROJECT} {SELECTION}",
    "merge": f"{PROJECT} --json --markdown --html",
    "coverage": "--framework --config --json",
}
CHOICES = {"--framework": FRAMEWORKS, "--tier": ("smoke", "standard", "full"), "--device": ("cpu", "cuda")}
MEASURING = {"--tier": "standard", "--factor": "1.03"}
DEFAULTS = {
    "list": {"--tier": "full"},
    "track": MEASURING,
    "compare": MEASURING,
    "calibrate": {"--tier": "smoke", "--runs": "1"},
    "bisect": MEASURING,
    "hunt": {**MEASURING, "--points": "17"},
    "explain": {**MEASURING, "--profiles": "profiles"},
    "versus": MEASURING,
    "export": {"--tier": "full"},
}


@pytest.fixture(scope="module")
def helps(tmp_path_factory):
    run = Project(tmp_path_factory.mktemp("empty")).run
    return dict(zip(FLAGS, at_once(*(partial(run, "opwatch", name, "--help") for name in FLAGS)), strict=True))


def entries(text):
    """{flag: its entry in the help, on one line}"""
    found = {}
    for entry in re.split(r"\n(?= {1,6}--?[a-z])", text)[1:]:
        spellings = re.split(r"\s{2,}", entry.strip())[0]
        found |= dict.fromkeys(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", spellings), " ".join(entry.split()))
    return found


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags_choices_and_defaults(helps, command):
    shown, flags = entries(helps[command]), FLAGS[command].split()
    assert {*flags, "-h", "--help"} - shown.keys() == set()
    # These two take NAME[=SIDE], and list no choices.
    without_choices = {"--framework"} if command in ("versus", "coverage") else set()
    for flag in (CHOICES.keys() & flags) - without_choices:
        assert set(CHOICES[flag]) <= set(re.findall(r"\w+", shown[flag])), flag
    for flag, default in DEFAULTS.get(command, {}).items():
        assert re.search(rf"default:? \(?{re.escape(default)}(?!\w|\.\d)", shown[flag], re.IGNORECASE), shown[flag]


def test_the_version_is_shown_and_a_usage_error_exits_with_2(tmp_path):
    run = partial(Project(tmp_path).run, "opwatch")
    version, _ = at_once(partial(run, "--version"), partial(run, "compare", "--no-such-flag", expect=2))
    assert re.search(r"\d+\.\d+", version)


def test_init_makes_a_project_or_adds_the_plugin_to_one(tmp_path):
    (tmp_path / "old").mkdir()
    old = {"version": 1, "project": "old", "repo": "."}
    (tmp_path / "old/asv.conf.json").write_text(json.dumps(old))
    outside = Project(tmp_path)
    init = partial(outside.run, "opwatch", "init")
    at_once(partial(init, "new", "--framework", "numpy"), partial(init, "old"))
    assert json.loads((tmp_path / "old/asv.conf.json").read_text()) == {**old, "plugins": [".opwatch.plugin"]}
    others = {f"configs/{name}.json" for name in ("chainer", "torch", "cupy")}
    assert outside.files("new") >= {"asv.conf.json", "benchmarks/__init__.py", ".gitignore", *others}
    new = json.loads((tmp_path / "new/asv.conf.json").read_text())
    assert (new["repo"], new["opwatch"]["framework"]) == ("releases", "numpy")
    assert ".opwatch.plugin" in new["plugins"]
