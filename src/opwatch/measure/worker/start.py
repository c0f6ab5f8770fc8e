"""The script that starts a worker: `python start.py BENCHMARK_FOLDER ASV_RUNNER_FOLDER ASV_RUNNER_VERSION`."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import os
import sys


def _import_package(name: str, folder: str) -> None:
    """Import one of the host's packages, without putting the host's other packages on the import path."""
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def main(benchmark_folder: str, runner_folder: str, runner_version: str) -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    # Otherwise the files beside this one would hide the user's modules of the same names.
    sys.path[:] = [entry for entry in sys.path if entry != here]
    # These imports leave little garbage, so collecting meanwhile would only slow the start.
    gc.disable()
    # With the host's asv_runner, every environment times in the same way, and none has to install it.
    _import_package("asv_runner", runner_folder)
    _import_package("opwatch", os.path.dirname(os.path.dirname(here)))
    parent = importlib.import_module("opwatch.measure.worker.parent")
    gc.freeze()
    gc.enable()
    parent.serve(benchmark_folder, runner_version)


if __name__ == "__main__":
    main(*sys.argv[1:])
