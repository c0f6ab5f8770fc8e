"""The modules of the catalogue's `_contract/`, under a name that does not import the catalogue and its framework.

The `.pyi` files here tell mypy where each module is.
"""

from pathlib import Path

PACKAGE = Path(__file__).parent.parent
# A wheel has the catalogue inside the package. A checkout has it at its root.
CATALOGUE = PACKAGE / "catalogue" if (PACKAGE / "catalogue").is_dir() else PACKAGE.parent.parent / "benchmarks"

__path__ = [str(CATALOGUE / "_contract")]
