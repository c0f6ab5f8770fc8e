"""NumPy, with meson-python, and on the OpenBLAS that its own wheels use."""

import os
import re
import shlex
import shutil
from functools import cached_property
from pathlib import Path

from ....system.errors import BuildError, OpwatchError
from ..backend import BuildSystem, Tools
from ..build_log import BuildLog
from .recipe import BUILD_FOLDER, PROJECT_FILES, Recipe

# One version for the whole history, so that a step is never OpenBLAS's.
_OPENBLAS = "scipy-openblas64==0.3.30.0.8"
_OPENBLAS_LIBRARIES = "scipy_openblas64/lib"
_DESCRIBE_OPENBLAS = "import scipy_openblas64 as it; print(it.get_pkg_config(), file=open('scipy-openblas.pc', 'w'))"
_OWN_OPTIONS = "OPWATCH_MESON_ARGS"
_VERSION_SCRIPT = "numpy/_build_utils/gitversion.py"
# NumPy imports this before its extensions, if it exists.
_PRELOADER = "numpy/_distributor_init_local.py"
_PRELOADER_CODE = """\
import ctypes
import os

ctypes.CDLL(os.path.join(os.path.dirname(__file__), os.pardir, "numpy.libs", {name!r}))
"""


class NumpyRecipe(Recipe):
    packages = ("numpy/",)
    ships_whole_packages = False
    build_scripts = ("*/code_generators/*", "numpy/_build_utils/*", "*/conv_template.py", "*meson.build")
    unused = (*PROJECT_FILES, "numpy/tests/*", "numpy/*/tests/*", "tools/ci/*", "tools/wheels/*", "requirements/*")
    tracked_suffixes = (*Recipe.tracked_suffixes, ".src", ".pyx")
    variables = (_OWN_OPTIONS, "CYTHON", "NPY_USE_BLAS_ILP64")

    @cached_property
    def _own_options(self) -> list[str]:
        try:
            return shlex.split(self.environ.get(_OWN_OPTIONS, ""))
        except ValueError as error:
            raise OpwatchError(f"{_OWN_OPTIONS} can't be split into arguments: {error}.") from error

    @cached_property
    def _brings_blas(self) -> bool:
        return not any(option.startswith(("-Dblas=", "-Dblas-order=")) for option in self._own_options)

    @cached_property
    def _options(self) -> dict[str, str]:
        # `test-simd` lists the instruction sets for which a module is compiled that only NumPy's tests use.
        options = {"buildtype": "release", "allow-noblas": "false", "test-simd": "BASELINE"}
        options |= {"use-ilp64": "true"} if self._brings_blas else {}
        overridden = {re.sub(r"^-[D-]|=.*", "", option) for option in self._own_options}
        return {name: value for name, value in options.items() if name not in overridden}

    def _own_settings(self) -> dict[str, str]:
        options = " ".join(f"-D{name}={value}" for name, value in self._options.items())
        own_blas = {"PKG_CONFIG_PATH": self.environ.get("PKG_CONFIG_PATH", "")}
        return {"Meson options": options} | ({"BLAS": _OPENBLAS} if self._brings_blas else own_blas)

    def prepare(self, source: Path) -> None:
        if (source / "numpy/linalg/lapack_lite").is_dir():
            self._refuse_if_too_old(source)
        if not _uses_meson(source):
            return
        self._require_compilers()
        if self._links_openblas(source):
            if not (self._has("pkg-config") or "PKG_CONFIG" in self.environ):
                raise OpwatchError("NumPy's build finds OpenBLAS with pkg-config, which is not on PATH. Install it.")
            # NumPy 1.26 lists this file among its sources.
            (source / _PRELOADER).touch()

    def _refuse_if_too_old(self, source: Path) -> None:
        advice = "Set `build_command` in the config, or compare the published releases"
        if not _uses_meson(source):
            raise BuildError(f"it is built with setup.py, which silently does without a missing BLAS. {advice}")
        if self._brings_blas and not self._links_openblas(source):
            raise BuildError(f"it is too old to link {_OPENBLAS}, which later commits are measured on. {advice}")

    def _links_openblas(self, source: Path) -> bool:
        path = source / "numpy/meson.build"
        return self._brings_blas and path.exists() and b"'scipy-openblas'" in path.read_bytes()

    def tools(self, source: Path) -> list[str]:
        return [_OPENBLAS] * self._links_openblas(source)

    def set_up_tools(self, tools: Tools, log: BuildLog) -> None:
        if (tools.site_packages / _OPENBLAS_LIBRARIES).is_dir():
            log.run("describing OpenBLAS", [tools.python, "-c", _DESCRIBE_OPENBLAS], tools.folder, self.environ)

    def tool_variables(self, tools: Tools) -> dict[str, str]:
        folders = [str(tools.folder), self.environ.get("PKG_CONFIG_PATH")]
        return {"PKG_CONFIG_PATH": os.pathsep.join(filter(None, folders))}

    def backend_options(self, source: Path) -> dict[str, list[str] | str]:
        if not _uses_meson(source):
            return {}
        declared = "".join(path.read_text("utf-8") for path in source.glob("meson[._]options*"))
        known = {"buildtype", *re.findall(r"option\(\s*'([\w-]+)'", declared)}
        ours = [f"-D{name}={value}" for name, value in self._options.items() if name in known]
        return {
            "build-dir": BUILD_FOLDER,
            "setup-args": [*ours, *self._own_options],
            # NumPy's own list also has `tests`.
            "install-args": ["--tags=runtime,python-runtime,devel"] if _has_tagged_tests(source) else [],
        }

    def complete(self, site: Path, tools: Tools) -> None:
        libraries = [path for path in (tools.site_packages / _OPENBLAS_LIBRARIES).glob("lib*") if path.is_file()]
        for path in libraries:
            (site / "numpy.libs").mkdir(exist_ok=True)
            shutil.copy(path, site / "numpy.libs")
            # Once this copy is loaded, the extensions do not look for the one that they were linked with.
            if path.name.startswith("libscipy_openblas"):
                (site / _PRELOADER).write_text(_PRELOADER_CODE.format(name=path.name), "utf-8")

    def restamp(self, source: Path, site: Path, old: str, new: str, tools: Tools, log: BuildLog) -> None:
        if (source / _VERSION_SCRIPT).exists():
            command = [tools.python, str(source / _VERSION_SCRIPT), "--write", str(site / "numpy/version.py")]
            log.run("writing the version", command, source, self.environ)


def _uses_meson(source: Path) -> bool:
    return BuildSystem.of(source).backend in ("mesonpy", "npmesonpy")


def _has_tagged_tests(source: Path) -> bool:
    return b"--tags=runtime,python-runtime,tests,devel" in (source / "pyproject.toml").read_bytes()
