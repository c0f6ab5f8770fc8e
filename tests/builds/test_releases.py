"""The release history, against an index served on loopback."""

import json
import os
import platform
import threading
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opwatch.builds.histories.ranges import including_start
from opwatch.builds.histories.releases import ReleaseHistory
from opwatch.plugin.lost_revisions import lost_from_history
from opwatch.project.frameworks import FRAMEWORKS
from opwatch.project.settings import Settings
from opwatch.system.errors import OpwatchError


def wheel(version, tag="py3-none-any", **extra):
    name = f"numpy-{version}-{tag}.whl"
    return {"filename": name, "url": f"/{name}", "hashes": {}, "upload-time": "2021-03-04T05:06:07Z", **extra}


FILES = [
    wheel("1.0.0", "cp27-none-any"),
    wheel("1.2.0"),
    wheel("1.9.0"),
    wheel("1.10.0rc1"),
    wheel("1.10.0"),
    wheel("1.10.0+cpu", **{"upload-time": "2022-01-01T00:00:00Z"}),
    wheel("1.11.0", yanked="broken"),
    wheel("2.0.0"),
    wheel("3.0.0", **{"requires-python": ">=4"}),
]


@pytest.fixture(scope="module")
def index():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if server.files else 503)
            self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
            self.end_headers()
            self.wfile.write(json.dumps({"files": server.files}).encode())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}/simple"
        yield server
        server.shutdown()


def releases_of(index, folder, files=FILES, **settings):
    index.files = files
    history = ReleaseHistory(
        FRAMEWORKS["numpy"], Settings(framework="numpy", index_url=index.url, **settings), "3.11", folder
    )
    history.on_branch(None)
    return history


@pytest.fixture(scope="module")
def history(index, tmp_path_factory):
    return releases_of(index, tmp_path_factory.mktemp("results"))


@pytest.mark.parametrize(
    ("range_spec", "versions"),
    [
        ("v1.2.0..v2.0.0", "2.0.0 1.10.0 1.9.0"),
        ("1.9.0^..1.10.0", "1.10.0 1.9.0"),
        ("1.2.0^..1.9.0", "1.9.0 1.2.0"),
        ("v1.10.0^!", "1.10.0"),
        ("HEAD~2..", "2.0.0 1.10.0"),
        ("1.9.0", "1.9.0 1.2.0"),
        ("2.0.0..1.2.0", ""),
    ],
)
def test_ranges_read_as_in_git(history, range_spec, versions):
    assert [history.label(commit) for commit in history.in_range(range_spec)] == versions.split()


@pytest.mark.parametrize(
    ("range_spec", "versions"),
    [
        ("1.9.0..2.0.0", "1.9.0 1.10.0 2.0.0"),
        ("1.9.0^!", "1.9.0"),
        ("1.2.0^..1.2.0", "1.2.0"),
        ("2.0.0..2.0.0", "2.0.0"),
    ],
)
def test_tracking_includes_the_start(history, range_spec, versions):
    assert [history.label(commit) for commit in including_start(history, range_spec)] == versions.split()


def test_a_measured_release_is_lost_when_the_index_drops_it_but_not_when_it_is_yanked(index, tmp_path):
    history = releases_of(index, tmp_path, [wheel(version) for version in ("1.9.0", "1.11.0", "1.12.0")])
    measured = history.in_range("HEAD")
    history.describe(measured)
    (lost,) = lost_from_history(releases_of(index, tmp_path), measured).values()
    assert lost.startswith("1.12.0")


def test_a_release_with_no_wheel_for_this_python_names_the_newest_that_has_one(index, tmp_path):
    here = f"manylinux_2_17_{platform.machine()}"
    tags = (f"cp39-cp39-{here}", f"cp310-cp310-{here}", "cp312-cp312-win_amd64", f"cp313-cp313t-{here}")
    history = releases_of(index, tmp_path, [*(wheel("1.9.0", tag) for tag in tags), wheel("2.0.0")])
    with pytest.raises(OpwatchError, match=r"for lack of a wheel\. Try --python 3\.10$"):
        history.published_version(history.resolve("1.9.0"))


def test_a_backward_range_is_refused(history):
    with pytest.raises(OpwatchError, match="older one first"):
        including_start(history, "2.0.0..1.2.0")


@given(st.lists(st.sampled_from(["1.2.0", "v2.0.0", "..", "^", "!", "~", "9", " ", "HEAD", "x", "\n"])).map("".join))
def test_any_range_gives_releases_newest_first_or_a_clear_error(history, range_spec):
    try:
        commits = history.in_range(range_spec)
    except OpwatchError as error:
        assert "is not a release" in str(error)
    else:
        assert commits == sorted(commits, key=lambda commit: history.published_version(commit), reverse=True)


def test_what_is_left_out_is_said(index, tmp_path, capsys):
    releases_of(index, tmp_path).newer_than([], [None])
    said = capsys.readouterr().err
    assert "1.0.0: can't run on Python 3.11" in said
    assert "1.11.0: yanked" in said
    assert "3.0.0: can't run on Python 3.11" in said


def test_a_release_has_the_date_of_its_first_file(history):
    uploaded = datetime(2021, 3, 4, 5, 6, 7, tzinfo=timezone.utc)
    assert history.date(history.resolve("1.10.0")) == 1000 * uploaded.timestamp()


def test_an_index_without_dates_gives_the_files_own(tmp_path):
    (tmp_path / "numpy").mkdir()
    (tmp_path / "numpy" / "index.html").write_text('<a href="numpy-1.2.0-py3-none-any.whl">wheel</a>')
    (tmp_path / "numpy" / "numpy-1.2.0-py3-none-any.whl").touch()
    os.utime(tmp_path / "numpy" / "numpy-1.2.0-py3-none-any.whl", (1.6e9, 1.6e9))
    history = ReleaseHistory(
        FRAMEWORKS["numpy"], Settings(framework="numpy", index_url=tmp_path.as_uri()), "3.11", tmp_path
    )
    assert history.date("1.2.0") == 1.6e12


def test_ids_and_measured_releases_outlast_changes_to_the_index(index, history, tmp_path):
    commit = history.resolve("1.9.0")
    assert commit == "b86e834cf7ab4759ccab87a327bbb7eceda20f03"
    date = releases_of(index, tmp_path).date(commit)
    for files in ([wheel("0.5.0"), wheel("1.9.0", yanked="late")], [wheel("5.0.0")], []):
        later = releases_of(index, tmp_path, files)
        assert later.resolve("v1.9.0") == commit
        assert commit in later.positions({commit})
        assert later.date(commit) == date


def test_pips_own_index_is_the_default(index, tmp_path, monkeypatch):
    index.files = FILES
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {index.url}\nextra-index-url =\nfind-links =\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    history = ReleaseHistory(FRAMEWORKS["numpy"], Settings(framework="numpy"), "3.11", tmp_path)
    assert list(history.tags()) == ["v1.2.0", "v1.9.0", "v1.10.0", "v2.0.0"]


def test_prereleases_are_an_option(index, tmp_path):
    assert "v1.10.0rc1" in releases_of(index, tmp_path, prereleases=True).tags()
