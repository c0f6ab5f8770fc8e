"""Whatever stock asv rightly fails, opwatch fails too."""

import pytest
from planted_projects import KINDS, generate
from stock_differential import run_both


def test_consecutive_seeds_go_through_every_kind():
    assert {one.kind for seed in (0, 1) for one in generate(seed, len(KINDS) // 2 + 1)} == set(KINDS)


@pytest.mark.real
@pytest.mark.slow
def test_both_engines_fail_a_generated_project_in_the_same_environments(tmp_path):
    result = run_both(tmp_path / "project", tmp_path / "env", generate(0, 1, ["matrix"]))
    assert [(row.stock, row.ours) for row in result.rows] == [({"b"}, {"b"})]
    assert result.gate_faults == []
