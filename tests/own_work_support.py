"""A user's folder with scripts in it, and no project."""

import json
import os
import subprocess
import textwrap

from chainer_repository import BIN
from planted_environments import environment_like_this


class Desk:
    def __init__(self, folder, sides=()):
        self.folder, self.sides = folder, sides
        folder.mkdir()

    @staticmethod
    def two_environments(folder, package, planted):
        return [environment_like_this(folder / "base"), environment_like_this(folder / "head", package, planted)]

    def write(self, name, text, **modules):
        for file, code in {name: text, **{f"{module}.py": code for module, code in modules.items()}}.items():
            (self.folder / file).write_bytes(textwrap.dedent(code).encode())

    def run(self, *args, expect=0, before_start=None, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
        environ = {**inherited, "XDG_CACHE_HOME": str(self.folder.parent / "cache"), **variables}
        # Starting its threads is most of the cost of a short script.
        environ["OPENBLAS_NUM_THREADS"] = "1"
        command = [BIN / "opwatch", *map(str, args)]
        done = subprocess.run(
            command, cwd=self.folder, env=environ, text=True, capture_output=True, preexec_fn=before_start
        )
        self.output = done.stdout + done.stderr
        assert done.returncode == expect, self.output

    def compare(self, *args, **options):
        self.run("compare", *self.sides, *args, "--factor", 1.6, "--json", "report.json", **options)
        return json.loads((self.folder / "report.json").read_text())
