"""What a program pays before its first operator."""

import subprocess
import sys
from pathlib import Path

from . import _frameworks
from ._harness.series import ONE_SHOT_FACTOR
from ._harness.versions import fingerprint


def _seconds_to_import() -> float:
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
    unit = "seconds"
    version = fingerprint("import", 1)

    def track_import(self, device: str) -> float:
        return _seconds_to_import()

    vars(track_import)["opwatch"] = {
        "operator": "import",
        "pass": None,
        "metric": "import",
        "least_factor": ONE_SHOT_FACTOR,
        "rounds": 3,
        "cases": [{"tier": "standard", "device": "cpu"}],
    }
