"""Lists the code that this process has loaded, from which the host tells the packages that a user's work needs."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from types import ModuleType

from .._contract.own_work import SPEED_VARIABLES


def loaded_files() -> tuple[str, ...]:
    """Modules, and the compiled libraries behind them."""
    # A lazy module would do its import if it were asked for an attribute.
    modules = (one for one in list(sys.modules.values()) if issubclass(type(one), ModuleType))
    files = {object.__getattribute__(one, "__dict__").get("__file__") for one in modules}
    with suppress(OSError), open("/proc/self/maps", errors="replace") as maps:
        files |= {line.split(maxsplit=5)[-1].strip() for line in maps if ".so" in line}
    return tuple(sorted(file for file in files if isinstance(file, str)))


def speed_variables() -> dict[str, str]:
    """As this process has them, which a wrapper around the interpreter may have decided."""
    return {name: os.environ[name] for name in SPEED_VARIABLES if name in os.environ}
