"""No run of a user's own code changes a file that they had, and ordinary scripts still run unedited."""

import functools
import http.server
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from own_work_support import Desk
from restricted import LANDLOCK, NAMESPACES, without
from support import SUITE

pytestmark = pytest.mark.real

SLOW_CUMSUM = """
import time, numpy
_plain = numpy.cumsum
numpy.cumsum = lambda x: time.sleep(0.06) or _plain(x)
"""
WORK = "\nimport time, numpy; time.sleep(0.02); numpy.cumsum([1])\n"
# It finds every name in a file, and fails if it sees what an earlier run did.
WRECKER = """
import json, os, shutil, sqlite3, subprocess, tempfile, numpy as np
from pathlib import Path

def wreck():
    for name in json.load(open("names.json")):
        place = Path(name.replace("HERE", str(Path(__file__).resolve().parent)))
        shutil.rmtree(place / "runs")
        (place / "runs").mkdir()
        with tempfile.NamedTemporaryFile(delete=False) as new:
            new.write(b"new")
        assert (place / "model.bin").read_text() == "weights"
        os.replace(new.name, place / "model.bin")
        os.rename(place / "ckpt", place / "ckpt.old")
        assert (place / "log").read_text() == "old"
        subprocess.run(["sh", "-c", 'echo more >> "$0"', place / "log"], check=True)
        os.chmod(place / "log", 0o400)
        with sqlite3.connect(place / "db") as db:
            db.execute("insert into runs values (1)")
            assert db.execute("select count(*) from runs").fetchone() == (1,)
        array = np.load(place / "array.npy", mmap_mode="r+")
        assert array[0] == 1
        array *= 2
        array.flush()
"""


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    return Desk.two_environments(tmp_path_factory.mktemp("sides"), "numpy", SLOW_CUMSUM)


@pytest.fixture
def desk(tmp_path, sides):
    (tmp_path / "home").mkdir()
    return Desk(tmp_path / "home" / "my dösk, a:b", sides)


def fill(folder):
    for name in ("runs/1", "ckpt"):
        (folder / name).mkdir(parents=True)
        (folder / name / "result").write_text("a week of work")
    (folder / "model.bin").write_text("weights")
    (folder / "log").write_text("old")
    sqlite3.connect(folder / "db").execute("create table runs (n)").connection.close()
    np.save(folder / "array.npy", np.ones(1000))
    return folder


def contents(folder):
    ours = ("report.json", "opwatch")
    files = (path for path in folder.rglob("*") if not set(ours) & set(path.parts) and path.name != "cache")
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime) for path in files}


def lay_out(desk):
    home = desk.folder.parent
    for folder in (desk.folder / "near", desk.folder / "resolved", home / "data", home / "far", home / "linked"):
        fill(folder)
    (desk.folder / "link").symlink_to(home / "linked")
    desk.write("names.json", f'["near", "HERE/resolved", "../data", "{home / "far"}", "link"]')
    return home


def test_a_script_changes_no_file_by_any_route_and_each_run_finds_them_as_they_were(desk):
    home = lay_out(desk)
    desk.write("s.py", WRECKER + "wreck()" + WORK)
    before = contents(home)
    longer_than_a_files_name = "s.py" + " --option 100" * 30
    desk.run("compare", *desk.sides, "--script", longer_than_a_files_name, "--factor", 5, "--json", "report.json")
    assert json.loads((desk.folder / "report.json").read_text())["cases"][0]["rounds"] >= 3
    assert contents(home) == before


@pytest.mark.slow
def test_a_function_changes_no_file_either_and_one_that_uses_files_up_gets_them_back(desk):
    home = lay_out(desk)
    step = "def step():\n    if os.path.exists('near/ckpt'):\n        wreck(), np.cumsum([1]), time.sleep(0.02)"
    desk.write("s.py", f"import time\n{WRECKER}\n{step}")
    before = contents(home)
    desk.run("compare", *desk.sides, "--script", "s.py:step", "--factor", 1.1, "--bench", "time_call", expect=1)
    assert contents(home) == before


def test_without_an_overlay_the_folder_is_a_copy_and_any_other_write_is_refused_by_name(desk):
    home = lay_out(desk)
    desk.write("s.py", WRECKER + "wreck()" + WORK)
    before = contents(home)
    desk.run("compare", *desk.sides, "--script", "s.py", expect=2, before_start=without(NAMESPACES))
    assert "Permission denied" in desk.output and "data/runs" in desk.output and "--allow-writes" in desk.output
    assert contents(home) == before


@pytest.mark.slow
def test_without_an_overlay_a_script_that_stays_in_its_folder_runs(desk):
    home = lay_out(desk)
    desk.write("names.json", '["near", "HERE/resolved"]')
    desk.write("s.py", WRECKER + "wreck(); open('../data/log').read()" + WORK)
    desk.write("mode.py", "import os, numpy; os.chmod('../data/log', 0)")
    before = contents(home)
    desk.run("compare", *desk.sides, "--script", "s.py", "--factor", 1.2, expect=1, before_start=without(NAMESPACES))
    desk.run("compare", *desk.sides, "--script", "mode.py", expect=2, before_start=without(NAMESPACES))
    assert "data/log" in desk.output and contents(home) == before


def test_with_no_protection_nothing_runs_unless_the_user_allows_writes(desk):
    desk.write("s.py", "import numpy; open('log', 'w'); 1 / 0")
    command = "compare", *desk.sides, "--script", "s.py"
    desk.run(*command, expect=2, before_start=without(NAMESPACES + LANDLOCK))
    assert "--allow-writes" in desk.output and not (desk.folder / "log").exists()
    desk.run(*command, "--allow-writes", expect=2, before_start=without(NAMESPACES + LANDLOCK))
    assert "ZeroDivisionError" in desk.output and (desk.folder / "log").exists()


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served").mkdir()
    for name in ("weights", "table", "blob"):
        (tmp_path / "served" / name).write_bytes(os.urandom(100_000))
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "served")) as one:
        threading.Thread(target=one.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{one.server_port}", requests
        one.shutdown()


def test_a_download_is_made_once_but_a_cached_result_hides_nothing(desk, server):
    url, requests = server
    cache = desk.folder.parent / "cache"
    desk.write(
        "s.py",
        f"""
        import os, time, urllib.request, numpy as np
        cache = os.environ["XDG_CACHE_HOME"]
        for name, folder in [("weights", cache + "/mine"), ("table", "data"), ("blob", cache + "/hub/models--a--b")]:
            if not os.path.exists(f"{{folder}}/{{name}}"):
                os.makedirs(folder)
                urllib.request.urlretrieve("{url}/" + name, folder + "/part")
                os.rename(folder + "/part", f"{{folder}}/{{name}}")
        time.sleep(0.02)
        if not os.path.exists(cache + "/mine/result.npy"):
            np.save(cache + "/mine/result.npy", np.cumsum([1]))
        """,
    )
    desk.compare("--script", "s.py", expect=1, no_proxy="127.0.0.1")
    assert sorted(requests) == ["/blob", "/table", "/weights"]
    assert (cache / "hub/models--a--b/blob").exists() and not (cache / "mine").exists()
    assert sorted(path.name for path in desk.folder.iterdir()) == ["report.json", "s.py"]


@pytest.mark.slow
def test_a_checkout_beside_the_script_does_not_hide_the_build(desk):
    (desk.folder / "numpy").mkdir()
    desk.write("numpy/__init__.py", "raise SystemExit('the checkout ran')")
    desk.write(
        "s.py",
        "import subprocess, sys" + WORK * 9 + "subprocess.run([sys.executable, '-c', 'import numpy'], check=True)",
    )
    desk.run("compare", *desk.sides, "--script", "s.py", "--factor", 1.1, expect=1)


AS_A_USER = """
import multiprocessing, os, shutil, socket, sys
from files import METHODS, Places
top = sys.argv[1]
os.environ["HOME"] = top + "/elsewhere/a"
listener = socket.socket(socket.AF_UNIX)
listener.bind(top + "/socket"), listener.listen()
files = METHODS["overlay"](Places(top + "/group/folder", top + "/scratch", top + "/scratch", top + "/scratch/kept"))
for _ in range(3):
    files.renew()
    for folder in ("group/folder", "split", "split/mounted"):
        open(os.environ["HOME"] + "/new", "w")
        os.chdir(f"{top}/{folder}")
        assert open("log").read() == "old" and not os.path.exists("new")
        open("log", "w").write("new"), open("new", "w"), shutil.rmtree("runs/1"), os.rename("ckpt/result", "moved")
    os.rename(top + "/group/folder/runs", top + "/group/folder/old runs")
    multiprocessing.Lock(), socket.socket(socket.AF_UNIX).connect(top + "/socket")
"""


@pytest.mark.skipif(os.geteuid() or not os.path.exists("/usr/bin/python3"), reason="needs root, to become another user")
def test_an_overlay_needs_no_privileges_even_around_a_mount_or_in_a_folder_of_another_user():
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        shutil.copytree(SUITE / "_work/files", top / "files")
        for folder in ("group/folder", "split", "elsewhere"):
            fill(top / folder)
        for folder in ("scratch", "split/mounted", "elsewhere/a"):
            (top / folder).mkdir()
        subprocess.run(["chown", "-R", "4321:4321", top], check=True)
        os.chown(top / "group", 0, 0)
        before = {folder: contents(top / folder) for folder in ("group", "split", "elsewhere")}
        as_user = "setpriv --reuid 4321 --regid 4321 --clear-groups /usr/bin/python3"
        shell = f'mount --bind elsewhere split/mounted && {as_user} -c "$0" "$1"'
        # The home folder's name is as short as ".", so the order of a set must not decide which is made first.
        for seed in range(8):
            command = ["env", f"PYTHONHASHSEED={seed}", "unshare", "-m", "sh", "-c", shell, AS_A_USER, top]
            done = subprocess.run(command, cwd=top, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            (top / "socket").unlink()
        assert {folder: contents(top / folder) for folder in before} == before
