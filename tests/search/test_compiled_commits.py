"""How `hunt` walks the commits that edit compiled code or build files."""

import pytest
from c_library import C_KERNELS, C_SOURCE, FORWARD, SETUP, Library
from simulation.projects import stepping
from test_search_coverage import FOUND, lab_that_edits, not_measured
from test_walk import A, B, lab_with_diffs, run


def lab_with_c(folder, true_steps, python_edits, c_edits):
    """100 revisions, each of which takes 1,000 s to build. `lab.built` lists them in order."""
    lab = lab_with_diffs(folder, [A, B], stepping(true_steps), python_edits, revisions=100)
    python_at, build, lab.built = lab.history.files, lab.build, []
    lab.history.files = lambda at: {**python_at(at), "chainer/a.c": b"%d" % sum(one <= at for one in c_edits)}

    def build_slowly(targets):
        for label in [one.label for one in targets if one.label not in lab.built]:
            lab.built.append(label)
            lab.clock.seconds += 1000
        build(targets)

    # Unlike installing a release, building from source counts against a budget.
    lab.build, lab.project.location = build_slowly, str(folder)
    return lab


@pytest.mark.parametrize("path", ["chainer/kernel.cpp", "setup.py"])
def test_a_slowdown_that_only_a_build_can_show_is_found(tmp_path, path):
    report, steps = run(lab_that_edits(tmp_path, path, "1", "10"), points=3)
    assert (steps, not_measured(report, "not_looked_at")) == (FOUND, [])


def test_a_python_slowdown_that_compiled_code_undoes_is_found(tmp_path):
    report, steps = run(lab_with_c(tmp_path, {A: {20: 2, 30: 0.5}}, {"time_a": [20, 60]}, [30]), points=2)
    assert steps == {("commit", "r20", A, "r30"), ("commit", "r30", A, None)}
    assert {gap["reason"] for gap in report["not_measured"]} == {"same_code"}


def test_each_commit_costs_a_build_and_the_lab_may_spare_the_cases_that_it_does_not_reach(tmp_path):
    lab, reached = lab_with_c(tmp_path, {}, {}, [10, 20, 30, 40]), set()
    lab.is_affected = lambda old, new, case: reached.add((old, new))
    assert run(lab, points=2)[0]["builds"] == 2 + 3
    assert reached >= {(0, 19), (19, 29), (29, 39), (39, 99)}


def test_python_comes_first_and_what_the_budget_leaves_is_named(tmp_path, capsys):
    steps = {A: {80: 2, 81: 0.5}, B: {30: 2, 31: 0.5}}
    lab = lab_with_c(tmp_path, steps, {"time_a": [80, 81]}, range(1, 40))
    report, found = run(lab, points=3, time_budget=12_000, allow_incomplete=True)
    assert ({step[1] for step in found}, report["finished"]) == ({"r80", "r81"}, False)
    assert len(lab.built) <= 12
    assert "r30" in not_measured(report, "not_looked_at")
    assert "Not looked at" in capsys.readouterr().out
    assert {step[1] for step in run(lab, points=3)[1]} == {"r30", "r31", "r80", "r81"}


@pytest.mark.real
@pytest.mark.slow
def test_a_c_function_that_is_slow_for_one_commit_is_found_and_a_readme_costs_no_build(tmp_path, env_dir):
    library = Library(tmp_path)
    library.commit("good", {"setup.py": SETUP, "crelu.c": C_SOURCE, "README.md": "Old"})
    library.commit("slow", {"crelu.c": C_SOURCE.replace("/* more */", "usleep(5000);")})
    library.commit("restored", {"crelu.c": C_SOURCE})
    library.commit("described", {"README.md": "New"})
    library.init(env_dir, "--framework", "numpy", "--framework-version", "1.26.4", "--package", "crelu")
    library.write("kernels.py", C_KERNELS)
    report = library.report("hunt", "good..described", "--points", 2, *FORWARD)
    assert {(step["subject"], step["cases"][0]["verdict"]) for step in report["steps"]} == {
        ("slow", "slower"),
        ("restored", "faster"),
    }
    assert library.output.count("Building ") == 2, library.output
