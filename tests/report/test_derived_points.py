"""The pages say which points are derived, which series have ended, and what else changed with a step."""

import pytest
from simulation.pair import SimulatedPair
from simulation.projects import entry, memory_lab
from site_visits import visiting
from tracking import A, declare, run_alone, run_track, values_of

from opwatch.model.measurement import RunContext

pytestmark = pytest.mark.real


def test_a_chart_gives_what_was_measured_and_a_step_what_else_changed(browser, tmp_path, monkeypatch):
    contexts = tuple(RunContext(packages={"numpy": version}) for version in ("1.26.4", "2.1.3"))
    monkeypatch.setattr(SimulatedPair, "contexts", lambda self: contexts)
    lab = memory_lab(tmp_path, [entry(A, version="0")], values_of(4, 4, 4, 8), revisions=4)
    run_alone(lab, 0, 77)
    declare(lab, A)
    for position, value in enumerate((4, 12, 4, 8)):
        run_alone(lab, position, value)
    run_track(lab)
    with visiting(browser, tmp_path, "html/chainer/") as visit:
        page = visit()
        assert "The cause may be what also changed: numpy 1.26.4 to 2.1.3" in page.inner_text("main")
        assert page.inner_text(".card h2").startswith("r2 to r3")
        page = visit(f"#operator?name={A}&at=r1")
        current, ended = (" ".join(one.split()) for one in page.locator(".multiples .card").all_inner_texts())
        assert "measured alone as 12" in current and ", paired" in current
        assert "ended" in ended and "77" in ended
