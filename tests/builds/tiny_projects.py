"""Small projects that are laid out like PyTorch, NumPy and CuPy, and a way to build them as those are built."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from git_graphs import Repo

from opwatch.builds.source.incremental import IncrementalBuild
from opwatch.builds.source.workspace import Workspace

# Like PyTorch's setup.py, it configures only once, installs into the checkout, and stages files that it never removes.
_BACKEND = """\
import os, shutil, subprocess, sys, zipfile
from pathlib import Path
from torch_names import NAME

def build_wheel(folder, config_settings=None, metadata_directory=None):
    if not os.path.exists("build/CMakeCache.txt"):
        subprocess.check_call(["cmake", "-GNinja", "-S.", "-Bbuild", "-DPYTHON=" + sys.executable])
    subprocess.check_call(["cmake", "--build", "build", "--target", "install"])
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    version = "1.0+git" + commit[:7]
    Path("torch/version.py").write_text(f"__version__ = {version!r}\\ngit_version = {commit!r}\\n")
    shutil.copytree("torch", "build/lib.any/torch", dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    name, info = f"{NAME}-{version}-py3-none-any.whl", f"{NAME}-{version}.dist-info"
    with zipfile.ZipFile(Path(folder, name), "w") as wheel:
        for path in Path("build/lib.any").rglob("*.*"):
            wheel.write(path, path.relative_to("build/lib.any"))
        wheel.writestr(info + "/METADATA", f"Metadata-Version: 2.1\\nName: {NAME}\\nVersion: {version}\\n")
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "/RECORD", "")
    return name
"""
# The glob, the cached option and the generator's undeclared inputs are all traps for a build that is continued.
_CMAKE = """\
cmake_minimum_required(VERSION 3.18)
set(CMAKE_C_COMPILER_WORKS 1)
set(CMAKE_C_ABI_COMPILED 1)
project(tiny C)
set(OPTION 1 CACHE STRING "")
file(GLOB sources src/*.c)
add_custom_command(OUTPUT generated.h COMMAND ${PYTHON} ${CMAKE_SOURCE_DIR}/torchgen/gen.py ${CMAKE_SOURCE_DIR})
add_library(tiny SHARED ${sources} generated.h)
target_compile_definitions(tiny PRIVATE OPTION=${OPTION})
target_include_directories(tiny PRIVATE first include third_party/inner ${CMAKE_BINARY_DIR})
install(TARGETS tiny DESTINATION ${CMAKE_SOURCE_DIR}/torch/lib)
"""
_GENERATOR = """\
import re, sys
sys.path.insert(0, sys.argv[1] + "/torch")
from table import FACTOR
marked = int(re.search(r"MARK (\\d)", open(sys.argv[1] + "/src/kernel.c").read())[1])
open("generated.h", "w").write(f"#define GENERATED {marked * FACTOR}\\n")
"""
_PACKAGE = """\
import ctypes, os, pkgutil
from . import version
PYTHON = 1

def report():
    library = ctypes.CDLL(os.path.join(__path__[0], "lib", "libtiny.so"))
    names = ("kernel", "header", "generated", "option", "flag", "extra", "inner")
    found = {name: getattr(library, name)() for name in names if hasattr(library, name)}
    modules = sorted({one.name for one in pkgutil.iter_modules(__path__)} - {"table", "version"})
    return found | {"python": PYTHON, "modules": modules, "commit": version.git_version}
"""
LIKE_TORCH = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": _BACKEND,
    "torch_names.py": "NAME = 'torch'\n",
    "CMakeLists.txt": _CMAKE,
    "torchgen/gen.py": _GENERATOR,
    "include/value.h": "#define VALUE 1\n",
    "src/kernel.c": "/* MARK 1 */\nint kernel(void) { return 1; }\n",
    "src/header.c": '#include "value.h"\nint header(void) { return VALUE; }\n',
    "src/generated.c": '#include "generated.h"\nint generated(void) { return GENERATED; }\n',
    "src/flags.c": "#ifndef FLAG\n#define FLAG 1\n#endif\nint flag(void) { return FLAG; }\n"
    "int option(void) { return OPTION; }\n",
    "torch/__init__.py": _PACKAGE,
    "torch/table.py": "FACTOR = 1\n",
    "torch/old.py": "",
    "README.md": "",
}
AT_FIRST = {"kernel": 1, "header": 1, "generated": 1, "option": 1, "flag": 1, "python": 1, "modules": ["old"]}

_MESON = """\
project('tiny', 'c', version: '1.0', default_options: ['buildtype=debug'])
py = import('python').find_installation(pure: false)
py.extension_module('tiny', 'src/kernel.c', 'src/header.c', 'src/flags.c', include_directories: 'include',
  c_args: '-DNOBLAS=@0@'.format(get_option('allow-noblas').to_int()), gnu_symbol_visibility: 'default',
  install: true, subdir: 'numpy')
py.install_sources('numpy/__init__.py', 'numpy/core.py', subdir: 'numpy')
"""
_NUMPY_PACKAGE = """\
import ctypes, glob
from .core import PYTHON

def report():
    library = ctypes.CDLL(*glob.glob(__path__[0] + "/tiny*.so"))
    names = ("kernel", "header", "may_lack_blas", "is_optimised")
    return {name: getattr(library, name)() for name in names} | {"python": PYTHON}
"""
LIKE_NUMPY = {
    "pyproject.toml": '[build-system]\nrequires = ["meson-python"]\nbuild-backend = "mesonpy"\n',
    "meson.build": _MESON,
    "meson.options": "option('allow-noblas', type: 'boolean', value: true)\n",
    "src/flags.c": "int may_lack_blas(void) { return NOBLAS; }\nint is_optimised(void) { return __OPTIMIZE__; }\n",
    "numpy/__init__.py": _NUMPY_PACKAGE,
    "numpy/core.py": "PYTHON = 1\n",
} | {name: LIKE_TORCH[name] for name in ("include/value.h", "src/kernel.c", "src/header.c")}

LIKE_CUPY = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools", "Cython"]\n',
    "setup.py": "from setuptools import setup\nfrom Cython.Build import cythonize\n"
    "setup(name='cupy', version='1', packages=['cupy'], ext_modules=cythonize('cupy/*.pyx'))\n",
    "cupy/__init__.py": "",
    "cupy/old.py": "",
    "cupy/a.pyx": "VALUE = 1\n",
    # Cython does not see the inner header.
    "cupy/b.pyx": 'cdef extern from "outer.h":\n    int ONE\nVALUE = ONE\n',
    "cupy/outer.h": '#include "value.h"\n',
    "cupy/value.h": "#define ONE 1\n",
}


class TinyRepo(Repo):
    def __init__(self, folder, files):
        super().__init__(folder)
        self.first = self.change(files)

    def write(self, files):
        """Each value is the file's text, a pair of old and new text, or None to delete the file."""
        for name, change in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if change is None:
                path.unlink()
            elif isinstance(change, tuple):
                assert change[0] in path.read_text()
                path.write_text(path.read_text().replace(*change))
            else:
                path.write_text(change)

    def change(self, files):
        self.write(files)
        return self.commit()


class Bench:
    """Builds in one workspace, with a C compiler that notes each call."""

    def __init__(self, folder, repo, recipe):
        self.folder, self.repo, self._recipe = folder, repo, recipe
        self.workspace = Workspace(folder / "workspace", "")
        self.compiler, self._calls = folder / "compiler", folder / "calls"
        self.compiler.write_text(f'#!/bin/sh\necho "$@" >> {self._calls}\nexec cc "$@"\n')
        self.compiler.chmod(0o755)
        self.environ = {**os.environ, "CC": str(self.compiler), "CCACHE_DIR": str(folder / "ccache")}
        # Otherwise a cache would hide which files the build tool asked for.
        self.environ |= {"CCACHE_DISABLE": "1", "CMAKE_C_COMPILER_LAUNCHER": "", "USE_CUDA": "0"}
        self._count = 0

    def build(self, commit, timeout=None, site=None, **variables):
        recipe, self._count = self._recipe(self.environ | variables), self._count + 1
        site = site or self.folder / f"site{self._count}"
        assert recipe.identity
        self._calls.write_text("")

        def unpack(wheel):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)

        with self.workspace.held():
            build = IncrementalBuild(recipe, self.workspace, self.repo.history(), commit, sys.executable, timeout)
            build.install(site, unpack)
        return site

    def report(self, commit, **options):
        found = report_of(self.build(commit, **options))
        assert found.pop("commit") == commit
        return found

    @property
    def calls(self):
        return self._calls.read_text().splitlines()

    @property
    def compiled(self):
        """The project's own files, in the last build."""
        sources = [Path(call.split()[-1]) for call in self.calls if " -c " in call]
        return sorted({path.name for path in sources if path.parent.name == "src"})


def evaluate(site, package, expression):
    code = f"import sys; sys.path.insert(0, {str(site)!r}); import {package}; print({expression})"
    return eval(subprocess.check_output([sys.executable, "-ISB", "-c", code], text=True))


def report_of(site):
    return evaluate(site, "torch", "torch.report()")


def wheel_with(folder, name, files):
    folder.mkdir(exist_ok=True)
    info = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n", "RECORD": ""}
    info["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        for path, text in (files | {f"{name}-1.dist-info/{key}": text for key, text in info.items()}).items():
            wheel.writestr(path, text)
