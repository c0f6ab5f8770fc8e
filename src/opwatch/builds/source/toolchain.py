"""Finds this machine's compilers, its compiler cache and its GPUs' architectures."""

import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ...system.console import say
from ...system.nvml import gpus

DEFAULT_COMPILERS = {"CC": "cc", "CXX": "c++"}
_CACHES = ("ccache", "sccache")


def compiler_command(variable: str, environ: Mapping[str, str]) -> list[str]:
    return shlex.split(environ.get(variable) or DEFAULT_COMPILERS[variable])


def compiler_version(variable: str, environ: Mapping[str, str]) -> str:
    language = "c" if variable == "CC" else "c++"
    macros = _output([*compiler_command(variable, environ), "-x", language, "-dM", "-E", os.devnull], environ)
    found = re.search(r'^#define __VERSION__ "(.*)"', macros, re.MULTILINE)
    return "none" if not found else found[1] if "__clang__" in macros else f"GCC {found[1]}"


def fingerprint(environ: Mapping[str, str]) -> str:
    """Differs when a compiler or the C library is replaced, even by one with the same version."""
    digest = hashlib.sha256(repr(platform.libc_ver()).encode())
    for word in (word for variable in DEFAULT_COMPILERS for word in compiler_command(variable, environ)):
        if program := shutil.which(word, path=environ.get("PATH")):
            digest.update(Path(program).read_bytes())
    return digest.hexdigest()[:16]


def find_nvcc(environ: Mapping[str, str]) -> str | None:
    named = [words[-1] for name in ("NVCC", "CUDACXX") if (words := shlex.split(environ.get(name, "")))]
    homes = [f"{environ[name]}/bin/nvcc" for name in ("CUDA_HOME", "CUDA_PATH") if environ.get(name)]
    places = [*named, *homes, "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next(filter(None, (shutil.which(place, path=environ.get("PATH")) for place in places)), None)


def nvcc_version(environ: Mapping[str, str]) -> str:
    nvcc = find_nvcc(environ)
    found = re.search(r"\bV(\d[\d.]*)", _output([nvcc, "--version"], environ)) if nvcc else None
    return found[1] if found else "none"


def gpu_architectures() -> list[str] | None:
    """Compute capabilities, such as 9.0. None without a GPU, and empty if the driver is too old to tell."""
    capabilities = sorted({gpu.capability for gpu in gpus() if gpu.capability})
    return [f"{major}.{minor}" for major, minor in capabilities] if gpus() else None


def find_compiler_cache(environ: Mapping[str, str]) -> str | None:
    return next(filter(None, (shutil.which(name, path=environ.get("PATH")) for name in _CACHES)), None)


@cache
def mention_missing_cache() -> None:
    say("Neither ccache nor sccache is on PATH. With one, a build that has to start afresh reuses unchanged objects.")


def cache_variables(launcher: str, environ: Mapping[str, str]) -> dict[str, str]:
    """For CMake, and for the cache itself."""
    launchers = {f"CMAKE_{language}_COMPILER_LAUNCHER": launcher for language in ("C", "CXX", "CUDA")}
    return {name: environ.get(name, value) for name, value in launchers.items()} | {
        # In their direct modes, both caches overlook a new header that hides an older one of the same name.
        "CCACHE_NODIRECT": "1",
        "SCCACHE_DIRECT": "false",
        "CCACHE_SLOPPINESS": "",
        "CCACHE_NAMESPACE": fingerprint(environ),
    }


def through_cache(launcher: str, command: list[str]) -> str:
    return shlex.join(command if Path(command[0]).name in _CACHES else [launcher, *command])


def link_compilers_to_cache(launcher: str, folder: Path, environ: Mapping[str, str]) -> None:
    """Called by a compiler's name, ccache acts as that compiler. So this folder on PATH serves any build system."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if Path(launcher).name == "ccache":
        for name in ("cc", "c++", "gcc", "g++", "clang", "clang++"):
            for spelling in (name, f"{platform.machine()}-linux-gnu-{name}"):
                if shutil.which(spelling, path=environ.get("PATH")):
                    (folder / spelling).symlink_to(launcher)


def with_compiler_cache(environ: Mapping[str, str], folder: Path) -> dict[str, str]:
    """The variables under which any build system uses this machine's compiler cache. `folder` is for links to it."""
    if (launcher := find_compiler_cache(environ)) is None:
        return dict(environ)
    link_compilers_to_cache(launcher, folder, environ)
    return {**environ, **cache_variables(launcher, environ), "PATH": os.pathsep.join([str(folder), environ["PATH"]])}


def _output(command: list[str], environ: Mapping[str, str]) -> str:
    """Empty if the command is missing or fails."""
    try:
        done = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return ""
    return done.stdout.decode(errors="replace") if done.returncode == 0 else ""
