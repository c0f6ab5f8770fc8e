"""Links to a published site go on working. The pages may change in every other way."""

import json
import os
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright
from released_support import WIDE, Project, Repository, serving, this_machine

pytestmark = pytest.mark.real

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
# Which of the two operators a view names, outside its lists of choices.
SHOWS = """(wanted) => {
  const main = document.querySelector("main").cloneNode(true);
  for (const list of main.querySelectorAll("select, datalist")) list.remove();
  return String(["rectifier", "squash"].filter((name) => main.textContent.includes(name))) === String(wanted);
}"""
HOLDS = """(wanted) => {
  const values = [...document.querySelectorAll("select, input")].map((control) => control.value);
  return wanted.every((value) => values.includes(value));
}"""
IS_AT = """(view) => [...document.querySelectorAll("a[aria-current]")].some((a) => a.hash.split("?")[0] === view)"""
IS_DARK = """(wanted) => {
  const [red, green, blue] = getComputedStyle(document.body).color.match(/[\\d.]+/g).map(Number);
  return red + green + blue > 384 === wanted;
}"""


@pytest.fixture(scope="module")
def commits(tmp_path_factory):
    return Repository(tmp_path_factory.mktemp("repository") / "tiny")


@pytest.fixture(scope="module")
def project(tmp_path_factory, env_dir, commits):
    """Both operators get slower, and that is accepted for squash."""
    folder = tmp_path_factory.mktemp("site")
    project = Project.small(folder, env_dir, commits.folder, history="mine", accepted="known.json")
    (folder / "known.json").write_text(json.dumps([{"commit": commits.slow, "bench": "squash", "reason": "Needed."}]))
    # Squash has no first point, since noise could draw a speed-up from there, which no entry can accept.
    for start, pattern in ((commits.first, "Rectifier.time_forward.*16x16"), (commits.same, "Squash.time_forward")):
        project.run("opwatch", "track", f"{start}..{commits.slow}", "--bench", pattern, "--device", "cpu", *WIDE)
    return project


@pytest.fixture(scope="module")
def visit(project):
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH, or CHROMIUM set")
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--disable-gpu"]
    with serving(project.folder) as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=offline).new_page()

        def visit(fragment):
            # So that nothing of the last view is left to pass for this one.
            page.goto("about:blank")
            page.goto(f"{address}/html/mine/index.html{fragment}")
            return page

        yield visit


def wait_until(page, condition, argument):
    # Not `wait_for_function`, which the site's content security policy may refuse.
    for _ in range(80):
        if page.evaluate(condition, argument):
            return
        page.wait_for_timeout(25)
    pytest.fail(f"{page.url} never came to {argument}:\n{page.inner_text('body')}")


def test_published_files_keep_their_names(project):
    own = {"index.html", "index.json", "info.json", "regressions.json", "regressions.xml"}
    assert project.files("html/mine") >= {*own, "graphs/summary/mine.Rectifier.time_forward.json"}
    assert "mine/" in (project.folder / "html/index.html").read_text()
    assert ElementTree.parse(project.folder / "html/mine/regressions.xml").getroot().tag.endswith("Atom}feed")


@pytest.mark.parametrize(
    ("fragment", "view", "operators"),
    [
        ("", "#changes", ["rectifier"]),
        ("#changes?show=all", "#changes", ["rectifier", "squash"]),
        ("#changes?show=accepted", "#changes", ["squash"]),
        ("#changes?show=open", "#changes", ["rectifier"]),
        ("#changes?show=all&q=squash", "#changes", ["squash"]),
        ("#changes?show=all&layout=transposed", "#changes", ["rectifier"]),
        ("#overview", "#overview", ["rectifier", "squash"]),
        ("#operator?name=squash", "#operator", ["squash"]),
        ("#operator?name=rectifier", "#operator", ["rectifier"]),
        ("#compare?q=squash", "#compare", ["squash"]),
        ("#versus", "#versus", ["rectifier"]),
    ],
)
def test_an_address_opens_its_view(visit, fragment, view, operators):
    page = visit(fragment)
    wait_until(page, IS_AT, view)
    wait_until(page, SHOWS, operators)


def test_a_link_from_the_feed_leads_to_its_benchmark(visit):
    wait_until(visit("#mine.Squash.time_forward?p-device=%27cpu%27"), SHOWS, ["squash"])


def test_an_address_sets_the_controls(visit, commits):
    first, second = commits.first[:8], commits.same[:8]
    machine = this_machine()["machine"]
    filters = {"device": "cpu", "pass": "forward", "metric": "time", "dtype": "float32", "machine": machine}
    for view, state in [
        ("changes", {**filters, "show": "confirmed"}),
        ("changes", {"show": "faster"}),
        ("operator", {"name": "squash", "scale": "linear", "from": second}),
        ("operator", {"name": "squash", "to": second}),
        ("compare", {"base": first}),
        ("compare", {"base": second, "head": first}),
    ]:
        query = "&".join(f"{key}={value}" for key, value in state.items())
        wait_until(visit(f"#{view}?{query}"), HOLDS, list(state.values()))


def test_an_address_sets_the_theme(visit):
    wait_until(visit("#changes?theme=dark"), IS_DARK, True)
