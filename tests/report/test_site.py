"""The dashboard in headless Chromium, on results measured from real Chainer, and the other ways out of a project."""

import csv
import io
import json
import shlex
import subprocess

import pyarrow.parquet
import pytest
from chainer_repository import Repository
from site_visits import serious_violations, settled, visiting
from support import RELU, Workspace

pytestmark = pytest.mark.real

HOSTILE = "=1+1 <img src=x onerror=alert(1)>"
FORWARD = "    def forward_cpu(self, x):\n"
SLEEP = "        __import__('time').sleep(0.003)\n"
CASES = ("--bench", r"\.(Relu|Tanh)\.(time_.*|track_forward_memory.*)cpu", "--factor", "1.5")
VIEWS = ["changes", "overview", "operator", "compare", "versus"]


@pytest.fixture(scope="module")
def tracked(tmp_path_factory, env_dir, chainer_source):
    """Four commits: the source, a slower relu, a tanh that raises, and both mended. And one release beside them."""
    folder = tmp_path_factory.mktemp("site")
    repository = Repository(folder / "chainer", chainer_source)
    workspace = Workspace(folder / "project", env_dir, show_commit_url="https://example.invalid/commit/")
    workspace.run("opwatch", "track", "2.1.0^!", *CASES)
    repository.replace(RELU, FORWARD, FORWARD + SLEEP)
    workspace.slow = repository.commit(HOSTILE)
    repository.append("chainer/functions/__init__.py", f"def tanh(x):\n    raise ValueError({HOSTILE!r})\n")
    workspace.broken = repository.commit("Break tanh")
    repository.git("checkout", repository.first, "--", "chainer")
    repository.commit("Mend both")
    workspace.configure(repo=repository.folder, opwatch={"framework": "chainer", "history": "mine"})
    workspace.run("opwatch", "track", "trunk", *CASES, expect=2)
    return workspace


@pytest.fixture
def visit(browser, tracked):
    with visiting(browser, tracked.folder, "html/mine/") as go:
        yield go


def test_the_front_page_tells_what_changed_and_text_stays_text(visit, tracked):
    assert "None of this is still worse" in visit().inner_text("main")
    page = visit("#changes?show=listed")
    step = page.locator(".card", has=page.locator("h2", has_text=HOSTILE))
    assert page.locator(".card", has_text="Break tanh").filter(has_text=HOSTILE).count() == 1
    assert step.get_by_role("link", name="commit", exact=True).get_attribute("href").endswith(f"/commit/{tracked.slow}")
    row = step.locator("tr.slower", has_text="relu forward").text_content()
    assert all(words in row for words in ("slower", "ratio ", "confirmed", "fixed"))
    step.get_by_text("Functions that the commit changed").click()
    step.get_by_text("ReLU.forward_cpu (chainer/functions/activation/relu.py:").wait_for()
    assert page.locator("tr.faster", has_text="still present").count() >= 1
    assert page.locator("img").count() == 0


def test_a_copied_command_reproduces_the_finding(visit, tracked):
    (tracked.folder / "asv.conf.json").rename(tracked.folder / "mine.json")
    (tracked.folder / "asv.conf.json").write_text(json.dumps({**tracked.config, "repo": "releases"}, default=str))
    try:
        tracked.run("asv", "publish", "--config", "mine.json", "--html-dir", "other")
        page = visit(f"#changes?q=relu&pass=forward&metric=time&step={tracked.slow}", "other/")
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.get_by_text("Reproduce or report").first.click()
        page.get_by_text("Copy command").click()
        tracked.run(*shlex.split(page.evaluate("navigator.clipboard.readText()")), expect=1)
    finally:
        (tracked.folder / "mine.json").replace(tracked.folder / "asv.conf.json")


def test_search_filters_and_theme_live_in_the_address(visit):
    page = visit("#changes?show=listed")
    page.keyboard.press("/")
    page.keyboard.type("mend relu")
    page.select_option("#pass", "forward")
    page.click("#theme")
    before = settled(page).inner_text("main")
    page.reload()
    assert settled(page).inner_text("main") == before
    assert ("Mend both" in before, HOSTILE in before) == (True, False)
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
    assert "No case matches" in visit("#changes?device=cuda").inner_text("main")


def test_an_operator_has_charts_and_the_reasons_for_gaps(visit):
    page = visit("#operator?name=tanh")
    page.locator(".uplot").nth(2).wait_for()
    titles = page.locator(".multiples h2").all_inner_texts()
    assert [title.split(" · ")[0] for title in titles] == ["forward", "backward", "forward memory"]
    assert f"ValueError: {HOSTILE}" in page.inner_text("main")
    assert "GB/s" in page.locator(".multiples .card").first.inner_text()


def test_the_other_views_show_each_case(visit, tracked):
    assert sorted(visit("#overview").locator(".heat.item > a:first-child").all_inner_texts()) == ["relu", "tanh"]
    page = visit(f"#compare?base={tracked.slow[:8]}&head={tracked.broken}&metric=time")
    assert page.locator("tr.item").count() == 4
    assert "failed: ValueError" in page.locator(".card", has_text="Broken").inner_text()
    assert "chainer 2.1.0" in visit("#versus").locator(".card", has_text="relu forward").inner_text()
    assert visit(path="html/").locator("h2").all_inner_texts() == ["Chainer releases", "mine"]
    visit().click("#landing")
    page.get_by_role("link", name="Chainer releases").click()
    assert "mine" in visit("#versus", "html/chainer/").locator(".card", has_text="relu forward").inner_text()


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_fits_a_phone_and_passes_axe(visit, view):
    for width, theme in ((375, "dark"), (1280, "light")):
        visit().set_viewport_size({"width": width, "height": 700})
        page = visit(f"#{view}?theme={theme}")
        assert "could not be drawn" not in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert serious_violations(page) == []


def test_an_accepted_regression_is_muted_with_its_reason(visit, tracked):
    accepted = tracked.folder / "accepted.json"
    entry = {"commit": tracked.slow[:10], "bench": "relu", "reason": f"Worth it 🐢 {HOSTILE}"}
    accepted.write_text(f"\ufeff// Saved on Windows\r\n[{json.dumps(entry)},]\r\n", encoding="utf-8")
    tracked.run("asv", "publish", "--html-dir", "muted")
    accepted.unlink()
    assert visit("#changes?show=listed", "muted/").locator("tr.slower", has_text="relu forward").count() == 0
    assert f"Accepted: Worth it 🐢 {HOSTILE}" in visit("#changes?show=accepted", "muted/").inner_text("main")


def test_an_empty_site_says_what_to_run(visit, tracked):
    config = {**tracked.config, "opwatch": {"framework": "chainer", "history": "empty"}}
    (tracked.folder / "empty.json").write_text(json.dumps(config, default=str))
    tracked.run("asv", "publish", "--config", "empty.json", "--html-dir", "empty")
    assert "opwatch track" in visit(path="empty/").inner_text("main")


@pytest.mark.parametrize(
    ("pattern", "text", "message"),
    [
        ("results/mine/*/machine.json", '{"mach', "machine.json"),
        ("accepted.json", '[{"commit": "HEAD", "reson": "x"}]', "Did you mean 'reason'?"),
    ],
)
def test_a_failed_publish_leaves_the_old_site(tracked, pattern, text, message):
    path = next(tracked.folder.glob(pattern), tracked.folder / pattern)
    original = path.read_text() if path.exists() else "[]"
    path.write_text(text)
    output = tracked.run("asv", "publish", expect=2)
    path.write_text(original)
    assert message in output
    assert {"index.html", "index.json", "regressions.xml", "graphs"} <= {
        p.name for p in (tracked.folder / "html/mine").iterdir()
    }


def test_gh_pages_commits_the_dashboard_of_every_history(tracked):
    def git(*args):
        return subprocess.run(["git", *args], cwd=tracked.folder, check=True, capture_output=True, text=True).stdout

    git("init")
    author = {f"GIT_{role}_{key}": "tests" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
    tracked.run("asv", "gh-pages", "--no-push", **author)
    files = git("ls-tree", "-r", "--name-only", "gh-pages").split()
    assert {"index.html", "mine/opwatch/data/site.json", "chainer/opwatch/data/site.json"} <= set(files)


def test_a_comparison_is_one_page_on_its_own(visit, tracked):
    tracked.run(
        "opwatch", "compare", tracked.slow, "HEAD^", "-b", r"\.Tanh.time_f.*cpu", "--html", "report.html", expect=3
    )
    page = visit(path="report.html")
    assert HOSTILE in page.locator("tr.broken").inner_text()
    assert page.inner_text("h1").startswith("Broken") and serious_violations(page) == []


def test_export_has_a_row_for_each_case_and_revision_and_no_formula(tracked):
    rows = list(csv.DictReader(io.StringIO(tracked.run("opwatch", "export"))))
    assert len(rows) == len({(row["name"], row["revision"]) for row in rows}) == 4 * 6
    assert {row["subject"] for row in rows if row["revision"] == tracked.slow} == {f"'{HOSTILE}"}
    assert {row["value"] for row in rows if row["status"] == "failed"} == {""}
    name = "activation.Relu.time_forward('64x256', 'cpu')"
    tracked.run("opwatch", "export", "rows.parquet", "--bench", name)
    table = pyarrow.parquet.read_table(tracked.folder / "rows.parquet").to_pylist()
    assert [row["value"] for row in table] == [float(row["value"]) for row in rows if row["name"] == name]
    revisions = {row["revision"] for row in table}
    stored = {commit: own[name] for commit, own in tracked.stored().items() if commit in revisions and name in own}
    assert {row["revision"]: row["measured"] for row in table if row["measured"]} == stored != {}
    assert len(table) == 4
