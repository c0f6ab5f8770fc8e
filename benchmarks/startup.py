"""The time it takes to import the framework."""

import subprocess
import sys
from pathlib import Path

from . import _frameworks
from ._contract.facts import BenchmarkFacts, CaseFacts, MetricFacts, Tier
from ._harness.asv.metric import ONE_SHOT_FACTOR
from ._harness.declare.library import is_left_out
from ._harness.identity.digests import fingerprint
from ._harness.suite import in_catalogue

_METRIC = MetricFacts("import", least_factor=ONE_SHOT_FACTOR, rounds=3, cost_ms=10_000)
# Time spent waiting for a CPU behind other programs is taken out, as a worker's stopwatch does. That code is not
# imported, because the modules that it loads would no longer count as the framework's.
_PROGRAM = """\
import os, time
{prepare}
def read():
    waited, times = 0.0, os.times()
    if os.path.exists("/proc/thread-self/schedstat"):
        with open("/proc/thread-self/schedstat", "rb") as file:
            waited = int(file.read().split()[1]) / 1e9
    family = time.process_time() - time.thread_time() + times.children_user + times.children_system
    return time.perf_counter(), waited - family
start, waited_before = read()
{load}
end, waited = read()
print(end - start - max(0.0, waited - waited_before))
"""


def _seconds_to_import() -> float:
    """Time the import in a new interpreter."""
    framework = _frameworks.under_test()
    if framework.is_used_by_harness:
        # Importing the adapters would import the framework before the clock starts.
        prepare, load = "pass", f"import {framework.name}"
    else:
        # The adapters import NumPy, so only the framework's own share is timed.
        suite = str(Path(_frameworks.__file__).parent.parent)
        # A bare package stands in for the suite, whose own `__init__.py` would import the framework.
        prepare = (
            "import sys, types; suite = sys.modules['suite'] = types.ModuleType('suite'); "
            f"suite.__path__ = [{suite!r}]; from suite import _frameworks"
        )
        load = "_frameworks.under_test().load()"
    code = _PROGRAM.format(prepare=prepare, load=load)
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if done.returncode != 0:
        raise ImportError(done.stderr.strip().rpartition("\n")[2])
    return float(done.stdout.split()[-1])


class Import:
    params = [["cpu"]]
    param_names = ["device"]
    unit = "seconds"
    version = fingerprint("import", 1)

    def track_import(self, device: str) -> float:
        return _seconds_to_import()

    vars(track_import)["opwatch"] = BenchmarkFacts(
        _METRIC, (CaseFacts(Tier.STANDARD),), operator="import", in_catalogue=in_catalogue(__name__)
    ).as_attribute()


if is_left_out(__name__):
    del Import
