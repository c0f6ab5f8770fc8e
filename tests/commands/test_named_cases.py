"""Whatever a user names is measured, or the run is refused."""

import json

import pytest
from simulation.projects import entry, memory_lab, stepping

from opwatch.commands.bisect import bisect
from opwatch.commands.compare import compare
from opwatch.commands.hunt import hunt
from opwatch.commands.track import track
from opwatch.contract.facts import Device, Tier
from opwatch.contract.messages import Status
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.plugin.selection import selection_from
from opwatch.report.output import ReportFiles
from opwatch.system.errors import OpwatchError


def declared(owner, operator, tier="smoke", aliases=(), **facts):
    about = {"metric": "time", "operator": operator, "aliases": list(aliases), "pass": "forward"}
    return entry(f"{owner}.time_forward", opwatch={**about, "cases": [{"tier": tier, **facts}]})


SUITE = [
    declared("activation.Relu", "relu"),
    declared("activation.Prelu", "prelu"),
    declared("activation.Elu", "elu", "standard"),
    declared("convolution.Convolution2D", "convolution_2d", aliases=["conv2d"]),
    declared("pooling.Unpooling2D", "unpooling_2d", "standard"),
    declared("sorting.Argsort", "argsort", "wide"),
    declared("fused.Attention", "attention", device="cuda"),
]
COMMANDS = {
    "track": lambda lab, selection: track(lab, ["r0..r1"], selection, 1.1),
    "compare": lambda lab, selection: compare(lab, "r0", "r1", selection, 1.1, ReportFiles()),
    "bisect": lambda lab, selection: bisect(lab, "r0", "r1", selection, 1.1),
    "hunt": lambda lab, selection: hunt(lab, "r0..r1", selection, 1.1),
}


@pytest.fixture
def lab(tmp_path):
    return memory_lab(tmp_path, SUITE, stepping({"pooling.Unpooling2D.time_forward": {1: 2.6}}))


@pytest.mark.parametrize("command", COMMANDS)
def test_an_operator_outside_the_tier_is_refused_before_anything_is_measured(lab, command):
    with pytest.raises(OpwatchError, match=r"'unpooling_2d': .* smoke tier. `--tier standard`"):
        COMMANDS[command](lab, Selection(tier=Tier.SMOKE, operators=("unpooling_2d", "relu")))
    assert lab.now() == 0


@pytest.mark.parametrize(
    ("selection", "named"),
    [
        (Selection(("Relu", "pooling"), Tier.SMOKE), "'pooling'"),
        (Selection((r"\.(Relu|Unpooling2D)\.time",), Tier.SMOKE), "Unpooling2D"),
        (Selection(("elu|conv2d",), Tier.SMOKE), "'elu'"),
        (Selection(("Relu", "Unpoling")), "'Unpoling'"),
        (Selection(("Relu", "argsort")), "'argsort'.*--tier wide"),
        (Selection(operators=("relu", "argsort")), "'argsort'.*--tier wide"),
        (Selection(operators=("relu", "attention"), device=Device.CPU), "'attention'.*on cpu"),
        (Selection(("Relu",), operators=("relu", "elu")), "'elu'.*other options"),
        (Selection(passes=("forward", "backward")), "--pass backward"),
        (Selection(metrics=("time", "memory")), "--metric memory"),
    ],
)
def test_any_name_or_value_that_selects_nothing_is_refused(lab, selection, named):
    with pytest.raises(OpwatchError, match=named):
        COMMANDS["compare"](lab, selection)


def test_asvs_variables_drop_no_operator_either(lab, monkeypatch):
    monkeypatch.setenv("OPWATCH_TIER", "smoke")
    with pytest.raises(OpwatchError, match="unpooling_2d"):
        COMMANDS["compare"](lab, selection_from(["unpooling_2d", "relu"]))


def test_each_alternative_of_a_pattern_is_measured(lab, tmp_path):
    compare(lab, "r0", "r1", Selection(("relu|conv2d",)), 1.1, ReportFiles(tmp_path / "a.json"))
    cases = json.loads((tmp_path / "a.json").read_text())["cases"]
    assert {case["operator"] for case in cases} == {"relu", "convolution_2d"}


@pytest.mark.parametrize(
    ("operators", "has_value_at", "exit_code"),
    [(("prelu",), (), 2), (("relu", "prelu"), (), 2), (("relu", "prelu"), (1,), 0), ((), (), 0)],
)
def test_track_does_not_pass_if_what_was_named_is_always_skipped(tmp_path, capsys, operators, has_value_at, exit_code):
    def true_value(position, case):
        return Failure(Status.SKIPPED, "no GPU") if case.operator == "prelu" and position not in has_value_at else 0.001

    lab = memory_lab(tmp_path, SUITE, true_value)
    for _ in range(2):
        assert track(lab, ["r0..r1"], Selection(operators=operators), 1.1) == exit_code
        assert ("at any of these revisions" in capsys.readouterr().out) == bool(exit_code)
