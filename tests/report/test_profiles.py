"""What becomes of a profile: its lines, its flame graph, and its files for other viewers."""

import io
import json
import pstats
import random
from dataclasses import replace

import pytest
from made_up_stacks import HARNESS, MALLOC, NEW, NUMPY, OLD, STEP, changed_sort, reversed_sides
from simulation.projects import MILLISECOND, memory_lab, stepping
from site_files import changes_of, data_of
from site_visits import serious_violations, visiting
from tracking import A, B, run_track

from opwatch.commands.compare import compare
from opwatch.labs.protocol import open_store
from opwatch.model.explanation import Explanation, Frame, FunctionTime, StackTime
from opwatch.model.flame_graph import flame_graph
from opwatch.model.selection import Selection
from opwatch.report.flame_graph import drawn_boxes
from opwatch.report.numbers import library_label, profile_lines
from opwatch.report.output import ReportFiles
from opwatch.report.profile_files import save_profiles

STACKS = changed_sort()
SORT = FunctionTime(
    **OLD._asdict() | {"file": "", "line": 0},
    **{"caller": "step", "touched": True, "base_seconds": 0.01, "head_seconds": 0.015, "added_seconds": 0.005},
)


def test_a_compiled_function_is_named_with_its_library_and_caller():
    python = SORT.model_copy(update={**STEP._asdict(), "caller": ""})
    pseudo = python.model_copy(update={**Frame("(kernel)")._asdict(), "touched": False})
    compiled, *others, long = profile_lines([SORT, python, pseudo, SORT.model_copy(update={"name": NEW.name})])
    assert compiled == "+5.00ms in avx512_argsort<long> (_multiarray_umath.so, machine code differs, from step)"
    assert others == ["+5.00ms in step (order.py:7, in the diff)", "+5.00ms in (kernel)"]
    assert long.endswith("from step)")
    names = NUMPY, "_rust.abi3.so", "libgfortran-040039e1-0352e75f.so.5.0.0", "libc.so.6"
    assert list(map(library_label, names)) == ["_multiarray_umath.so", "_rust.so", "libgfortran.so.5.0.0", "libc.so.6"]


@pytest.mark.parametrize(("stacks", "sign"), [(STACKS, 1), (reversed_sides(STACKS), -1)])
def test_a_graph_shows_what_only_one_side_runs_and_leads_to_the_culprit(stacks, sign):
    graph = flame_graph(stacks)
    boxes = {box.name: drawn for box, drawn in zip(graph, drawn_boxes(graph), strict=True)}
    new, old = boxes[NEW.name], boxes[OLD.name]
    assert (new["leads"], new["heat"], old["heat"]) == (True, sign, -0.33 * sign)
    assert (new["width"], old["width"]) == pytest.approx((6 / 17, 2 / 17), abs=1e-4)
    assert [box.name for box in graph[1:3]] == [HARNESS[-1].name, STEP.name] and "argsort" in boxes
    assert sum(box.own_added_seconds for box in graph if box.name == MALLOC.name) == pytest.approx(sign * 1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_any_graph_is_small_and_its_boxes_lie_within_their_callers(seed):
    chance, paths = random.Random(seed), [()]
    for _ in range(300):
        start = chance.choice(paths)[: chance.randrange(100)]
        paths.append((*start, *(Frame(f"f{chance.randrange(9)}", "a.py") for _ in range(chance.randrange(1, 50)))))
    graph = flame_graph([StackTime(path, chance.paretovariate(1), chance.paretovariate(1)) for path in paths])
    assert len(json.dumps([box.model_dump() for box in graph], indent=1)) < 20_000
    last = {}
    for box in drawn_boxes(graph):
        row, left, right = box["row"], box["left"], box["left"] + box["width"]
        outer_left, outer_right = last[row - 1] if row else (0, 1)
        assert row < 16 and max(outer_left, last.get(row, (0, 0))[1]) - 1e-3 <= left < right <= outer_right + 1e-3
        last[row] = left, right


def test_no_time_gives_no_graph_and_files_that_still_open(tmp_path):
    assert flame_graph([]) == flame_graph([StackTime((STEP,), 0, 0)]) == ()
    save_profiles(Explanation(functions=()), tmp_path)
    assert pstats.Stats(str(tmp_path / "base.prof")).total_tt == 0


def test_other_viewers_get_each_sides_stacks_with_recursion_counted_once(tmp_path):
    stacks = StackTime((STEP, STEP, STEP), 0.1, 0.2), StackTime((STEP, STEP, MALLOC), 0, 0.3)
    save_profiles(Explanation(functions=(), stacks=stacks), tmp_path)
    base, head = (pstats.Stats(str(tmp_path / f"{side}.prof"), stream=io.StringIO()) for side in ("base", "head"))
    step, malloc = ("order.py", 7, "step"), ("libc.so.6", 0, "malloc")
    assert base.total_tt == 1 and malloc not in base.stats
    assert head.stats[step][:4] == head.stats[step][4][step] == (10, 10, 2, 5)
    assert head.stats[malloc] == (10, 10, 3, 3, {step: (10, 10, 3, 3)})
    head.sort_stats("cumulative").print_stats().print_callers("malloc")
    assert "order.py:7(step)" in head.stream.getvalue().partition("was called by")[2]
    both = json.loads((tmp_path / "both.speedscope.json").read_text())
    assert both["shared"]["frames"][1] == {"name": "malloc", "file": "libc.so.6"}
    assert [(one["name"], one["samples"], one["weights"]) for one in both["profiles"]] == [
        ("base", [[0, 0, 0]], [0.1]),
        ("head", [[0, 0, 0], [0, 0, 1]], [0.2, 0.3]),
    ]


def test_track_profiles_each_new_step_once_and_scales_it_to_what_was_measured(tmp_path):
    lab = memory_lab(tmp_path, [A, B], stepping({A: {1: 2, 2: 0.25}, B: {1: 1.5}}), revisions=3)
    elsewhere, profiled = replace(lab, true_value=stepping({A: {0: 9, 1: 3, 2: 0.1}})), []
    lab.explain = lambda sides, case: profiled.append(case.name) or elsewhere.explain(sides, case)
    for _ in range(2):
        run_track(lab, "r0..r2")
        assert profiled == [A, A]
    assert sum(len(step.cases) for step in open_store(lab).step_log().steps) == 3
    rows = {row["commit"]: row for row in changes_of(lab.project.html_dir) if row["name"] == A}
    for commit, added in ((1, MILLISECOND), (2, -1.5 * MILLISECOND)):
        assert rows[commit]["profile"][0][0] == pytest.approx(added, rel=0.2)
        _, box = data_of(lab.project.html_dir, f"flames/{rows[commit]['flame_graph']}.json")
        assert box["heat"] * added > 0


@pytest.mark.real
@pytest.mark.parametrize(
    ("state", "path", "width", "theme"),
    [("", "report.html", 375, "light"), ("#changes?step=r1", "html/chainer/", 1280, "dark")],
)
def test_a_graph_answers_to_the_pointer_and_the_keys(browser, tmp_path, state, path, width, theme):
    lab = memory_lab(tmp_path, [A], lambda position, case: (0.01, 0.015)[position])
    lab.explain = lambda sides, case: Explanation(functions=(SORT,), stacks=STACKS)
    if state:
        run_track(lab, "r0..r1")
    else:
        compare(lab, "r0", "r1", Selection(), 1.1, files=ReportFiles(html=tmp_path / path))
    with visiting(browser, tmp_path, path) as visit:
        page = visit(state)
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 800})
        caption, old = page.locator(".flame figcaption"), page.locator(".flame button", has_text=OLD.name)
        assert NEW.name in caption.inner_text() and page.locator("img").count() == 0
        assert "_multiarray_umath.so, machine code differs, from step" in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        # Both pages have the same graph, and the site's own tests check the rest of it.
        assert state or serious_violations(page) == []
        old.hover()
        assert "_multiarray_umath.so, sort.cpp:40" in caption.inner_text() and "head none: -" in caption.inner_text()
        old.click()
        assert old.bounding_box()["width"] == page.locator(".boxes").bounding_box()["width"]
        for key in ("ArrowUp", "Enter", "ArrowDown"):
            page.keyboard.press(key)
        assert NEW.name in caption.inner_text()
