"""Two revisions in Chromium, on paired results whose true values are known."""

import json

import pytest
from made_up_results import MadeUp, operator
from simulation.projects import MILLISECOND, memory_lab
from site_visits import serious_violations, settled, visiting
from tracking import run_track

from opwatch.results.store import STEPS, history_file

pytestmark = pytest.mark.real

SITE = "html/chainer/"
TRUE = {
    "linear": [1, 3, 3, 1, 1],
    "relu": [1, 1, 2, 2, 2],
    "convolution_2d": [4, 4, 4, 2, 2],
    "tanh": [1, 1.05, 1.1, 1.16, 1.22],
    "softmax": [1] * 5,
}
RECORDING = """\ufeff# Saved on Windows\r
CALLS = [\r
    Call('chainer.functions.connection.linear.LinearFunction', [Array((8, 4), 'float32')], made_with=([], {})),\r
    # Call('chainer.functions.activation.relu.ReLU', []),\r
    Call(\r
        "chainer.functions.connection.convolution_2d.Convolution2DFunction", []),\r
    Call('chainer.functions.array.<b>.Odd', []),\r
]\r
globals().update(cases_for(__name__, 'chainer', CALLS))\r
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgrade")
    value = lambda position, case: TRUE[case.operator][position] * MILLISECOND
    run_track(memory_lab(folder, list(map(operator, TRUE)), value, revisions=5), "r4")
    return folder


@pytest.fixture
def visit(browser, folder):
    with visiting(browser, folder, SITE) as go:
        yield go


def rows_of(page, kind):
    rows = page.locator(f"tr.item.{kind}").all()
    return {row.locator("td.name a").first.inner_text(): " ".join(row.inner_text().split()) for row in rows}


def size_in(text):
    return float(text.split()[1].removesuffix("×"))


def test_it_says_what_gets_slower_where_and_whether_a_later_revision_mends_it(visit):
    slower = rows_of(visit("#compare?base=r0&head=r2"), "slower")
    assert list(slower)[:2] == ["linear", "relu"] and "softmax" not in slower
    assert size_in(slower["linear"]) == pytest.approx(3, rel=0.05)
    assert all(words in slower["linear"] for words in ("ratio ", "came with r1 in ops.Linear", "mended in r3"))
    assert all(words in slower["relu"] for words in ("came with r2", "not mended", "slower at r4"))


def test_small_steps_add_up_and_one_that_is_undone_does_not_count(visit):
    page = visit("#compare?base=r0&head=r4")
    assert size_in(rows_of(page, "slower")["tanh"]) == pytest.approx(1.22, rel=0.06)
    assert set(rows_of(page, "same")) == {"linear", "softmax"}


def test_swapping_the_sides_keeps_the_evidence(visit):
    forward = rows_of(visit("#compare?base=r0&head=r2"), "slower")
    backward = rows_of(visit("#compare?base=r2&head=r0"), "faster")
    assert {name: size_in(text) for name, text in forward.items()} == {n: size_in(t) for n, t in backward.items()}
    assert "undoes r1" in backward["linear"] and "ratio 0.3" in backward["linear"]
    assert "mended" not in rows_of(visit("#compare?base=r3&head=r1"), "slower")["linear"]


def test_a_ratio_that_an_earlier_release_stored_outweighs_the_values(browser, tmp_path):
    made = MadeUp(tmp_path, [operator("a"), operator("b")], 2).store([1, 1.7], [1, 1.7])
    case = {"name": made.names[0], "verdict": "same", "ratio": 1.0, "interval": [0.9, 1.11], "version": "1"}
    case |= {"unit": "seconds", "factor": 1.1, "benchmark": made.names[0], "metric": "time"}
    step = {"kind": "commit", "after": "r0", "commit": "r1", "subject": "", "cases": [case]}
    history_file(made.project.results_dir, "one", "py-threads1", STEPS).write_text(
        json.dumps({"format": 1, "steps": [step]})
    )
    with visiting(browser, made.publish().folder, SITE) as visit:
        for address, kind in (("#compare", "slower"), ("#compare?base=r1&head=r0", "faster")):
            page = visit(address)
            assert "no change ratio 0.9 to 1.11 1.7 ms 1.7 ms" in rows_of(page, "same")["a"]
            assert "stored values only" in rows_of(page, kind)["b"]


def test_a_recording_narrows_it_to_the_operators_of_a_model(visit):
    def choose(text):
        page.set_input_files("#recording", {"name": "model.py", "mimeType": "text/plain", "buffer": text.encode()})

    page = visit("#compare?base=r0&head=r3")
    for text, problem in (("print(1)", "is not a file"), (RECORDING.replace("'chainer',", "'torch',"), "on torch")):
        choose(text)
        page.get_by_role("alert").filter(has_text=problem).wait_for()
    choose(RECORDING)
    page.get_by_text("Nothing is known here of Odd").wait_for()
    page.reload()
    assert settled(page).locator("tr.item td.name > a").all_inner_texts() == ["convolution_2d", "linear"]
    assert serious_violations(page) == []
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_text("Copy as release notes").click()
    assert "Only 2 of 5 cases, those of one model" in page.evaluate("navigator.clipboard.readText()")


def test_a_model_with_no_backward_call_gets_no_backward_case(browser, tmp_path):
    backward = operator("linear", implementation="Back", **{"pass": "backward"})
    made = MadeUp(tmp_path, [operator("linear"), backward], 2).store([1, 1], [1, 2]).publish()
    training = RECORDING.replace("made_with=", "direction='backward', made_with=")
    with visiting(browser, made.folder, SITE) as visit:
        for text, slower in ((RECORDING, 0), (training, 1)):
            page = visit("#compare")
            page.set_input_files("#recording", {"name": "m.py", "mimeType": "text/plain", "buffer": text.encode()})
            page.get_by_text("of your model").wait_for()
            assert page.locator("tr.item.slower").count() == slower


def test_the_scatter_of_a_long_history_of_stored_values_is_no_change(browser, tmp_path):
    made = MadeUp(tmp_path, [operator("a"), operator("b")], 12).store([1, 1.15] * 6, [1] * 6 + [1.3] * 6)
    with visiting(browser, made.publish().folder, SITE) as visit:
        page = visit("#compare?base=r0")
        assert list(rows_of(page, "unclear")) == ["a"] and "suspected up to r6" in rows_of(page, "slower")["b"]
