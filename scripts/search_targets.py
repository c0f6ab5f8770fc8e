"""Measures bisect, hunt and explain against their targets. Run nothing else meanwhile."""

import random
import subprocess
import tempfile
from pathlib import Path

import click
from chainer_repository import Repository, download_source
from scratch_project import ScratchProject

FUNCTIONS = "chainer/functions/__init__.py"
COMMITS = 1000
BROKEN_SHARE = 0.05
STRETCH = """
from time import perf_counter as _clock
def _stretched(function, factor):
    def call(*args, **kwargs):
        start = _clock()
        result = function(*args, **kwargs)
        end = start + factor * (_clock() - start)
        while _clock() < end:
            pass
        return result
    return call
"""


def plant_history(repository: Repository, chance: random.Random) -> tuple[list[str], dict[int, str]]:
    """Returns the commits, oldest first, and the operator that each culprit changes."""
    slight, huge, reverted = chance.sample(range(2, COMMITS - 200), 3)
    events = {
        slight: ("average_pooling_2d", 1.1),
        huge: ("upsampling_2d", 10.0),
        reverted: ("roi_pooling_2d", 2.0),
        reverted + chance.randrange(100, 200): ("roi_pooling_2d", 1.0),
    }
    spared = {COMMITS, *events, *(position - 1 for position in events)}
    broken = chance.sample(sorted(set(range(1, COMMITS)) - spared), round(BROKEN_SHARE * COMMITS))
    functions, package = ((repository.folder / path).read_text() for path in (FUNCTIONS, "chainer/__init__.py"))
    factors: dict[str, float] = {}
    script = []
    for position in range(1, COMMITS + 1):
        factors |= [events[position]] if position in events else []
        wrapped = "".join(f"{name} = _stretched({name}, {factor})\n" for name, factor in factors.items() if factor != 1)
        files = {FUNCTIONS: f"{functions}{STRETCH}{wrapped}# Commit {position}\n", "chainer/__init__.py": package}
        # Half of the broken commits don't build, and half don't import.
        files[FUNCTIONS] += "def (:\n" * (position in broken[0::2])
        script.append(f"commit refs/heads/trunk\ncommitter T <t@example.invalid> {2 * 10**9 + position} +0000\n")
        script.append(f"data <<END\nCommit {position}\nEND\n" + f"from {repository.first}\n" * (position == 1))
        script += [f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n" for path, text in files.items()]
        script.append("D chainer/__init__.py\n" * (position in broken[1::2]))
    subprocess.run(["git", "fast-import", "--quiet"], input="".join(script).encode(), cwd=repository.folder, check=True)
    return repository.git("rev-list", "--reverse", "trunk").split(), {at: name for at, (name, _) in events.items()}


def measure_hunt(folder: Path, source: Path, seed: int) -> None:
    repository = Repository(folder / "long", source)
    commits, culprits = plant_history(repository, random.Random(seed))
    report = ScratchProject(folder / "hunt", repository.folder).report("hunt", f"{commits[0]}..trunk")
    found = {(s["kind"], commits.index(s["commit"]), c["operator"]) for s in report["steps"] for c in s["cases"]}
    planted = {("commit", position, operator) for position, operator in culprits.items()}
    print(f"hunt over {COMMITS} commits, seed {seed}: {len(found & planted)} of {len(planted)} steps named exactly")
    print(f"  invented: {sorted(found - planted)}; missed: {sorted(planted - found)}")
    print(f"  undone: {[c['operator'] for step in report['steps'] for c in step['cases'] if c['undone_by']]}")
    print(f"  {report['builds']} builds, {report['wall_seconds'] / 60:.1f} minutes", flush=True)


def measure_identical(folder: Path, source: Path, runs: int) -> None:
    repository = Repository(folder / "identical", source)
    for number in range(16):
        repository.append(FUNCTIONS, f"# Comment {number}\n")
        repository.commit(f"Comment {number}")
    project = ScratchProject(folder / "bisect", repository.folder)
    quiet = sum(not project.report("bisect", repository.first, "trunk")["steps"] for _ in range(runs))
    print(f"bisect over identical commits: no step in {quiet} of {runs} runs", flush=True)


def measure_explain(folder: Path, source: Path) -> None:
    """Each plant repeats a part of the function's own work."""
    repository = Repository(folder / "explained", source)
    project = ScratchProject(folder / "explain", repository.folder)
    for case, path, function in [
        ("Tanh", "activation/tanh.py", "Tanh.forward_cpu"),
        ("Sigmoid", "activation/sigmoid.py", "Sigmoid.forward_cpu"),
        ("MaxPooling2D", "pooling/max_pooling_2d.py", "MaxPooling2D.forward_cpu"),
    ]:
        header = "    def forward_cpu(self, x):\n"
        repository.replace(f"chainer/functions/{path}", header, f"{header}        numpy.tanh(x[0].ravel()[:4000])\n")
        repository.commit(f"Slow {function} down")
        report = project.report("explain", "HEAD^", "HEAD", "--bench", rf"\.{case}\.time_forward")
        rank = [one["name"] for one in report["functions"]].index(function) + 1
        print(f"explain: {function}, ratio {report['case']['ratio']:.2f}, is ranked {rank}", flush=True)


@click.command(help=__doc__)
@click.option("--seed", default=0, help="Places the planted and the broken commits.")
@click.option("--identical", default=10, help="Bisections of identical commits.")
def main(seed: int, identical: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        source = download_source("2.1.0", Path(name, "source"))
        measure_explain(Path(name), source)
        measure_hunt(Path(name), source, seed)
        measure_identical(Path(name), source, identical)


if __name__ == "__main__":
    main()
