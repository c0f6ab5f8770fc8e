"""The benchmarks package that this harness is part of. A project can give it any name."""

import os
import sys
from functools import cache

SUITE = __name__.partition(".")[0]
# The files that ship with opwatch. They are listed because a user's files may be in the same folder.
CATALOGUE_MODULES = (
    "activation",
    "algorithms",
    "arithmetic",
    "arranging",
    "chains",
    "convolution",
    "creation",
    "decompositions",
    "elementary",
    "fft",
    "indexing",
    "joining",
    "linalg",
    "links",
    "loss",
    "normalization",
    "optimizers",
    "other_layers",
    "padding",
    "pointwise",
    "pooling",
    "quantized",
    "recurrent",
    "reduction",
    "roi",
    "sampling",
    "sorting",
    "sparse",
    "startup",
    "summaries",
    "training",
    "upsampling",
)


def in_suite(module_name: str) -> bool:
    return module_name.partition(".")[0] == SUITE


@cache
def in_catalogue(module_name: str) -> bool:
    """Whether the module is one of opwatch's own, and not a project's file of the same name."""
    if not in_suite(module_name) or name_in_suite(module_name) not in CATALOGUE_MODULES:
        return False
    catalogue = os.path.dirname(os.path.dirname(__file__))
    return os.path.samefile(os.path.dirname(sys.modules[module_name].__file__ or ""), catalogue)


def folders_named(name: str) -> list[str]:
    """Where a subpackage's files may be: in the project's benchmarks folder first, then in the catalogue."""
    return [os.path.join(folder, name) for folder in sys.modules[SUITE].__path__]


def name_in_suite(module_name: str) -> str:
    """A module's dotted name below the benchmarks package, which is how asv's benchmark names start."""
    return module_name.partition(".")[2]


def wants_one_benchmark() -> bool:
    """Whether a worker is importing a file only to run one of its benchmarks, and not to list them."""
    return bool(vars(sys.modules[SUITE]).get("opwatch_wants_one"))
