"""The script that starts a worker: `python start.py BENCHMARKS CATALOGUE ASV_RUNNER ASV_RUNNER_VERSION`."""

from __future__ import annotations

import gc
import importlib
import importlib.util
import os
import sys


def _import_file(name: str, folder: str, file: str = "__init__.py") -> None:
    """Import something of the host's, without putting the host's other packages on the import path."""
    spec = importlib.util.spec_from_file_location(name, os.path.join(folder, file))
    assert spec is not None and spec.loader is not None
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


def main(benchmark_folder: str, catalogue: str, runner_folder: str, runner_version: str) -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    # Otherwise the files beside this one would hide the user's modules of the same names.
    sys.path[:] = [entry for entry in sys.path if entry != here]
    # These imports leave little garbage, so collecting meanwhile would only slow the start.
    gc.disable()
    _import_file("opwatch_bytecode", catalogue, "_bytecode.py")
    # With the host's asv_runner, every environment times in the same way, and none has to install it.
    _import_file("asv_runner", runner_folder)
    _import_file("opwatch", os.path.dirname(os.path.dirname(here)))
    importlib.import_module("opwatch.asv_compat.runner_import").import_runner()
    parent = importlib.import_module("opwatch.measure.worker.parent")
    frame_stack = importlib.import_module("opwatch.contract.frame_stack")
    gc.freeze()
    gc.enable()
    frame_stack.call_in_one_chunk(parent.serve, benchmark_folder, runner_version)


if __name__ == "__main__":
    main(*sys.argv[1:])
