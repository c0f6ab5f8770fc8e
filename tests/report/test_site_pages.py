"""The pages in Chromium, on untidy results."""

import os
import re
from itertools import product

import pytest
from hypothesis import Phase, given, settings
from made_up_results import FAILED, SKIPPED, MadeUp, operator
from site_visits import serious_violations, settled, visiting
from untidy_histories import histories, published

from opwatch.report.site.accepted import read_accepted

pytestmark = pytest.mark.real

SLOWER = [1] * 4 + [2] * 4
SITE = "html/chainer/"


@pytest.fixture
def made(tmp_path):
    rivals = [operator("softmax", implementation=name) for name in ("", "Old", "Absent")]
    many = [operator(f"op{number}", "many") for number in range(40)]
    made = MadeUp(tmp_path, [operator("log_softmax"), *rivals, *many], 40)
    steps = [[1] * (3 + number % 30) + [2 + number] * (36 - number % 30) for number in range(40)]
    return made.store(SLOWER, [1, 1, FAILED, 3, FAILED, 1, 1, 1], [0.1, 0.1, FAILED], [SKIPPED] * 8, *steps).publish()


@pytest.fixture
def visit(browser, made):
    with visiting(browser, made.folder, SITE, allowed_errors=["Failed to load resource"]) as go:
        yield go


def test_an_open_tab_never_mixes_two_publishes(visit, made):
    index = made.folder / SITE / "opwatch/data/site.json"
    first_published = index.stat().st_mtime
    page = visit()
    made.store([5] * 40).publish()
    # A server that compares dates can't tell two publishes within one second apart.
    os.utime(index, (first_published, first_published))
    page.click("#tab-compare")
    assert "published again" in settled(page).inner_text("main")
    page.get_by_role("button", name="Reload").click()
    page.get_by_role("heading", name="From r38 to r39").wait_for()


@pytest.mark.parametrize(
    ("revisions", "text"), [(1, "Nothing was compared"), (2, "No change was found in 2 revisions")]
)
def test_no_change_is_claimed_only_where_revisions_can_be_compared(browser, tmp_path, revisions, text):
    made = MadeUp(tmp_path, [operator("relu")], revisions).store([1] * revisions).publish()
    with visiting(browser, made.folder, SITE) as visit:
        assert text in visit().inner_text("main")


def test_a_failed_request_can_be_tried_again(visit):
    page = visit()
    page.route("**/changes.json", lambda route: route.abort(), times=1)
    page.select_option("#show", "all")
    page.click("#retry")
    page.locator("tr.change").first.wait_for()


def test_back_reload_and_more_keep_the_place(visit):
    page = visit()
    totals = page.inner_text(".tiles")
    page.click("#more")
    assert settled(page).locator(".item").count() == 20 and page.inner_text(".tiles") == totals
    assert page.evaluate("document.querySelectorAll('.item')[10].contains(document.activeElement)")
    link = page.locator(".item").nth(15).locator("td.name a").first
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    assert settled(page).locator(".chosen").count() == 1
    for move in (page.go_back, page.reload):
        move()
        assert settled(page).evaluate("scrollY") == pytest.approx(place, abs=2)
    page.fill("#q", "op3")
    settled(page).go_back()
    assert settled(page).input_value("#q") == ""


def test_search_and_unknown_names(visit):
    page = visit("#operator?q=torch.softmax")
    assert page.inner_text("h1") == "softmax"
    page.fill("#q", "softmax old float32")
    assert settled(page).locator(".multiples .card").count() == 1
    page.click("#clear")
    assert settled(page).inner_text("h1") == "softmax"
    assert visit("#operator?name=log_softmax&q=softmax").inner_text("h1") == "log_softmax"
    assert visit("#changes?q=nope").locator(".tiles").count() == 0
    assert "log_softmax" not in visit("#changes?q=softmax").inner_text("main")
    visit("#operator?name=op1&q=log_soft").get_by_role("link", name="log_softmax").click()
    for address in ("#operator?name=nope", "#compare?base=nope", "#nope", "#operator?name=op1&from=nope"):
        assert "named “nope”" in visit(address).inner_text("main")
    assert visit("#many.Op7.time_forward?machine=one").inner_text("h1") == "op7"


def test_a_chart_can_be_read_and_zoomed(visit):
    page = visit("#operator?name=softmax&case=ops.Softmax.time_forward&to=r7")
    page.locator(".chosen .chart").focus()
    read = []
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
        read.append(page.inner_text(".chosen .readout"))
    assert "failed: it failed" in read[2] and "3 ms" in read[3]
    box = page.locator(".u-over").first.bounding_box()
    page.mouse.move(box["x"] + 0.25 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.62 * box["width"], box["y"] + 50, steps=4)
    page.mouse.up()
    page.wait_for_url(re.compile("to=r4&from=r2"))
    settled(page).locator(".multiples h2 a").first.click()
    assert "to=r4&from=r2" in settled(page).url


def test_a_finger_zooms_and_a_range_that_was_not_measured_says_so(visit):
    page = visit("#operator?name=log_softmax&to=r7")
    over = page.locator(".u-over").first
    box = over.bounding_box()
    for event, share in (("pointerdown", 0.25), ("pointermove", 0.5), ("pointerup", 0.62)):
        over.dispatch_event(event, {"pointerType": "touch", "clientX": box["x"] + share * box["width"]})
    page.wait_for_url(re.compile("to=r4&from=r2"))
    assert "Not measured here" in visit("#operator?name=log_softmax&from=r10&to=r20").inner_text(".chart")


def test_the_front_page_has_only_what_is_still_worse_and_the_largest_first(browser, tmp_path):
    made = MadeUp(tmp_path, [operator(f"op{number}") for number in range(14)], 12)
    worse = [[1] * (4 + 4 * (number % 2)) + [2 + number] * (8 - 4 * (number % 2)) for number in range(12)]
    made.store(*worse, [90] * 4 + [1] * 8, [1] * 4 + [90] * 4 + [1] * 4).publish()
    with visiting(browser, tmp_path, SITE) as visit:
        for address in ("#changes", "#changes?dtype=float32"):
            page = visit(address)
            assert page.locator("tr.brief td.name a").all_inner_texts() == [f"op{n}" for n in range(11, 1, -1)]
            assert not re.search("op12|op13", page.inner_text("main"))
        landing = visit(path="html/").inner_text("main")
        assert "Still worse or broken: 12 changes" in landing and "13.00x slower since r8" in landing


def test_a_finding_of_an_operator_counts_its_rows_and_shows_the_rest_in_place(browser, tmp_path):
    made = MadeUp(tmp_path, [operator("a", implementation=f"W{number}") for number in range(12)], 8)
    with visiting(browser, made.store(*[SLOWER] * 12).publish().folder, SITE) as visit:
        page = visit("#operator?name=a")
        assert "12 worse" in page.inner_text("main") and page.locator("tr.change").count() == 8
        page.get_by_role("button", name="Show more (4 left)").click()
        assert settled(page).locator("tr.change").count() == 12


def test_the_worst_family_comes_first_and_its_cell_opens_what_it_shows(browser, tmp_path):
    made = MadeUp(tmp_path, [operator("a", "calm"), operator("b", "worse"), operator("c", "worse")], 3)
    with visiting(browser, made.store([1, 1, 1], [1, 2, 2], [1, 8, 8]).publish().folder, SITE) as visit:
        page = visit("#overview")
        assert page.locator(".heat.item > a:first-child").all_inner_texts() == ["c", "b", "a"]
        assert "4.00× slower · 2 of 2 worse" in page.locator(".family").first.inner_text()
        cells = page.locator(".family .cells").first
        cells.click(position={"x": cells.bounding_box()["width"] * 0.9, "y": 8})
        assert settled(page).inner_text("h1") == "From r0 to r2"
        assert (page.locator("tr.item.slower").count(), page.locator("tr.item").count()) == (2, 2)
        page.click("#tab-overview")
        assert settled(page).locator(".heat.item").count() == 3


def test_side_by_side_ranks_like_with_like(browser, tmp_path):
    ways = [operator("a", implementation=name, check_version=name[:1]) for name in ("X1", "X2", "X3", "Other")]
    made = MadeUp(tmp_path, ways, 2).store([2, 2], [4, 4], [1], [1, 1]).store([1, 1], setup=("one", "py-threads2"))
    with visiting(browser, made.publish().folder, SITE) as visit:
        page = visit("#versus?q=x2")
        rows = page.locator("tr").all_inner_texts()
        assert len(rows) == 3 and "fastest" in rows[0] and "2.00× slower" in rows[1] and "not ranked" in rows[2]
        page.locator("tr a").first.click()
        assert "X1" in settled(page).inner_text(".chosen h2") and page.locator(".chosen").count() == 1


def test_an_overview_cell_opens_its_operator_at_its_revision(visit):
    cells = visit("#overview?q=op7").locator(".item .cells")
    cells.click(position={"x": cells.bounding_box()["width"] * 10.5 / 39, "y": 8})
    assert "name=op7&at=r10" in cells.page.url


def test_a_variant_that_fails_or_was_skipped_is_not_the_fastest(visit):
    rows = visit("#versus").locator("tr").all_inner_texts()
    assert len(rows) == 3 and "the only one that ran" in rows[0]
    assert "failed: it failed" in rows[1] and "skipped: it skipped" in rows[2]


def test_the_copied_entry_accepts_the_regression(visit, made):
    page = visit("#changes?q=log_softmax")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_text("Reproduce or report").click()
    page.get_by_text("Copy entry to accept", exact=True).click()
    entry = page.evaluate("navigator.clipboard.readText()")
    page.get_by_text("Copy Markdown").first.click()
    assert "2.00× slower" in page.evaluate("navigator.clipboard.readText()")
    assert serious_violations(page) == []
    other = '{"commit": "r3", "bench": "op0", "reason": "x"}'
    for text in (entry, f"[{other}]\n{entry}", f"[\n{entry}{other}]", f"{other},\n{entry}"):
        made.project.accepted_file.write_text(text)
        assert "no reason was given" in [one.reason for one in read_accepted(made.project, made.lab.history)]
    made.publish()
    page.reload()
    assert "None of this is still worse" in settled(page).inner_text("main")


def test_two_revisions_in_different_environments(browser, tmp_path):
    made = MadeUp(tmp_path, [operator("a")], 2).store([4]).store([None, 2], setup=("one", "py-threads2")).publish()
    with visiting(browser, tmp_path, SITE) as visit:
        page = visit("#compare")
        assert page.locator(".card", has_text="What else").locator("tbody tr").inner_text().split() == [
            "threads",
            "1",
            "2",
        ]
        assert all(
            words in page.inner_text("tr.faster") for words in ("2.00× faster", "4 ms", "2 ms", "Not like for like")
        )
    assert len(made.exported()) == 2


@settings(max_examples=6, phases=[Phase.generate])
@given(histories())
def test_each_view_shows_the_numbers_of_the_export(browser, tmp_path_factory, history):
    made = published(tmp_path_factory.mktemp("untidy"), history)
    rows = made.exported()
    first, last = "r0", max(row["revision"] for row in rows)
    with visiting(browser, made.folder, SITE) as visit:
        for setup in {(row["machine"], row["environment"]) for row in rows}:
            for name, ended in product("abc", ("False", "True")):
                own = [row for row in rows if (row["machine"], row["environment"], row["operator"]) == (*setup, name)]
                values = {row["revision"]: float(row["value"]) for row in own if row["value"] and row["ended"] == ended}
                if not values:
                    continue
                where = f"q={name}&machine={setup[0]}&environment={setup[1]}"
                newest = values[max(values)]
                shown = f"{newest:g} s" if newest >= 1 else f"{newest * 1000:g} ms"
                assert f"{shown} at {max(values)}" in visit(f"#operator?{where}").inner_text(".multiples")
                if first in values and last in values:
                    size = max(values[last] / values[first], values[first] / values[last])
                    text = "no change" if size == 1 else f"{size:.{2 if size < 9.995 else 1}f}×"
                    items = visit(f"#compare?base={first}&head={last}&{where}").locator("tr.item").all_inner_texts()
                    (item,) = (one for one in items if str("· ended" in one) == ended)
                    assert text in item
        front = visit("#changes").inner_text(".tiles")
        assert visit("#changes?limit=99").inner_text(".tiles") == front
        assert "could not be drawn" not in visit("#overview").inner_text("main")
