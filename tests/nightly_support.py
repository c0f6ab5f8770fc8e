"""A small package that is called torch or numpy: its git repository, and an index of its wheels on loopback."""

import os
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from opwatch.project.nightlies import UPSTREAMS

# What opwatch itself asks of the framework when it times a statement.
MODULE = """\
import time, types
cuda = types.SimpleNamespace(is_initialized=lambda: False)
class generic: pass
class ndarray: pass
def manual_seed(seed): pass
def work(*args): time.sleep({seconds})
"""
FAST, SLOW = MODULE.format(seconds=0.002), MODULE.format(seconds=0.02)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


class WheelIndex:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def add(self, name, version, code=FAST, commit=None, tag="py3-none-any", uploaded=None):
        path = self.folder / name / f"{name}-{version}-{tag}.whl"
        path.parent.mkdir(exist_ok=True)
        variable = {"torch": "git_version", "numpy": "git_revision"}[name]
        info = f"{name}-{version}.dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{name}/__init__.py", code)
            wheel.writestr(f"{name}/version.py", f"__version__ = '{version}'\n{variable} = {commit or 'Unknown'!r}\n")
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
            wheel.writestr(f"{info}/RECORD", "")
        if uploaded:
            os.utime(path, (uploaded, uploaded))
        return path


@contextmanager
def serve_wheels(folder):
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield WheelIndex(folder, f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


class Upstream:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name
        (folder / name).mkdir(parents=True)
        self._last_nightly = None
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("config", "uploadpack.allowFilter", "true")

    @property
    def variables(self):
        """They make git take this repository for the real one, and keep it off the network."""
        return {
            "GIT_ALLOW_PROTOCOL": "file",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{self.folder.as_uri()}.insteadOf",
            "GIT_CONFIG_VALUE_0": UPSTREAMS[self.name].repository,
        }

    def git(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *args], cwd=self.folder, text=True).strip()

    def commit(self, subject, code=FAST):
        (self.folder / self.name / "__init__.py").write_text(f"{code}# {subject}\n")
        self.git("add", ".")
        self.git("commit", "--quiet", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def cut_nightly(self, day):
        """As PyTorch does: the files of main, in a commit whose only parent is the nightly before."""
        parent = ["-p", self._last_nightly] if self._last_nightly else []
        subject = f"{day} nightly release ({self.git('rev-parse', 'HEAD')})"
        self._last_nightly = self.git("commit-tree", *parent, "-m", subject, "HEAD^{tree}")
        self.git("update-ref", "refs/heads/nightly", self._last_nightly)
        return self._last_nightly
