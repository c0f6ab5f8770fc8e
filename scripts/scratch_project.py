"""A throwaway project for the benchmark scripts, driven through the real commands."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from chainer_repository import BIN, ROOT


class ScratchProject:
    def __init__(self, folder: Path, repo: Path | str, framework: str = "chainer") -> None:
        self.folder = folder
        self._repo = str(repo)
        self._framework = framework
        self._benchmarks = ROOT / "benchmarks"
        self.configure()

    def configure(self, **settings: Any) -> None:
        config = {
            "version": 1,
            "project": self._framework,
            "repo": self._repo,
            "benchmark_dir": str(self._benchmarks),
            "plugins": [".opwatch.plugin"],
            "opwatch": {"framework": self._framework, **settings},
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "asv.conf.json").write_text(json.dumps(config))

    def declare(self, source: str) -> None:
        """Use a copy of the catalogue that has one more file."""
        self._benchmarks = shutil.copytree(ROOT / "benchmarks", self.folder / "benchmarks")
        (self._benchmarks / "extra.py").write_text(source)
        self.configure()

    def forget_build(self, commit: str) -> None:
        """Delete a commit's build, and with it the record of which checks it has passed."""
        for build in self.folder.glob(f"env/builds/*-{commit[:10]}*"):
            shutil.rmtree(build)

    def run(self, program: str, *args: str, tier: str = "smoke") -> tuple[subprocess.CompletedProcess[str], float]:
        """Runs on the CPU. Returns the wall time too."""
        environ = {**os.environ, "OPWATCH_TIER": tier, "OPWATCH_DEVICE": "cpu"}
        started = time.monotonic()
        done = subprocess.run([BIN / program, *args], cwd=self.folder, env=environ, capture_output=True, text=True)
        return done, time.monotonic() - started

    def report(self, *args: str) -> dict[str, Any]:
        path = self.folder / "report.json"
        path.unlink(missing_ok=True)
        done, seconds = self.run("opwatch", *args, "--json", str(path))
        if not path.exists():
            raise SystemExit(done.stdout + done.stderr)
        return {**json.loads(path.read_text()), "wall_seconds": seconds, "exit_code": done.returncode}
