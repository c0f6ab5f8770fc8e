"""Gives CuPy a CUDA toolkit from NVIDIA's wheels, so that it needs only the machine's driver.

CuPy's own `ctk` extra exists only from release 14, floats to the newest toolkit, and would copy it into every build.
One fixed toolkit in the virtualenv serves a whole history instead, so that only the framework varies.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from ...project.project import Project
from ...system.errors import OpwatchError

# By major version. Each runs on every driver for that major version, since CuPy compiles to machine code.
_DEFAULT_VERSIONS = {11: "11.8.0", 12: "12.9.2.0", 13: "13.0.2"}
_PARTS = ("cublas", "cudart", "cufft", "curand", "cusolver", "cusparse", "nvrtc")


def cupy_wheel(project: Project, packages: Iterable[str]) -> str | None:
    """The name of the CuPy wheel that runs the framework's kernels, such as cupy-cuda12x. A source build has none."""
    if not (project.framework and project.framework.runs_on_cupy):
        return None
    published = [project.distribution] if project.tracks_releases or project.is_library else []
    names = (canonicalize_name(name.removeprefix("pip+")) for name in (*published, *packages))
    return next((name for name in names if re.fullmatch(r"cupy-cuda\d+x", name)), None)


def toolkit_requirement(wheel: str, setting: str | None) -> str | None:
    """What to install for this CuPy wheel, given `opwatch.cuda_toolkit`. None if the machine's toolkit is used."""
    if setting == "system":
        return None
    major = int(wheel.removeprefix("cupy-cuda").removesuffix("x"))
    if setting and int(setting.partition(".")[0]) != major:
        raise OpwatchError(f"The setting 'cuda_toolkit' is {setting}, but {wheel} needs CUDA {major}.")
    parts = ",".join([*_PARTS, *["nvjitlink"] * (major >= 12)])
    version = setting or _DEFAULT_VERSIONS.get(major, f"{major}.0")
    return f"cuda-toolkit[{parts}]=={version}{'.*' * (version.count('.') < 2)}"


def library_variables(virtualenv: Path, inherited: Mapping[str, str], has_toolkit: bool) -> dict[str, str]:
    """What makes CuPy use NVIDIA's wheels in the virtualenv. Before release 14, it does not look for them itself."""
    wheels = sorted(virtualenv.glob("lib/*/site-packages/nvidia/*"))
    variables = {}
    if folders := [str(one / "lib") for one in wheels if (one / "lib").is_dir()]:
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [*folders, inherited.get("LD_LIBRARY_PATH")]))
    # Otherwise CuPy would compile with the headers of any other toolkit that the machine has.
    if has_toolkit and (runtime := next((one for one in wheels if (one / "include/cuda_runtime.h").exists()), None)):
        variables["CUDA_PATH"] = str(runtime)
    return variables
