"""The parts of the CUDA toolkit that CuPy needs to compile a kernel."""

import ctypes
import glob
import importlib.util
import sys
from typing import Any


def lacking_part(cupy: Any) -> str | None:
    """The name of what CuPy can't find, if anything. `cupy` is None if its import failed."""
    if cupy is None:
        # Before 13, CuPy loads the libraries as it is imported.
        return "libraries" if _lacks_linked_libraries() else None
    if not _has_nvrtc(cupy):
        return "compiler, NVRTC"
    return None if _has_headers(cupy) else "headers"


def _lacks_linked_libraries() -> bool:
    """Whether CuPy's own module for NVRTC is there, but a library that it needs is not."""
    spec = importlib.util.find_spec("cupy_backends")
    folders = (spec.submodule_search_locations or []) if spec else []
    modules = [path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/cuda/libs/nvrtc.*.so")]
    return not all(map(_loads, modules))


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _has_nvrtc(cupy: Any) -> bool:
    try:
        cupy.cuda.nvrtc.getVersion()
    except (RuntimeError, OSError, ImportError):
        return False
    return True


def _has_headers(cupy: Any) -> bool:
    """In a toolkit, in a conda environment, or in NVIDIA's wheels."""
    toolkits = [glob.escape(root) for root in (cupy.cuda.get_cuda_path(), sys.prefix) if root]
    roots = [*toolkits, *(f"{root}/targets/*" for root in toolkits)]
    roots += [f"{glob.escape(folder)}/nvidia/*" for folder in sys.path if folder]
    return any(glob.glob(f"{root}/include/vector_types.h") for root in roots)
