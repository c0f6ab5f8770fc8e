"""Where a user's code runs: in their folder, with files that no run can change, and with the build's own package."""

from __future__ import annotations

import hashlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path

from .._contract import envvars
from .files import METHODS, Files, Places
from .work import Work

# A compiler's cache must outlast a run, or a side that finds the user's cache warm would look faster than the other.
_COMPILER_CACHES = (
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "TRITON_CACHE_DIR",
    "CUPY_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "NUMBA_CACHE_DIR",
)
_files: Files | None = None


def files_for(work: Work) -> Files:
    """The same for the whole process. The first call must come from the worker's own folder."""
    global _files
    if _files is None:
        _files = METHODS[work.protection](Places(work.folder, work.scratch, os.getcwd(), work.downloads))
    return _files


def fresh_files(work: Work, only_to_import: bool = False) -> Files:
    """From now on, this process finds the files as the user left them, and can't change theirs."""
    files = files_for(work)
    files.renew(() if only_to_import else work.noted("changed") or ())
    for name in _COMPILER_CACHES:
        os.environ[name] = os.path.join(work.scratch, "compiled", side_digest(), name.lower())
        os.makedirs(os.environ[name], exist_ok=True)
    return files


def side_digest() -> str:
    side = [sys.prefix, *map(os.environ.get, (envvars.BUILD, envvars.SETUP))]
    return hashlib.sha256(ascii(side).encode()).hexdigest()[:16]


def learn_from_trial(work: Work, received: Iterable[tuple[int, str]]) -> list[str]:
    """Prepares the later runs. Returns the downloaded files, which they will find in place."""
    files = files_for(work)
    work.note("changed", sorted({*(work.noted("changed") or ()), *files.changed()}))
    return files.keep_downloads((size, digest) for size, digest in received)


def enter_folder(work: Work, folder: str) -> None:
    """Make this process look as it would after `python SCRIPT ARGUMENTS` in that folder."""
    hidden = [name for name in work.packages if any(Path(folder, name + end).exists() for end in ("", ".py"))]
    first = [_folder_with_only_the_build(work, hidden), folder] if hidden else [folder]
    if hidden:
        # For any other Python that the code starts.
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(dict.fromkeys([*first, *inherited])))
    sys.path[:0] = first
    look_like_script(work, folder)


def look_like_script(work: Work, folder: str) -> None:
    """The part of `enter_folder` that a library may read as it is imported."""
    os.chdir(folder)
    sys.argv = [Path(work.script or "-c").name, *work.arguments]
    # `plt.show()` must not wait for a window to be closed.
    os.environ.update(MPLBACKEND="Agg", PWD=folder)


def _folder_with_only_the_build(work: Work, packages: Iterable[str]) -> str:
    """It goes before the user's folder, where a checkout of the code under test would hide the build."""
    folder = tempfile.mkdtemp(dir=work.scratch)
    for name in packages:
        spec = PathFinder.find_spec(name) or importlib.util.find_spec(name)
        if spec is None:
            Path(folder, f"{name}.py").write_text(f"raise ModuleNotFoundError('No module named {name}')")
        elif spec.origin:
            origin = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
            Path(folder, origin.name if origin.is_file() else name).symlink_to(origin)
    return folder
