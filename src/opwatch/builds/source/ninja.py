"""Makes a Ninja build folder safe to build in again."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ...system.errors import BuildError
from .build_log import BuildLog

MANIFEST = "build.ninja"
_OWN_MANIFEST = "opwatch-generators.ninja"
# CMake and Meson both give these names to the rules that run a project's own commands.
_GENERATOR_RULES = ("CUSTOM_COMMAND", "CUSTOM_COMMAND_DEP")
_CONFIGURATIONS = ("CMakeCache.txt", "meson-private/coredata.dat")


def run_generators_again(folder: Path, suffixes: tuple[str, ...], log: BuildLog, environ: Mapping[str, str]) -> None:
    """A compiler reports every file that it reads, but a generator does not. NumPy's scan the C sources, for example.

    An output that comes out the same gets its old time back, so that nothing is compiled on its account. `suffixes` are
    those of the files that a compiler reads.
    """
    ninja = shutil.which("ninja", path=environ["PATH"])
    if ninja is None or not (folder / MANIFEST).exists():
        raise BuildError("it is not built with Ninja")
    names: list[str] = []
    for rule in _GENERATOR_RULES:
        listed = subprocess.run([ninja, "-t", "targets", "rule", rule], cwd=folder, env=environ, capture_output=True)
        if listed.returncode != 0:
            raise BuildError(f"Ninja can't read {MANIFEST}")
        names += [name for name in os.fsdecode(listed.stdout).splitlines() if (folder / name).is_file()]
    outputs = {folder / name for name in names}
    # A generator may write more than it declares, as ONNX's does.
    beside = (path for parent in {one.parent for one in outputs} for path in parent.iterdir())
    sources = {path for path in beside if path.name.endswith(suffixes) and path.is_file()}
    before = {path: (_digest(path), path.stat()) for path in outputs | sources}
    for path in outputs:
        path.unlink(missing_ok=True)
    if names:
        # PyTorch's names would nearly fill a command line. And from another manifest, Ninja does not configure again.
        goal = f"include {MANIFEST}\nbuild opwatch-generators: phony {' '.join(map(escaped, names))}\n"
        (folder / _OWN_MANIFEST).write_bytes(os.fsencode(goal))
        log.run("generating sources", [ninja, "-f", _OWN_MANIFEST, "opwatch-generators"], folder, environ)
    for path, (digest, status) in before.items():
        if path.is_file() and _digest(path) == digest:
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def forget_configuration(folder: Path) -> None:
    """It holds the answers of probes and the commit's version. The objects stay, and Ninja compares their commands."""
    for name in _CONFIGURATIONS:
        (folder / name).unlink(missing_ok=True)


def escaped(path: str) -> str:
    """As a manifest spells it."""
    return path.replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
