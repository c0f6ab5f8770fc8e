"""Projects and builds for tests, driven through the real commands."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from chainer_repository import BIN, ROOT

from opwatch.builds.build import Build, suite_variables
from opwatch.measure.client import Worker
from opwatch.measure.options import WorkerOptions
from opwatch.model.case import case_names
from opwatch.project.settings import Settings

SUITE = ROOT / "benchmarks"
SIMULATED_CUDA = str(ROOT / "tests" / "simulated_cuda")
# A test project starts with only these, because every worker imports them all.
FAMILIES = ("activation", "startup", "upsampling")
RELU = "chainer/functions/activation/relu.py"
SLEEPY_RELU = "\nimport time\n_relu = relu\ndef relu(x):\n    time.sleep(0.003)\n    return _relu(x)\n"


def wait_for(path, process):
    deadline = time.monotonic() + 180
    while not path.exists():
        assert process.poll() is None, process.stdout and process.stdout.read()
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.05)


def host_build(framework, **variables):
    """The framework as installed beside the tests. CuPy is the simulated one."""
    own = {"PYTHONPATH": SIMULATED_CUDA} if framework == "cupy" else {}
    return Build(framework, sys.executable, {**suite_variables(Settings(framework=framework)), **own, **variables})


def worker_for(build, folder=SUITE, **options):
    return Worker(build, WorkerOptions(folder, **options))


def run_in(build, code, cwd=ROOT):
    """Run Python code against a build, and return the JSON that it prints."""
    environ = {name: value for name, value in {**os.environ, **build.variables}.items() if value is not None}
    command = [build.python, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=environ, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


class Workspace:
    """A project folder with its own copy of the suite."""

    def __init__(self, folder, env_dir, framework="chainer", **config):
        self.folder = Path(folder)
        others = [path.name for path in SUITE.glob("[!_]*.py") if path.stem not in FAMILIES]
        shutil.copytree(SUITE, self.folder / "benchmarks", ignore=shutil.ignore_patterns(*others))
        self.config = {
            "version": 1,
            "project": framework,
            "repo": "releases",
            "environment_type": "virtualenv",
            "env_dir": str(env_dir),
            "plugins": [".opwatch.plugin"],
            "opwatch": {"framework": framework},
        }
        self.configure(**config)

    def configure(self, **config):
        self.config |= config
        (self.folder / "asv.conf.json").write_text(json.dumps(self.config, default=str))

    def add_families(self, *families):
        for family in families:
            shutil.copy(SUITE / f"{family}.py", self.folder / "benchmarks")

    def write(self, name, code):
        (self.folder / "benchmarks" / name).write_text(textwrap.dedent(code))

    def start(self, program, *args, **variables):
        environ = {**os.environ, "OPWATCH_TIER": "smoke", **variables}
        return subprocess.Popen(
            [str(BIN / program), *map(str, args)],
            cwd=self.folder,
            env=environ,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def run(self, program, *args, expect=0, **variables):
        with self.start(program, *args, **variables) as process:
            output = process.communicate()[0]
        assert process.returncode == expect, output
        return output

    def report(self, *args, expect=0, **variables):
        self.output = self.run("opwatch", *args, "--json", "report.json", expect=expect, **variables)
        return json.loads((self.folder / "report.json").read_text())

    def result_files(self):
        return sorted((self.folder / "results").rglob("????????-*.json"))

    def stored(self):
        """{commit: {case name: seconds, None for a failure, or NaN}}"""
        stored = {}
        for path in self.result_files():
            data = json.loads(path.read_text())
            for name, (values, params, *_) in data["results"].items():
                names = case_names(name, params)
                stored.setdefault(data["commit_hash"], {}).update(
                    zip(names, values or [None] * len(names), strict=True)
                )
        return stored
