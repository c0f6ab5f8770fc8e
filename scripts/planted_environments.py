"""Virtual environments that share this one's packages, in which a change can be planted without a build."""

import site
import sysconfig
import venv
from pathlib import Path

_HOOK = """\
import importlib.util, sys

class Plant:
    def find_spec(self, name, path, target=None):
        if name != {package!r}:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (run(module), importlib.import_module("planted_change"))
        return spec

sys.meta_path.insert(0, Plant())
"""


def environment_like_this(folder: Path, package: str | None = None, planted: str = "") -> Path:
    """`planted` is code that runs at the end of the package's import."""
    venv.create(folder, symlinks=True)
    own = Path(sysconfig.get_path("purelib", vars={"base": str(folder)}))
    (own / "shared.pth").write_text("\n".join([*site.getsitepackages(), *["import planting"] * bool(package)]))
    if package:
        (own / "planting.py").write_text(_HOOK.format(package=package))
        (own / "planted_change.py").write_text(planted)
    return folder
