"""Drives the installed programs from outside. Nothing here imports opwatch.

This folder pins release 0.1.0 (commit b05b2e0), which also wrote everything in samples/. The tests allow additions and
read no message, so a failure means that something released has changed: mend the code, not the test.
"""

import csv
import hashlib
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from asv.machine import Machine

BIN = Path(sys.executable).parent
SAMPLES = Path(__file__).parent / "samples"
CATALOGUE = Path(__file__).parents[2] / "benchmarks"
FRAMEWORKS = ("chainer", "torch", "numpy", "cupy")
PYTHON = "{}.{}".format(*sys.version_info)
NUMPY = {"3.13": "2.1.3", "3.14": "2.3.5", "3.15": "2.5.5"}.get(PYTHON, "1.26.4")

# Far above any noise, and far below the planted slowdown.
WIDE = ("--factor", "4")
RELU = "mine.Rectifier.time_forward('8x8', 'cpu')"
TANH = "mine.Squash.time_forward('8x8', 'cpu')"

OPERATORS = """\
import numpy as np

from ._harness import SMOKE, Case, Operator


class Rectifier(Operator):
    cases = [Case((8, 8), tier=SMOKE), Case((16, 16)), Case((16, 16), layout="transposed")]
    differentiable = False
    reference = lambda x: x * (x > 0)
    chainer = lambda F, x: F.relu(x)
    xp = lambda xp, x: xp.maximum(x, 0)


class Squash(Operator):
    cases = [Case((8, 8), tier=SMOKE)]
    differentiable = False
    reference = lambda x: np.tanh(x)
    chainer = lambda F, x: F.tanh(x)
"""

# Enough of Chainer for a forward pass.
CHAINER = """\
import numpy as np
from types import SimpleNamespace

__version__ = "7.0.0"
cuda = SimpleNamespace(available=False, cudnn_enabled=False)
config = global_config = SimpleNamespace(train=True, enable_backprop=True, use_cudnn="never")


class Variable:
    def __init__(self, data):
        self.data = self.array = data
        self.shape, self.dtype, self.ndim, self.grad = data.shape, data.dtype, data.ndim, None

    def cleargrad(self):
        self.grad = None


def array_of(x):
    return x.data if isinstance(x, Variable) else np.asarray(x)


from chainer import functions
"""
FUNCTIONS = """\
import time

import numpy as np

from chainer import Variable, array_of


def relu(x):
    end = time.perf_counter() + {seconds}
    while time.perf_counter() < end:
        pass
    return Variable(np.maximum(array_of(x), 0))


def tanh(x):
    end = time.perf_counter() + {seconds}
    while time.perf_counter() < end:
        pass
    return Variable(np.{tanh}(array_of(x)))
"""


def sample(name):
    return json.loads((SAMPLES / name).read_text())


def at_once(*calls):
    """Two at a time, because most of a short command is Python starting."""
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda call: call(), calls))


def key_paths(value, path=""):
    """Every key of a report, spelt as in `steps[].cases[].name`."""
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    items = {f"{path}.{key}".lstrip("."): item for key, item in value.items()}
    return set(items).union(*(key_paths(item, name) for name, item in items.items()))


def assert_released_keys(name, report):
    assert report["schema"] == 1
    assert set(sample("report_keys.json")[name].split()) - key_paths(report) == set()


def verdicts(report):
    return {case["name"]: case["verdict"] for case in report["cases"]}


def release_id(version):
    return hashlib.sha1(f"chainer=={version}".encode()).hexdigest()


def environment_name(threads=1):
    return f"virtualenv-py{PYTHON}-numpy{NUMPY}-threads{threads}"


def this_machine():
    """The machine.json that the release writes here. Under another name, every series would start again."""
    found = Machine.get_defaults()
    cpuinfo = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    fields = dict(re.findall(r"^(cpu family|model|CPU part)\s*: (.+)$", cpuinfo, re.MULTILINE))
    generation = f" ({', '.join(f'{key} {value}' for key, value in fields.items())})" if fields else ""
    hardware = {
        "os": platform.system(),
        "arch": found["arch"],
        "cpu": found["cpu"] + generation,
        "num_cpu": found["num_cpu"],
        "ram": f"{round(int(found['ram'] or 0) / 2**30)}GB",
        "gpu": _gpus(),
    }
    model = re.sub(r"\(.*?\)|@.*|\b(cpu|processor)\b", "", hardware["cpu"].lower())
    words = re.findall(r"[a-z0-9]+", model)[:5] or [hardware["arch"]]
    digest = hashlib.sha256(repr(sorted(hardware.items())).encode()).hexdigest()[:6]
    return {**hardware, "machine": "-".join([*words, f"{hardware['num_cpu']}cpu", digest])}


def _gpus():
    if shutil.which("nvidia-smi") is None:
        return "none"
    done = subprocess.run(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], capture_output=True, text=True)
    names = done.stdout.splitlines() if done.returncode == 0 else []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") if len(set(names)) > 1 else None
    return (", ".join(names) or "none") + (f" (visible: {visible})" if visible else "")


class Project:
    def __init__(self, folder):
        self.folder = folder

    @classmethod
    def small(cls, folder, env_dir, repo, **settings):
        """The harness with two operators, since every worker would import the whole catalogue."""
        families = [path.name for path in CATALOGUE.glob("[!_]*.py")]
        shutil.copytree(CATALOGUE, folder / "benchmarks", ignore=lambda at, _: families * (Path(at) == CATALOGUE))
        (folder / "benchmarks" / "mine.py").write_text(OPERATORS)
        config = {
            "version": 1,
            "project": "chainer",
            "repo": str(repo),
            "environment_type": "virtualenv",
            "env_dir": str(env_dir),
            "show_commit_url": "https://example.invalid/commit/",
            "plugins": [".opwatch.plugin"],
            "opwatch": {"framework": "chainer", **settings},
        }
        (folder / "asv.conf.json").write_text(json.dumps(config))
        return cls(folder)

    def run(self, program, *args, expect=0, **variables):
        """Returns the standard output. `expect` is an exit code, or a tuple of those allowed."""
        done = subprocess.run(
            [BIN / program, *map(str, args)],
            cwd=self.folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        output = f"{program} {args} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        assert done.returncode in (expect if isinstance(expect, tuple) else (expect,)), output
        return done.stdout

    def report(self, *args, name=None, **options):
        path = self.folder / (name or f"report-{threading.get_ident()}.json")
        path.unlink(missing_ok=True)
        self.run("opwatch", *args, "--json", path, **options)
        return json.loads(path.read_text())

    def exported(self):
        return list(csv.DictReader(io.StringIO(self.run("opwatch", "export"))))

    def files(self, folder):
        root = self.folder / folder
        return {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}


def write_chainer(folder, seconds=0.0001, tanh="tanh"):
    (folder / "chainer").mkdir(parents=True, exist_ok=True)
    (folder / "chainer" / "__init__.py").write_text(CHAINER)
    (folder / "chainer" / "functions.py").write_text(FUNCTIONS.format(seconds=seconds, tanh=tanh))


class Repository:
    """A tiny Chainer: a first commit, the same again, one 30 times slower, and one whose tanh is also wrong."""

    def __init__(self, folder):
        self.folder = folder
        write_chainer(folder)
        self._git("init", "--initial-branch=main")
        self.first = self._commit("First", 1)
        self.same = self._commit("Change nothing", 2)
        write_chainer(folder, seconds=0.003)
        self.slow = self._commit("Wait longer", 3)
        write_chainer(folder, seconds=0.003, tanh="cos")
        self.wrong = self._commit("Get tanh wrong", 4)

    def _git(self, *args, date=""):
        who = {"NAME": "Test", "EMAIL": "test@example.invalid", "DATE": date}
        variables = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
        environ = os.environ | variables | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *args], cwd=self.folder, env=environ, text=True).strip()

    def _commit(self, subject, day):
        self._git("add", "--all")
        self._git("commit", "--allow-empty", "-m", subject, date=f"2020-01-0{day}T00:00:00Z")
        return self._git("rev-parse", "HEAD")


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
