"""The benchmarks package that this harness is part of. A project can give it any name."""

import os
import sys

SUITE = __name__.partition(".")[0]


def in_suite(module_name: str) -> bool:
    return module_name.partition(".")[0] == SUITE


def folders_named(name: str) -> list[str]:
    """Where a subpackage's files may be: in the project's benchmarks folder first, then in the catalogue."""
    return [os.path.join(folder, name) for folder in sys.modules[SUITE].__path__]


def family_of(module_name: str) -> str:
    """A module's dotted name below the benchmarks package, which is how asv's benchmark names start."""
    return module_name.partition(".")[2]
