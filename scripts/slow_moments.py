"""Shows, with no part of opwatch, how the ratio of two NumPy releases follows the state of a shared machine."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

import click

STATEMENTS = ("np.where(mostly, x, y)", "np.copysign(x, y)", "strided.copy()")
_TIMER = """
import sys, timeit
import numpy as np
random = np.random.default_rng(0)
x, y = random.standard_normal((2, 256, 1024), "float32")
mostly, strided = random.random(x.shape) < 0.99, random.standard_normal((256, 2048), "float32")[:, ::2]
for statement in sys.stdin:
    print(timeit.repeat(statement, number=1, repeat=2, globals=globals())[1], flush=True)
"""
_TURNS_IN_A_MOMENT, _MOMENTS_OF_A_PROCESS = 5, 100
_PARTS = {"fastest half": (0, 0.5), "slowest fifth": (0.8, 1)}


@click.command(help=__doc__)
@click.argument("base", default="2.0.2")
@click.argument("head", default="2.1.3")
@click.option("--seconds", default=180, show_default=True)
def main(base: str, head: str, seconds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        # The second install of the base shows what is due to an install, and not to a release.
        installs = {Path(folder, "base"): base, Path(folder, "head"): head, Path(folder, "base again"): base}
        for target, version in installs.items():
            subprocess.run(
                [sys.executable, "-m", "pip", "install", "-qq", "-t", target, f"numpy=={version}"], check=True
            )
        moments = _moments_of(list(installs), seconds)
    for statement, timings in moments.items():
        timings.sort(key=geometric_mean)
        for name, (start, end) in _PARTS.items():
            part = timings[int(start * len(timings)) : int(end * len(timings))]
            ratio, control = (median(one[other] / one[0] for one in part) for other in (1, 2))
            print(f"{statement}, {name} of the moments: {head} {ratio:.2f}, {base} installed again {control:.2f}")


def _moments_of(installs: Sequence[Path], seconds: float) -> dict[str, list[list[float]]]:
    """For each statement and moment, the time of each install. They take turns on one core."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    moments, end = defaultdict(list), time.monotonic() + seconds
    while time.monotonic() < end:
        with ExitStack() as stack:
            timers = [stack.enter_context(_timer_in(one)) for one in installs]
            for statement in STATEMENTS * _MOMENTS_OF_A_PROCESS:
                turns = [[_seconds_of(statement, one) for one in timers] for _ in range(_TURNS_IN_A_MOMENT)]
                moments[statement].append([median(own) for own in zip(*turns, strict=True)])
    return moments


def _timer_in(install: Path) -> subprocess.Popen[str]:
    command, environ = [sys.executable, "-c", _TIMER], {**os.environ, "PYTHONPATH": str(install)}
    return subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _seconds_of(statement: str, timer: subprocess.Popen[str]) -> float:
    assert timer.stdin and timer.stdout
    print(statement, file=timer.stdin, flush=True)
    return float(timer.stdout.readline())


if __name__ == "__main__":
    main()
