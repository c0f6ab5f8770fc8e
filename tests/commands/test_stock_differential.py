"""Whatever stock asv rightly fails, opwatch fails too."""

import pytest
from planted_projects import KINDS, Planted, generate
from quick_environment import QUICK_ENVIRONMENT
from stock_differential import run_both


def test_consecutive_seeds_go_through_every_kind():
    assert {one.kind for seed in (0, 1) for one in generate(seed, len(KINDS) // 2 + 1)} == set(KINDS)


@pytest.mark.real
@pytest.mark.slow
def test_both_engines_fail_a_generated_project_in_the_same_environments(tmp_path):
    (tmp_path / "quick_environment.py").write_text(QUICK_ENVIRONMENT)
    # These count and do not time, so no load on the machine can change a verdict.
    planted = [Planted("matrix", 3, 50, True), Planted("crashes", False, True, True), Planted("track", 3, 3, False)]
    found = run_both(tmp_path, tmp_path / "env", planted, environment_type="quick", plugins=[".quick_environment"])
    assert {row.planted.kind: (row.stock, row.ours) for row in found.rows} == {
        "matrix": ({"b"}, {"b"}),
        "crashes": ({"a", "b"}, {"a", "b"}),
        "track": (set(), set()),
    }
    assert found.gate_faults == []
