"""An asv plugin for a virtualenv without pip, which is made in a moment."""

import sysconfig

# It borrows asv_runner and Pympler from the tests' own environment.
QUICK_ENVIRONMENT = f"""
import glob, pathlib, venv
from asv.plugins.virtualenv import Virtualenv
class Quick(Virtualenv):
    tool_name = "quick"
    def _setup(self):
        venv.create(self._path, symlinks=True)
        (site,) = glob.glob(self._path + "/lib/*/site-packages")
        pathlib.Path(site, "borrowed.pth").write_text({sysconfig.get_path("purelib")!r})
"""
