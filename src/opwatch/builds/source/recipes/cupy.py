"""CuPy, with setuptools and Cython."""

from pathlib import Path

from ....system.errors import OpwatchError
from .. import toolchain
from .recipe import CUDA_VARIABLES, Recipe


class CupyRecipe(Recipe):
    packages = ("cupy/", "cupyx/", "cupy_backends/")
    build_scripts = ("cupy/_version.py", "install/*")
    # Cython follows these. CuPy's build does not compile a .cu file again when a header that it includes has changed.
    tracked_suffixes = (".pyx", ".pxd", ".pxi")
    uses_ninja = False
    # Some versions of setuptools compare whole seconds.
    clock_step_ns = 10**9
    staging = ("build/lib.*", "build/bdist.*", "*.egg-info/*", ":(exclude)build/lib.*.so")
    variables = (
        *("CUPY_NVCC_GENERATE_CODE", "CUPY_INSTALL_*", "CUPY_USE_CUDA_PYTHON", "CUPY_INCLUDE_PATH"),
        *("CUPY_LIBRARY_PATH", "CUTENSOR_PATH", "ROCM_HOME", "HCC_AMDGPU_TARGET", *CUDA_VARIABLES),
    )

    def _defaults(self) -> dict[str, str]:
        # Spelled out, so that the results say which. CuPy's own "current" builds them all if it can't ask the GPU.
        numbers = [one.replace(".", "") for one in toolchain.gpu_architectures() or ()]
        codes = ";".join(f"arch=compute_{number},code=sm_{number}" for number in numbers)
        return {"CUPY_NVCC_GENERATE_CODE": codes or "current"}

    def _own_settings(self) -> dict[str, str]:
        return {"nvcc": toolchain.nvcc_version(self.environ)}

    def prepare(self, source: Path) -> None:
        self._require_compilers()
        does_without = {"CUPY_INSTALL_USE_HIP", "CUPY_INSTALL_USE_STUB"} & self.environ.keys()
        if not does_without and not toolchain.find_nvcc(self.environ):
            raise OpwatchError(
                "CuPy's build needs nvcc, which is not on PATH or in CUDA_PATH. Install the CUDA toolkit."
            )

    def cached_compilers(self, launcher: str) -> dict[str, str]:
        nvcc = None if "NVCC" in self.environ else toolchain.find_nvcc(self.environ)
        return super().cached_compilers(launcher) | (
            {"NVCC": toolchain.through_cache(launcher, [nvcc])} if nvcc else {}
        )
