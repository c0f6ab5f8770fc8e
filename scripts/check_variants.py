"""Checks every case of the wide tier against its reference, on the frameworks installed beside this script."""

import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
from chainer_repository import ROOT

from opwatch.builds.build import Build, suite_variables
from opwatch.contract.facts import Device, Mode, Tier
from opwatch.measure.client import Worker
from opwatch.measure.discovery import describe_build
from opwatch.measure.options import WorkerOptions
from opwatch.model.case import Case
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.project.settings import Settings

SUITE = ROOT / "benchmarks"


def wide_timings(build: Build, patterns: Sequence[str] = (), device: Device = Device.CPU) -> list[Case]:
    """The timings that the wide tier adds to the standard one."""
    suite = describe_build(build.with_variables(OPWATCH_TIER="wide"), SUITE)
    if suite.broken:
        raise SystemExit("\n".join(suite.import_errors))
    cases = Selection(tuple(patterns), Tier.WIDE, device, timings_only=True).pick(suite.cases)
    return [case for case in cases if case.tier == Tier.WIDE]


def failures_of(build: Build, cases: Sequence[Case], processes: int = 1) -> dict[Case, Failure]:
    groups: dict[object, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.setup_key, []).append(case)
    pending = iter(groups.values())

    def work(number: int) -> dict[Case, Failure | None]:
        with Worker(build.with_variables(OPWATCH_TIER="wide"), WorkerOptions(SUITE)) as worker:
            return {case: worker.try_case(case) for group in pending for case in group}

    with ThreadPoolExecutor(processes) as pool:
        return {case: why for part in pool.map(work, range(processes)) for case, why in part.items() if why}


@click.command(help=__doc__)
@click.argument("framework")
@click.option("--python", default=sys.executable, help="The interpreter that has the framework.")
@click.option("--device", type=click.Choice([str(device) for device in Device]), default="cpu")
@click.option("--bench", multiple=True, help="Check only the cases that match.")
@click.option("--compile/--no-compile", "compiles", default=True, help="Compiled cases take several seconds each.")
@click.option("--sample", type=int, help="Check only this many, drawn at random.")
@click.option("--jobs", default=2)
def main(
    framework: str, python: str, device: str, bench: tuple[str, ...], compiles: bool, sample: int | None, jobs: int
) -> None:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as checked:
        build = Build(framework, str(Path(python).absolute()), suite_variables(Settings(framework=framework)))
        build = build.with_variables(OPWATCH_CHECKED=checked)
        cases = [one for one in wide_timings(build, bench, Device(device)) if compiles or one.mode != Mode.COMPILE]
        cases = random.Random(0).sample(cases, sample) if sample else cases
        failures = failures_of(build, cases, jobs)
    for case in sorted(failures, key=lambda case: case.name):
        print(f"{failures[case].status}: {case.name}: {failures[case].reason}")
    counts = Counter(str(why.status) for why in failures.values())
    print(f"{len(cases) - len(failures)} of {len(cases)} are right; {dict(counts)}; {time.monotonic() - started:.0f} s")
    sys.exit(any(not why.is_skip for why in failures.values()))


if __name__ == "__main__":
    main()
