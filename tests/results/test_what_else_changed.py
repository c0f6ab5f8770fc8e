"""A commit is blamed only if a comparison held everything else equal."""

import json

import pytest
from simulation.pair import SimulatedPair
from simulation.projects import memory_lab
from site_files import changes_of
from tracking import WRONG, A, B, run_track, values_of

from opwatch.commands.hunt import hunt
from opwatch.commands.publish import publish
from opwatch.labs.protocol import open_store
from opwatch.measure.solo import run_context
from opwatch.model.measurement import Measurement, RunContext
from opwatch.model.selection import Selection
from opwatch.results.benchmark_list import save_suite
from opwatch.results.record import record_measurements
from opwatch.system import hardware

BEFORE = RunContext(packages={"chainer": "1", "numpy": "1.26.4"}, gpu_driver="535")
OTHER_NUMPY = BEFORE.model_copy(update={"packages": {"chainer": "2", "numpy": "2.1.3"}})
OTHER_DRIVER = BEFORE.model_copy(update={"gpu_driver": "550"})


def measure(lab, position, milliseconds, context, case=0):
    save_suite(lab.project.results_dir, lab.suite)
    measurement = Measurement(lab.suite.cases[case], (milliseconds / 1000,) * 3, 1, context=context)
    record_measurements(open_store(lab).revision(lab.history.commits[position]), [measurement])


@pytest.mark.parametrize(
    ("after", "words"), [(OTHER_NUMPY, "numpy 1.26.4 to 2.1.3"), (OTHER_DRIVER, "GPU driver 535 to 550")]
)
def test_a_step_between_two_contexts_names_the_difference_until_pairing_clears_it(tmp_path, after, words):
    lab = memory_lab(tmp_path, [A, B], values_of(*[2] * 8), revisions=8)
    for position in range(8):
        measure(lab, position, *((1, BEFORE) if position < 4 else (2, after)))
    # A later run of another case must not change what the first was measured with.
    measure(lab, 3, 2, after, case=1)
    publish(lab.project, lab.history)
    assert [(one["commit"], one.get("also_changed")) for one in changes_of(lab.project.html_dir)] == [(4, [words])]
    run_track(lab)
    assert changes_of(lab.project.html_dir) == []


@pytest.mark.parametrize(
    ("packages", "kind"), [(OTHER_NUMPY.packages, "range"), ({"chainer": "2", "numpy": "1.26.4"}, "commit")]
)
def test_a_build_that_brings_its_own_numpy_is_not_blamed_alone(tmp_path, monkeypatch, capsys, packages, kind):
    monkeypatch.setattr(SimulatedPair, "contexts", lambda self: (BEFORE, RunContext(packages=packages)))
    lab = memory_lab(tmp_path, [A], values_of(1, 2))
    run_track(lab, "r0..r1")
    assert [one["kind"] for one in changes_of(lab.project.html_dir)] == [kind]
    for _ in ("first", "resumed"):
        hunt(lab, "r0..r1", Selection(), 1.1, json_file=tmp_path / "hunt.json")
        assert [one["kind"] for one in json.loads((tmp_path / "hunt.json").read_text())["steps"]] == [kind]
    assert capsys.readouterr().out.count("also changed: numpy 1.26.4 to 2.1.3") == 3 * (kind == "range")


def test_a_wrong_answer_that_came_with_another_numpy_names_it(tmp_path, capsys):
    lab = memory_lab(tmp_path, [A], None)
    measure(lab, 0, 1, BEFORE)
    wrong = Measurement(*lab.suite.cases, failure=WRONG, context=OTHER_NUMPY)
    record_measurements(open_store(lab).revision(lab.history.commits[1]), [wrong])
    assert run_track(lab) == 2
    assert "also changed: numpy 1.26.4 to 2.1.3" in capsys.readouterr().out
    assert [(one["kind"], one["verdict"]) for one in changes_of(lab.project.html_dir)] == [("range", "broken")]


def test_the_machines_own_toolkit_is_recorded(tmp_path, monkeypatch, fake_driver):
    monkeypatch.delenv("CUDA_PATH", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    (tmp_path / "nvcc").write_text("#!/bin/sh\necho 'Cuda compilation tools, release 12.4, V12.4.131'\n")
    (tmp_path / "nvcc").chmod(0o755)
    monkeypatch.setattr("opwatch.measure.solo.cuda_toolkit", hardware.cuda_toolkit.__wrapped__)
    assert run_context({}).cuda_toolkit == "12.4.131"
