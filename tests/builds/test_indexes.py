"""Indexes that fail, need a login or differ from each other, and pip's constraints. The indexes are on loopback."""

import base64
import hashlib
import io
import json
import sys
import threading
import zipfile
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from asv.config import Config
from packaging.requirements import Requirement

from opwatch.builds.environments.installer import Installer
from opwatch.builds.environments.integrity import incomplete_packages
from opwatch.builds.histories import open_history
from opwatch.builds.histories.index import Index
from opwatch.builds.histories.ranges import including_start, newest_patches
from opwatch.project.pip_settings import PipSettings
from opwatch.project.project import Project
from opwatch.system.errors import OpwatchError

TOKEN = "made-up-index-token"
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


def wheel(release):
    (name, version), content = release.split("-"), io.BytesIO()
    files = {
        f"{name}.py": f"__version__ = '{version}'",
        f"{release}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{release}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{release}.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return content.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path.strip("/").rpartition("/")[2].replace("%2B", "+")
        login = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode()
        files = [
            {
                "filename": f"{release}-py3-none-any.whl",
                "url": f"/files/{release}-py3-none-any.whl",
                "hashes": {"sha256": hashlib.sha256(wheel(release)).hexdigest()},
                "upload-time": "2021-03-04T05:06:07Z",
                "yanked": release in server.yanked,
            }
            for release in server.releases
            if release.startswith(f"{name}-")
        ]
        page = json.dumps({"meta": {"api-version": "1.0"}, "files": files}).encode()
        is_wheel = name.endswith(".whl")
        status = server.failures.get(name, 200 if files or is_wheel else 404)
        self.send_response(401 if server.login and login != server.login else status)
        self.send_header("Content-Type", "application/zip" if is_wheel else "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        self.wfile.write(wheel(name.removesuffix("-py3-none-any.whl")) if is_wheel else page)

    def log_message(self, *args):
        pass


@pytest.fixture
def serve(monkeypatch):
    """Starts an index, and returns its URL."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(PipSettings, "read", lambda *environ: PipSettings())
    with ExitStack() as stack:

        def start(*releases, login=None, failures=None, yanked=()):
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            vars(server).update(releases=releases, login=login, failures=failures or {}, yanked=yanked)
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}/simple"

        yield start


def project_on(index_url, folder, **settings):
    folders = {f"{kind}_dir": str(folder / kind) for kind in ("env", "results", "html")}
    own = {"framework": "torch", "index_url": index_url, **settings}
    return Project(Config.from_json({"repo": "releases", "pythons": [PYTHON], "opwatch": own, **folders}))


def folder_measured_into(project):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(project, "is_measuring", True)
        history = open_history(project)
        history.date(history.resolve("HEAD"))
    return project.results_dir.name


def logged_in(url, login):
    return url.replace("://", f"://{login}@")


@pytest.mark.parametrize(
    ("status", "words"), [(401, "401 .* credentials"), (403, "403 .* credentials"), (503, "503 .* try again later")]
)
def test_a_refusal_is_named_with_its_remedy(serve, tmp_path, status, words):
    url = logged_in(serve("torch-2.1.0", failures={"torch": status}), f"me:{TOKEN}")
    with pytest.raises(OpwatchError, match=words) as caught:
        open_history(project_on(url, tmp_path)).resolve("HEAD")
    assert TOKEN not in str(caught.value)


def test_an_index_without_the_package_says_so(serve, tmp_path):
    with pytest.raises(OpwatchError, match="has no releases of torch"):
        open_history(project_on(serve(), tmp_path)).resolve("HEAD")


def test_other_builds_get_another_history_and_a_mirror_does_not(serve, tmp_path, capsys):
    cuda, cpu, mirror = serve("torch-2.1.0", "nightly-2.1.0"), serve("torch-2.1.0+cpu"), serve("torch-2.1.0")
    assert folder_measured_into(project_on(cuda, tmp_path)) == "torch"
    assert folder_measured_into(project_on(mirror, tmp_path)) == "torch"
    assert capsys.readouterr().err == ""
    of_cpu = folder_measured_into(project_on(cpu, tmp_path))
    assert "another index or distribution" in capsys.readouterr().err
    of_nightly = folder_measured_into(project_on(cuda, tmp_path, distribution="nightly"))
    assert len({"torch", of_cpu, of_nightly}) == 3
    assert [project_on(url, tmp_path).results_dir.name for url in (cuda, mirror, cpu)] == ["torch", "torch", of_cpu]


def test_a_new_token_continues_the_history_and_none_is_stored(serve, tmp_path):
    url = serve("torch-2.1.0").replace("/simple", f"/{TOKEN}-in-path/simple")
    names = {folder_measured_into(project_on(logged_in(url, f"me:{TOKEN}{n}"), tmp_path)) for n in (1, 2)}
    assert names == {"torch"}
    assert [path for path in tmp_path.rglob("*.opwatch") if TOKEN in path.read_text()] == []


def test_the_newest_release_is_one_that_pips_constraints_allow(serve, tmp_path, monkeypatch, capsys):
    (tmp_path / "outer.txt").write_text("# Limits\n-c inner.txt\ntorch<1; python_version<'3'\n")
    (tmp_path / "inner.txt").write_text("Torch<2.2  # A reason\ntorchvision<0.16\n")
    settings = PipSettings(constraint_files=(str(tmp_path / "outer.txt"),))
    monkeypatch.setattr(PipSettings, "read", lambda: settings)
    project = project_on(serve("torch-2.1.0", "torch-2.2.0", "torchvision-0.16.0"), tmp_path)
    history = open_history(project)
    assert history.label(history.resolve("HEAD")) == "2.1.0"
    assert "Leaving out torch 2.2.0: pip's constraints in" in capsys.readouterr().err
    index = Index(project.framework, project.settings, PYTHON)
    assert "torchvision<0.16" in index.why_unavailable(Requirement("torchvision==0.16.0"))


def test_a_companion_is_given_up_only_if_the_index_says_that_it_is_missing(serve, tmp_path):
    def why_unavailable(url):
        project = project_on(url, tmp_path)
        return Index(project.framework, project.settings, PYTHON).why_unavailable(Requirement("torchvision==0.16.0"))

    assert why_unavailable(serve("torchvision-0.16.0+cpu")) is None
    assert "no wheel" in why_unavailable(serve("torchvision-0.17.0"))
    with pytest.raises(OpwatchError, match="503"):
        why_unavailable(serve(failures={"torchvision": 503}))


def test_a_yanked_release_is_mentioned_only_if_the_user_asked_for_it(serve, tmp_path, capsys):
    url = serve("torch-2.0.0", "torch-2.1.0", "torch-2.2.0", yanked=["torch-2.1.0"])
    history = open_history(project_on(url, tmp_path))
    history.in_range(f"{history.resolve('2.0.0')}..{history.resolve('2.2.0')}")
    assert capsys.readouterr().err == ""
    history.in_range("2.0.0..2.2.0")
    assert "2.1.0: yanked" in capsys.readouterr().err


@pytest.mark.real
def test_a_release_installs_through_a_login_and_without_its_missing_companion(serve, tmp_path, monkeypatch, capsys):
    settings = PipSettings(extra_index_urls=(serve("torch-2.1.0+other"),))
    monkeypatch.setattr(PipSettings, "read", lambda *environ: settings)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    project = project_on(logged_in(serve("torch-2.1.0", login=f"me:{TOKEN}"), f"me:{TOKEN}"), tmp_path)
    history = open_history(project)
    host = SimpleNamespace(python=PYTHON, build_env_vars={}, find_executable=lambda name: sys.executable)
    Installer(project, host).install(history, history.resolve("HEAD"), tmp_path)
    assert (tmp_path / "site/torch.py").read_text() == "__version__ = '2.1.0'"
    said = capsys.readouterr().err
    assert "torchvision can't be installed" in said
    assert "gigabytes" in said
    assert TOKEN not in said
    assert [path for path in tmp_path.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()] == []


def test_an_environment_that_has_lost_a_package_or_its_code_is_noticed(tmp_path):
    site = tmp_path / "lib/python3.11/site-packages"
    (site / "numpy-1.26.4.dist-info").mkdir(parents=True)
    (site / "numpy-1.26.4.dist-info/RECORD").write_text("numpy.py,,\n__pycache__/numpy.pyc,,\n")
    assert incomplete_packages(tmp_path, ["NumPy", "six", "other; os_name == 'nt'"]) == ["numpy", "six"]
    (site / "numpy.py").touch()
    assert incomplete_packages(tmp_path, ["NumPy"]) == []
    (site / "numpy-1.26.4.dist-info/RECORD").write_text("numpy.py,,no size\n")
    assert incomplete_packages(tmp_path, []) == ["numpy"]


def kinds_chosen(url, folder, *typed, stored=None):
    project = project_on(url, folder)
    project.revisions_typed = typed
    history = open_history(project)
    if stored is not None:
        history.keep_to_kind(stored)
    return {history.name(one): str(history.unusual_wheel(one) or "usual") for one in history.in_range("HEAD")}


def test_a_run_keeps_to_a_kind_of_wheel_that_all_its_releases_have(serve, tmp_path, capsys):
    url = serve("torch-2.1.0", "torch-2.2.0", "torch-2.2.0+cpu", "torch-2.3.0", "torch-2.4.0+cpu")
    assert kinds_chosen(url, tmp_path, "2.2.0", "v2.3.0^!") == {"2.1.0": "usual", "2.2.0": "2.2.0", "2.3.0": "usual"}
    assert kinds_chosen(url, tmp_path, "2.2.0..HEAD") == {"2.2.0": "usual", "2.4.0": "usual"}
    assert "Leaving out torch 2.3.0: there is no +cpu wheel" in capsys.readouterr().err
    assert kinds_chosen(url, tmp_path, "2.2.0", stored="")["2.2.0"] == "2.2.0"
    with pytest.raises(OpwatchError, match=r"2\.3\.0 has a default wheel; 2\.4\.0 has a \+cpu wheel"):
        kinds_chosen(url, tmp_path, "2.3.0", "2.4.0")


def test_the_newest_patch_stands_for_its_minor_release(serve, tmp_path):
    url = serve(*(f"torch-{one}" for one in ("2.0.0", "2.0.1", "2.1.0", "2.10.0", "2.10.1")), yanked=["torch-2.10.1"])
    history = open_history(project_on(url, tmp_path))
    chosen = newest_patches(history, including_start(history, "2.0.0..HEAD"))
    assert list(map(history.name, chosen)) == ["2.0.1", "2.1.0", "2.10.0"]
