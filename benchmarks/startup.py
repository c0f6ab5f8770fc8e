"""The time it takes to import the framework."""

import subprocess
import sys
from pathlib import Path

from . import _frameworks
from ._harness.digests import fingerprint
from ._harness.facts import benchmark_facts
from ._harness.library import is_left_out
from ._harness.metric import ONE_SHOT_FACTOR, MetricInfo

_METRIC = MetricInfo(name="import", unit="seconds", least_factor=ONE_SHOT_FACTOR, rounds=3, cost_ms=10_000)


def _seconds_to_import() -> float:
    """Time the import in a new interpreter."""
    framework = _frameworks.under_test()
    if framework.is_used_by_harness:
        # Importing the adapters would import the framework before the clock starts.
        prepare, load = "pass", f"import {framework.name}"
    else:
        # The adapters import NumPy, so only the framework's own share is timed.
        suite = str(Path(_frameworks.__file__).parent.parent)
        prepare = f"import sys; sys.path.append({suite!r}); import _frameworks"
        load = "_frameworks.under_test().load()"
    code = f"{prepare}; from time import perf_counter as now; start = now(); {load}; print(now() - start)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    if done.returncode != 0:
        raise ImportError(done.stderr.strip().rpartition("\n")[2])
    return float(done.stdout.split()[-1])


class Import:
    params = [["cpu"]]
    param_names = ["device"]
    unit = _METRIC.unit
    version = fingerprint("import", 1)

    def track_import(self, device: str) -> float:
        return _seconds_to_import()

    vars(track_import)["opwatch"] = benchmark_facts(
        _METRIC,
        module=__name__,
        operator="import",
        direction=None,
        cases=[{"tier": "standard", "device": "cpu", "shape": []}],
    )


if is_left_out(__name__):
    del Import
