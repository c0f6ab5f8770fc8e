"""A throwaway project for the benchmark scripts, driven through the real commands."""

import json
import os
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
        self.configure()

    def configure(self, **settings: Any) -> None:
        config = {
            "version": 1,
            "project": self._framework,
            "repo": self._repo,
            "benchmark_dir": str(ROOT / "benchmarks"),
            "plugins": [".opwatch.plugin"],
            "opwatch": {"framework": self._framework, **settings},
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "asv.conf.json").write_text(json.dumps(config))

    def run(self, program: str, *args: str) -> tuple[subprocess.CompletedProcess[str], float]:
        """Runs on the smoke tier and the CPU. Returns the wall time too."""
        environ = {**os.environ, "OPWATCH_TIER": "smoke", "OPWATCH_DEVICE": "cpu"}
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
