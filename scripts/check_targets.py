"""Measures the pull request check against its targets, beside asv's own engine. Run nothing else meanwhile."""

import contextlib
import multiprocessing
import os
import random
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from chainer_repository import Repository, download_source
from scratch_project import ScratchProject

SLOWDOWN, SLIGHT_SLOWDOWN = 1.05, 1.02
SLOWED = {
    "sigmoid": "Sigmoid",
    "softmax": "Softmax",
    "log_softmax": "LogSoftmax",
    "convolution_2d": "Convolution2D",
    "deconvolution_nd": "DeconvolutionNd",
    "n_step_lstm": "NStepLstm",
    "softmax_cross_entropy": "SoftmaxCrossEntropy",
    "batch_normalization": "BatchNormalization",
    "upsampling_2d": "Upsampling2D",
    "roi_pooling_2d": "RoiPooling2D",
}
# The founding workloads, so that the cases stay the same as the catalogue grows.
CLASSES = [*SLOWED.values(), "Relu", "Tanh", "Deconvolution2D", "DilatedConvolution2D", "ConvolutionNd"]
CLASSES += ["SigmoidCrossEntropy", "AveragePooling2D", "AveragePoolingNd", "MaxPooling2D", "MaxPoolingNd"]
# These cases call a slowed function, so their true ratio lies between 1 and the slowdown.
CALLERS = re.compile(
    r"\.(Deconvolution2D|ConvolutionNd|SigmoidCrossEntropy)\.time_backward|^work\..*_(first|fresh)_call"
)

# Both sides have the wrapper, so the true ratio is the factor, less the microsecond spent outside it.
WRAPPER = f"""
from time import perf_counter as _clock
_FACTOR = 1.0
def _stretched(function):
    def call(*args, **kwargs):
        start = _clock()
        result = function(*args, **kwargs)
        end = start + _FACTOR * (_clock() - start)
        while _clock() < end:
            pass
        return result
    return call
for _name in {list(SLOWED)}:
    globals()[_name] = _stretched(globals()[_name])
"""
# Nearly all of its time is in a wrapped function.
SCRIPT = """\
import numpy
import chainer.functions

images, kernels = numpy.ones((4, 16, 32, 32), "f"), numpy.ones((16, 16, 3, 3), "f")

def step():
    return chainer.functions.convolution_2d(images, kernels).array

if __name__ == "__main__":
    for _ in range(40):
        step()
"""
# Runs that spin on a clock are not interleaved, so this one is slowed by making more calls.
ONE_THREAD_SCRIPT = """\
import collections, itertools, numpy
import chainer.functions

inputs = itertools.repeat(numpy.ones((64, 1024), "f"), round(4000 * chainer.functions._FACTOR))
collections.deque(map(chainer.functions.tanh, inputs), maxlen=0)
"""


def timings_of(classes: Iterable[str]) -> tuple[str, ...]:
    return "--bench", rf"\.({'|'.join(classes)})\.time_", "--factor", "1.03"


def burn_in_bursts(seed: int) -> None:
    chance = random.Random(seed)
    while True:
        until = time.monotonic() + chance.uniform(0.05, 1.0)
        while time.monotonic() < until:
            pass
        time.sleep(chance.uniform(0.05, 1.0))


@contextlib.contextmanager
def bursts_on_every_core() -> Iterator[None]:
    burners = [multiprocessing.Process(target=burn_in_bursts, args=(n,)) for n in range(os.cpu_count() or 1)]
    for burner in burners:
        burner.start()
    try:
        yield
    finally:
        for burner in burners:
            burner.terminate()


def own_work(project: ScratchProject, sides: tuple[str, str], target: str, runs: int) -> list[dict[str, Any]]:
    for name, source in {"layer.py": SCRIPT, "calls.py": ONE_THREAD_SCRIPT}.items():
        (project.folder / name).write_text(source)
    return [project.report("compare", *sides, "--script", target, "--factor", "1.03") for _ in range(runs)]


def is_slowed(name: str) -> bool:
    return name.endswith((".time_run", ".time_call")) or any(f".{cls}.time_forward" in name for cls in SLOWED.values())


def tally(title: str, reports: list[dict[str, Any]], slowdown: float | None = None) -> None:
    slowed = slowdown is not None
    if not reports:
        return
    cases = [case for report in reports for case in report["cases"] if case["verdict"] != "skipped"]
    planted = [case for case in cases if slowed and is_slowed(case["name"])]
    others = [case for case in cases if case not in planted and not (slowed and CALLERS.search(case["name"]))]

    def covered(group: list[dict[str, Any]], truth: float) -> str:
        return f"{sum(c['interval'][0] <= truth <= c['interval'][1] for c in group)} of {len(group)}"

    print(f"{title}: {len(reports)} runs, {len(cases)} cases")
    if slowdown:
        print(f"  slowdowns found: {sum(case['verdict'] == 'slower' for case in planted)} of {len(planted)}")
        print(f"  intervals that hold {slowdown}: {covered(planted, slowdown)}")
    else:
        print(f"  runs by exit code: {dict(Counter(report['exit_code'] for report in reports))}")
    print(f"  unchanged cases called slower or faster: {sum(c['verdict'] in ('slower', 'faster') for c in others)}")
    print(f"  intervals of unchanged cases that hold 1: {covered(others, 1)}")
    unsure = Counter(case["metric"] for case in cases if case["verdict"] == "unsure")
    print(f"  unsure: {unsure.total()} of {len(cases)}, by metric {dict(unsure)}")
    print(f"  median seconds: {statistics.median(report['wall_seconds'] for report in reports):.1f}", flush=True)


def beside_stock(project: ScratchProject, title: str, sides: tuple[str, str], cases: Sequence[str], runs: int) -> None:
    """The engines take turns, so that both meet the same machine."""
    outcomes: dict[str, list[tuple[int, float, int]]] = {"paired": [], "asv": []}
    for _ in range(runs):
        for engine, results in outcomes.items():
            project.configure(engine=engine)
            done, seconds = project.run("asv", "continuous", *sides, *cases, "--launch-method", "forkserver")
            rows = re.findall(r"^(?:\| \+|slower) .*", done.stdout, re.MULTILINE)
            results.append((done.returncode, seconds, sum(map(is_slowed, rows))))
    project.configure()
    for engine, results in outcomes.items() if runs else ():
        codes, seconds_each, found = zip(*results, strict=True)
        print(
            f"asv continuous, {title}, engine {engine}: exit codes {codes}, "
            f"planted cases called slower {found}, median seconds {statistics.median(seconds_each):.1f}",
            flush=True,
        )


@click.command(help=__doc__)
@click.option("--identical", default=30, help="Runs on identical code.")
@click.option("--own", default=3, help="Runs of each of two scripts and a function, identical and again slowed.")
@click.option("--busy", is_flag=True, help="Load every core in bursts, throughout.")
@click.option("--few", is_flag=True, help="Measure only the ten functions that are slowed, in half the time.")
@click.option("--slowed", default=10, help="Runs with ten 5% slowdowns.")
@click.option("--slight", default=4, help="Runs with ten 2% slowdowns, at a factor of 1.01.")
@click.option("--stock", default=2, help="Runs of each engine, on each kind of commit.")
@click.option("--torch", default=3, help="Runs on the PyTorch installed beside this script.")
def main(identical: int, own: int, busy: bool, few: bool, slowed: int, slight: int, stock: int, torch: int) -> None:
    # These figures are about measuring in full, which identical code would be spared.
    os.environ["OPWATCH_ALL"] = "1"
    cases = timings_of(SLOWED.values() if few else CLASSES)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as load:
        folder = Path(name)
        repository = Repository(folder / "chainer", download_source("7.8.1", folder / "source"))
        repository.append("chainer/functions/__init__.py", WRAPPER)
        base = repository.commit("Wrap ten functions")
        repository.append("chainer/functions/__init__.py", "# A comment.\n")
        same = repository.commit("Add a comment")
        repository.replace("chainer/functions/__init__.py", "_FACTOR = 1.0", f"_FACTOR = {SLOWDOWN}")
        slow = repository.commit("Slow ten functions down")
        repository.replace("chainer/functions/__init__.py", f"_FACTOR = {SLOWDOWN}", f"_FACTOR = {SLIGHT_SLOWDOWN}")
        slightly_slow = repository.commit("Slow them down less")
        project = ScratchProject(folder / "project", repository.folder)
        project.report("compare", same, slow, *cases, "--factor", "2")
        project.report("compare", base, base, *cases, "--factor", "2")

        if busy:
            load.enter_context(bursts_on_every_core())
        tally("identical code", [project.report("compare", base, same, *cases) for _ in range(identical)])
        tally("5% slowdowns", [project.report("compare", base, slow, *cases) for _ in range(slowed)], SLOWDOWN)
        reports = [project.report("compare", base, slightly_slow, *cases, "--factor", "1.01") for _ in range(slight)]
        tally("2% slowdowns", reports, SLIGHT_SLOWDOWN)
        for target in ("calls.py", "layer.py", "layer.py:step"):
            tally(f"{target}, identical", own_work(project, (base, same), target, own))
            tally(f"{target}, 5% slower", own_work(project, (base, slow), target, own), SLOWDOWN)
        beside_stock(project, "identical code", (base, same), cases, stock)
        beside_stock(project, "5% slowdowns", (base, slow), cases, stock)
        on_torch = ScratchProject(folder / "torch", "releases", "torch")
        sides = (sys.executable, sys.executable)
        tally("identical PyTorch", [on_torch.report("compare", *sides, *cases) for _ in range(torch)])


if __name__ == "__main__":
    main()
