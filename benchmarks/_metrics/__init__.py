"""The metrics recorded for operators. Each file here defines a `Metric`, and is found automatically.

A project made by `opwatch init` adds one with a file in its own `benchmarks/_metrics/` folder.
"""

from .._harness.suite import folders_named

# Makes the project's files part of this package, so that discovery reports any that can't be imported.
__path__ = folders_named("_metrics")
