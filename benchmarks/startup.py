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
    code = f"{prepare}; from time import perf_counter as now; start = now(); {load}; print(now() - start)"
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
