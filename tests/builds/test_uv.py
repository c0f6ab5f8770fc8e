"""The real uv follows pip's settings and none of its own. The indexes are folders that the tests serve on loopback."""

import base64
import os
import shutil
import ssl
import subprocess
import sys
import tarfile
import tempfile
import threading
import venv
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from made_up_wheels import write_wheel

from opwatch.builds.uv import InstallRequest, Uv
from opwatch.project.pip_settings import PipSettings
from opwatch.system.errors import BuildError, OpwatchError

pytestmark = pytest.mark.real

TOKEN = "made-up-uv-token-7Kq2"
# Its wheel lies ready in the source.
BACKEND = """
import shutil, tool
def build_wheel(folder, *others, **options):
    shutil.copy("aa-1-py3-none-any.whl", folder)
    return "aa-1-py3-none-any.whl"
"""


class Handler(SimpleHTTPRequestHandler):
    def send_head(self):
        server = self.server
        login = base64.b64decode(self.headers.get("Authorization", "Basic ")[6:]).decode()
        # A proxy is asked for a whole URL.
        self.path = urlsplit(self.path).path
        if server.login and login != server.login:
            return self.send_error(401)
        if not os.path.exists(self.translate_path(self.path)):
            return self.send_error(server.when_missing)
        return super().send_head()

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=600")
        super().end_headers()

    def log_request(self, code, *others):
        if self.command == "GET" and code == 200 and self.path.endswith(".whl"):
            self.server.downloads.append(self.path)

    def log_message(self, *args):
        pass


class Machine:
    """A user's settings, the indexes that they name, and installs under them."""

    def __init__(self, folder, stack):
        self.folder, self._stack, self.downloads = folder, stack, []
        ours = ("PIP_", "UV_", "SSL_", "REQUESTS_", "CURL_")
        self.environ = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.environ |= {"PIP_CONFIG_FILE": os.devnull, "PIP_RETRIES": "0", "no_proxy": "*"}
        self.environ["UV_CACHE_DIR"] = str(folder / "cache")

    def new_folder(self):
        return Path(tempfile.mkdtemp(" a,b", dir=self.folder))

    def publish(self, folder, *releases):
        """Each is written as "NAME VERSION REQUIREMENT..."."""
        for name, *rest in map(str.split, releases):
            (folder / name).mkdir(exist_ok=True)
            write_wheel(folder / name, name, *rest)
        return folder

    def serve(self, *releases, folder=None, login=None, when_missing=404, tls=None):
        handler = partial(Handler, directory=self.publish(folder or self.new_folder(), *releases))
        server = self._stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        vars(server).update(login=login, when_missing=when_missing, downloads=self.downloads)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stack.callback(server.shutdown)
        return f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"

    def uv(self, python=sys.executable, **pip):
        variables = {f"PIP_{name.upper()}": str(value) for name, value in pip.items()}
        return Uv(python, self.environ | variables, timeout=120, cwd=self.folder)

    def install(self, *requirements, **pip):
        self.site = self.new_folder()
        self.uv(**pip).install(InstallRequest(requirements), self.site)
        return versions_in(self.site)

    def files_with(self, text):
        return [path for path in self.folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.fixture
def machine(tmp_path):
    with ExitStack() as stack:
        yield Machine(tmp_path, stack)


def versions_in(site):
    return {one.name: one.version for one in distributions(path=[str(site)])}


def logged_in(url, login):
    return url.replace("://", f"://{login}@")


def test_the_best_version_anywhere_wins(machine):
    main = machine.serve("aa 2 bb cc", "bb 1", "cc 1")
    local = machine.publish(machine.new_folder(), "bb 2")
    (local / "bb/index.html").write_text('<a href="bb-2-py3-none-any.whl">bb-2-py3-none-any.whl</a>')
    # An index in a storage bucket answers 403 for what it lacks.
    extras = f"{machine.serve('aa 1', when_missing=403)} {local.as_uri()}"
    links = f"{(machine.publish(machine.new_folder(), 'cc 1+cpu') / 'cc').as_uri()} {machine.folder / 'absent'}"
    found = machine.install("aa", "cc==1", index_url=main, extra_index_url=extras, find_links=links)
    assert found == {"aa": "2", "bb": "2", "cc": "1+cpu"}


def test_no_index_leaves_only_the_links(machine):
    links = f"{machine.serve('aa 1')}/aa/"
    assert machine.install("aa", index_url=machine.serve("aa 2"), find_links=links, no_index=1) == {"aa": "1"}


def test_pips_config_file_counts_and_uvs_own_settings_do_not(machine):
    wanted, stray = machine.serve("aa 1", "aa 2", "aa 3rc1", "aa 4"), machine.serve("aa 2.5")
    (limits := machine.new_folder() / "limits.txt").write_text("aa<4")
    (config := machine.folder / "pip.conf").write_text(
        f"[global]\nquiet = 1\nindex-url = {stray}\n[install]\nindex-url = {wanted}\nconstraint = {limits.as_uri()}\n"
    )
    (machine.folder / "uv.toml").write_text(f"[[index]]\nurl = '{stray}'\n")
    machine.environ |= {"UV_INDEX": stray, "UV_RESOLUTION": "lowest", "PIP_CONFIG_FILE": str(config)}
    assert machine.install("aa", index_url="") == {"aa": "2"}
    assert machine.install("aa", pre="true") == {"aa": "3rc1"}


@pytest.mark.parametrize("named", [None, "named.conf", os.devnull])
def test_pips_config_is_read_as_pip_install_reads_it(tmp_path, named):
    files = ["one/pip/pip.conf", "two/pip/pip.conf", ".pip/pip.conf", ".config/pip/pip.conf", "named.conf"]
    keys = ["Index_Url", "extra-index-url", "--find-links", "constraint", "trusted-host"]
    for number, name in enumerate(files):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        # Each file is the last to set one key.
        (tmp_path / name).write_text("[install]\n" + "".join(f"{key} = %{name}\n" for key in keys[number:]))
    environ = {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": f"{tmp_path}/one:{tmp_path}/two", "PIP_NO_INDEX": "1"}
    environ |= {"PIP_CONFIG_FILE": str(tmp_path / named)} if named else {}
    code = """from pip._internal.commands import create_command
o = create_command("install").parse_args([])[0]
print(bool(o.no_index), o.index_url, *o.extra_index_urls, *o.find_links, *o.constraints, *o.trusted_hosts)"""
    expected = subprocess.check_output([sys.executable, "-c", code], env=environ, text=True).split()
    pip = PipSettings.read(environ)
    places = [*pip.extra_index_urls, *pip.find_links, *pip.constraint_files, *pip.trusted_hosts]
    assert [str(pip.no_index), pip.index_url or "https://pypi.org/simple", *places] == expected


def test_a_config_file_that_pip_cannot_read_is_not_taken_for_an_empty_one(machine):
    (config := machine.folder / "pip.conf").write_text("index-url = outside any section")
    with pytest.raises(OpwatchError, match=r"Can't read pip's settings: .*no section headers"):
        PipSettings.read(machine.environ | {"PIP_CONFIG_FILE": str(config)})


def test_a_source_is_built_as_pips_settings_say(machine):
    source, folder = machine.new_folder(), machine.publish(machine.new_folder(), "aa 1")
    write_wheel(source, "aa", "1", files={"built.py": ""})
    (source / "backend.py").write_text(BACKEND)
    (source / "pyproject.toml").write_text(
        "[build-system]\nrequires = ['tool']\nbuild-backend = 'backend'\nbackend-path = ['.']"
    )
    with tarfile.open(folder / "aa/aa-1.tar.gz", "w:gz") as archive:
        archive.add(source, "aa-1")
    write_wheel(machine.publish(folder, "tool 1") / "tool", "tool", "2", files={"renamed.py": ""})
    index = machine.serve(folder=folder)
    with pytest.raises(BuildError, match=r"(?s)Failed to build `aa==1`.*No module named 'tool'") as caught:
        machine.install("aa", index_url=index, no_binary="other,aa")
    assert "tool.uv" not in str(caught.value)
    (limits := machine.folder / "limits.txt").write_text("tool<2")
    machine.install("aa", index_url=index, no_binary="other,aa", build_constraint=limits)
    assert (machine.site / "built.py").exists()
    (folder / "aa/aa-1-py3-none-any.whl").unlink()
    with pytest.raises(BuildError, match="no usable wheels"):
        machine.install("aa", index_url=index, only_binary=":all:")


def test_credentials_log_in_and_reach_no_command_line_or_file(machine, monkeypatch):
    commands, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda command, **rest: commands.append(command) or run(command, **rest))
    login = f"me:{TOKEN}"
    index = logged_in(machine.serve("aa 1", "bb 1", login=login), login)
    assert machine.install("aa", index_url=index) == {"aa": "1"}
    assert any(path.is_relative_to(machine.folder / "cache") for path in machine.files_with("Name: aa"))
    assert machine.install(f"bb @ {index}/bb/bb-1-py3-none-any.whl", no_index=1) == {"bb": "1"}
    assert machine.install("cc", no_index=1, find_links=f"{machine.serve('cc 1')}/cc/?token={TOKEN}") == {"cc": "1"}
    assert TOKEN not in str(commands)
    assert machine.files_with(TOKEN) == []


def test_a_refused_login_is_a_named_cause_and_netrc_mends_it(machine):
    index = machine.serve("aa 1", login="me:right")
    (netrc := machine.folder / "netrc").write_text("machine 127.0.0.1 login me password right")
    machine.environ["NETRC"] = str(netrc)
    assert machine.install("aa", index_url=index) == {"aa": "1"}
    with pytest.raises(BuildError, match=f"the login for pip's indexes: {index}") as caught:
        machine.install("aa", index_url=logged_in(index, f"me:{TOKEN}"), no_cache_dir=1)
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize("setting", ["index_url", "extra_index_url", "find_links"])
def test_a_place_that_fails_is_passed_over_if_another_will_do(machine, capsys, setting):
    failing = logged_in(f"{machine.serve(when_missing=503)}/down/", f"me:{TOKEN}")
    pip = {"extra_index_url" if setting == "index_url" else "index_url": machine.serve("aa 1"), setting: failing}
    assert machine.install("aa", **pip) == {"aa": "1"}
    with pytest.raises(BuildError, match="503") as caught:
        machine.install("absent", **pip)
    said = capsys.readouterr().err
    assert said.count("come from the other indexes") == 1
    assert TOKEN not in f"{said}{caught.value}"


def test_pips_proxy_is_used(machine):
    assert machine.install("aa", index_url=machine.serve("aa 1"), proxy=machine.serve("aa 2")) == {"aa": "2"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_pips_certificates_and_trusted_hosts_are_used(machine):
    def certificate(name, *options):
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={name}"]
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *options]
        subprocess.run(command, cwd=machine.folder, check=True, capture_output=True)
        return "".join((machine.folder / f"{name}.{kind}").read_text() for kind in ("key", "crt"))

    certificate("authority")
    signed = ["-CA", "authority.crt", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"]
    authority, both = machine.folder / "authority.crt", machine.folder / "both.pem"
    both.write_text(certificate("both", *signed, "-addext", "subjectAltName=IP:127.0.0.1"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    tls.load_cert_chain(both)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # From Python 3.13 on, it asks more of an authority than this one has.
    tls.verify_mode = ssl.CERT_REQUIRED
    pip = {"index_url": machine.serve("aa 1", tls=tls), "client_cert": both}
    with pytest.raises(BuildError, match="certificate"):
        machine.install("aa", **pip)
    assert machine.install("aa", **pip, cert=authority) == {"aa": "1"}
    assert machine.install("aa", **pip, trusted_host="127.0.0.1") == {"aa": "1"}


def test_the_cache_saves_a_download_but_hides_no_new_release_and_shares_no_file(machine):
    index = machine.serve("aa 1", "bb 1", folder=(folder := machine.new_folder()))
    machine.install("aa", "bb", index_url=index)
    (machine.site / "aa.py").write_text("edited")
    machine.downloads.clear()
    machine.install("aa", index_url=index)
    assert (machine.downloads, (machine.site / "aa.py").read_text()) == ([], "")
    machine.publish(folder, "bb 2")
    assert machine.install("bb==2", index_url=index) == {"bb": "2"}
    assert [path.name for path in machine.site.glob(".*")] == []


def test_a_cache_that_cannot_be_made_is_done_without(machine):
    (machine.folder / "cache").write_text("a file")
    assert machine.install("aa", index_url=machine.serve("aa 1")) == {"aa": "1"}


def test_a_build_gets_its_dependencies_and_stays_out_of_the_cache(machine):
    uv, site = machine.uv(index_url=machine.serve("aa 1", "aa 2", "bb 1 aa")), machine.new_folder()
    write_wheel(machine.folder, "aa", "1", "bb", files={"own_build.py": ""})
    wheel = (machine.folder / "aa-1-py3-none-any.whl").as_uri()
    uv.install(InstallRequest([wheel], with_dependencies=False, is_cached=False), site)
    assert versions_in(site) == {"aa": "1"}
    uv.add_dependencies(site)
    assert versions_in(site) == {"aa": "1", "bb": "1"}
    assert list(machine.folder.rglob("own_build.py")) == [site / "own_build.py"]


def test_what_is_missing_leaves_out_the_installed_and_the_excluded(machine):
    venv.create(machine.folder / "venv", symlinks=True)
    index = machine.serve("aa 1 bb cc>1 big", "aa 2 bb>1", "bb 1", "bb 2", "cc 1", "cc 2", "big 1 absent")
    uv = machine.uv(str(machine.folder / "venv/bin/python"), index_url=index)
    uv.install(InstallRequest(["bb==1", "cc==1"]))
    assert uv.missing(InstallRequest(["aa"], constraints=["bb==1"], excluded=["big"])) == {"aa": "aa==1", "cc": "cc==2"}
    assert uv.missing(InstallRequest(["bb", "cc"])) == {}
