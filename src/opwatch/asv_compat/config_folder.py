"""asv's program changes to the config's folder, and asv's code relies on that. This runs that code from anywhere."""

import importlib
import os
import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv import util
from asv.environment import Environment
from asv.plugin_manager import plugin_manager

from .stand_ins import replaced

# They look for pyproject.toml and environment.yml. The last can be imported only if rattler is installed.
_MODULES_THAT_READ_FILES = ("asv.environment", "asv.plugins.conda", "asv.plugins.rattler")


def paths_from(folder: Path) -> AbstractContextManager[None]:
    """In this block, asv's environments take `folder` for the working folder, and so do the programs that they run."""
    construct, check_output, which = Environment.__init__, util.check_output, util.which

    def construct_there(self: Environment, *args: Any, **options: Any) -> None:
        construct(self, *args, **options)
        self._global_env_vars["ASV_CONF_DIR"] = str(folder)

    def check_output_there(*args: Any, cwd: str | None = None, **options: Any) -> Any:
        return check_output(*args, cwd=os.path.join(folder, cwd or ""), **options)

    def which_there(filename: str, paths: list[str] | None = None) -> Any:
        return which(os.path.join(folder, filename) if os.sep in filename else filename, paths)

    return replaced(
        (Environment, "__init__", construct_there),
        (util, "check_output", check_output_there),
        (util, "which", which_there),
        *((sys.modules[name], "Path", _PathIn(folder)) for name in _MODULES_THAT_READ_FILES if name in sys.modules),
    )


def import_plugin(name: str, folder: Path) -> None:
    """As in asv, a name with a leading dot may be a module beside the config. Raises ImportError."""
    sys.path.insert(0, str(folder))
    try:
        if name.startswith("."):
            # asv would look in the working folder first.
            importlib.import_module(name[1:])
        plugin_manager.import_plugin(name)
    finally:
        sys.path.remove(str(folder))


@dataclass(frozen=True)
class _PathIn:
    """Stands in for the class `Path`."""

    folder: Path

    def __call__(self, *parts: str) -> Path:
        return self.folder.joinpath(*parts)

    def cwd(self) -> Path:
        return self.folder
