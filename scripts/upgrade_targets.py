"""Measures the figures of docs/figures.md for an upgrade, and for a library's own gate. Each starts with no cache."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from chainer_repository import BIN

from opwatch.builds.uv import InstallRequest, Uv

_PACKAGES = "scipy pandas matplotlib scikit-learn requests rich jinja2 pyyaml tqdm click attrs networkx sympy pydantic"
_DAYS = {"old.txt": "2024-09-15", "new.txt": "2025-03-15"}
# SciPy 1.15.0 copies a whole vector of the solver's for each variable.
_SCRIPT = """\
import numpy as np
from scipy.optimize import linprog

generator = np.random.default_rng(0)
gains, usage = generator.random(600), generator.random((20, 600))
for capacity in (30, 40):
    linprog(-gains, A_ub=usage, b_ub=np.full(20, capacity), bounds=(0, 1))
"""


def _run(folder: Path, scratch: Path, *arguments: str) -> tuple[dict[str, Any], float]:
    """The report, and the wait."""
    environ = {**os.environ, "XDG_CACHE_HOME": str(scratch / "cache"), "CCACHE_DIR": str(scratch / "ccache")}
    started = time.monotonic()
    subprocess.run([BIN / "opwatch", *arguments, "--json", scratch / "report.json"], cwd=folder, env=environ)
    return json.loads((scratch / "report.json").read_text()), time.monotonic() - started


@click.group()
def main() -> None:
    pass


@main.command()
def freezes() -> None:
    """From two freezes, six months apart, to the release of SciPy."""
    uv = Uv(str(BIN / "python"))
    with tempfile.TemporaryDirectory() as name:
        folder, frozen = Path(name), []
        for file, day in _DAYS.items():
            pins = uv.resolve(InstallRequest(_PACKAGES.split()), {}, replace(uv.pip, uploaded_prior_to=day))
            (folder / file).write_text("\n".join(pins.values()))
            frozen.append(pins)
        (folder / "solve.py").write_text(_SCRIPT)
        report, seconds = _run(folder, folder, "bisect", *_DAYS, "--script", "solve.py")
    differing = {name for one in frozen for name, _ in one.items() - (frozen[0].items() & frozen[1].items())}
    found = ", ".join(f"{step['package']} {step['commit']}" for step in report["steps"])
    click.echo(f"\n{len(differing)} packages differ. Found {found or 'nothing'}.")
    click.echo(f"{seconds:.0f} s (target: 180), {report['builds']} trial environments (target: 10)")


@main.command()
@click.argument("repository", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("commit")
def gate(repository: Path, commit: str) -> None:
    """Check one commit of a library that has pytest benchmarks, as a pull request."""
    with tempfile.TemporaryDirectory() as name:
        scratch, building = Path(name), 0.0
        report, seconds = _run(repository, scratch, "compare", f"{commit}^", commit)
        # The build time is what the plain installer takes for the two commits, also with no cache.
        for index, side in enumerate((f"{commit}^", commit)):
            checkout = scratch / f"checkout-{index}"
            subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", repository, checkout], check=True)
            subprocess.run(["git", "checkout", "--quiet", side], cwd=checkout, check=True)
            started, request = time.monotonic(), InstallRequest([checkout.as_uri()], is_cached=False)
            Uv(str(BIN / "python")).install(request, scratch / f"site-{index}")
            building += time.monotonic() - started
    undecided = sum(case["verdict"] == "unsure" for case in report["cases"])
    click.echo(
        f"\n{len(report['cases'])} cases, {undecided} unsure, in {seconds:.0f} s. Building takes {building:.0f} s."
    )
    click.echo(f"{seconds - building:.0f} s beyond the builds (target: 20)")


if __name__ == "__main__":
    main()
