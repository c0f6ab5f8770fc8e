"""PyTorch, with CMake and Ninja. Its backend is setuptools, or scikit-build-core in newer commits."""

import os
import platform
import re
from functools import cached_property
from pathlib import Path

from ....system.errors import OpwatchError
from .. import toolchain
from ..backend import BuildSystem, Tools
from ..build_log import BuildLog
from .recipe import BUILD_FOLDER, CUDA_VARIABLES, PROJECT_FILES, Recipe

# Linked statically, so a build does not need these in order to run.
_MKL = ("mkl-static==2024.2.0", "mkl-include==2024.2.0")
_OFF = ("0", "OFF", "NO", "FALSE", "N")


class TorchRecipe(Recipe):
    # torchgen/ is shipped too, but it generates the operators' C++.
    packages = ("torch/", "functorch/")
    build_scripts = ("torch/csrc/*.py", "torch/utils/hipify/*", "torch/_utils_internal.py", "tools/*", "torchgen/*")
    unused = (*PROJECT_FILES, ".lintrunner.toml", "CODEOWNERS")
    staging = (
        *("build/lib.*", "build/bdist.*", "build/temp.*", "*.egg-info/*"),
        *("torch/lib", "torch/bin", "torch/include", "torch/share"),
    )
    # PyTorch hands every BUILD_ variable to CMake, but CI services set others of that form, which differ in each run.
    variables = (
        *("USE_*", "CMAKE_*", "BLAS", "DEBUG", "DEBUG_CUDA", "REL_WITH_DEB_INFO", "_GLIBCXX_USE_CXX11_ABI"),
        *("BUILD_TEST", "BUILD_BINARY", "BUILD_CAFFE2*", "BUILD_*_LIBS", "BUILD_FUNCTORCH", "BUILD_CUSTOM_PROTOBUF"),
        *("BUILD_PYTHON*", "BUILD_LIBTORCH*", "BUILD_LAZY_*", "BUILD_LITE_*", "BUILD_ONEDNN_GRAPH", "BUILD_SPLIT_CUDA"),
        *("ATEN_THREADING", "ATEN_AVX512_256", "MKL_THREADING", "MKLDNN_CPU_RUNTIME", "INTEL_*_DIR", "OpenBLAS_HOME"),
        *("TORCH_CUDA_ARCH_LIST", "TORCH_NVCC_FLAGS", "PYTORCH_ROCM_ARCH", "PYTORCH_BUILD_*", "SKBUILD_*"),
        *("CUDNN_ROOT", "CUDNN_LIB*", "CUDNN_INCLUDE_DIR", "CUDA_NVCC_EXECUTABLE", *CUDA_VARIABLES),
        *("WITH_BLAS", "CUDA_HOST_COMPILER", "CUDA_SEPARABLE_COMPILATION", "STATIC_DISPATCH_BACKEND", "UBSAN_FLAGS"),
    )

    @cached_property
    def _brings_mkl(self) -> bool:
        return "BLAS" not in self.environ and platform.machine() == "x86_64"

    def _defaults(self) -> dict[str, str]:
        # CMake 4 would refuse the submodules of older commits.
        defaults = {"BUILD_TEST": "0", "CMAKE_POLICY_VERSION_MINIMUM": "3.5"}
        # CMAKE_BUILD_TYPE would overrule these two.
        if not {"DEBUG", "REL_WITH_DEB_INFO"} & self.environ.keys():
            defaults["CMAKE_BUILD_TYPE"] = "Release"
        # Once a BLAS is named, the build fails without it. Otherwise it would fall back to Eigen.
        if self._brings_mkl:
            defaults |= {"BLAS": "MKL", "USE_STATIC_MKL": "1"}
        else:
            defaults["BLAS"] = "OpenBLAS"
        architectures = toolchain.gpu_architectures()
        wants_cuda = architectures is not None or "TORCH_CUDA_ARCH_LIST" in self.environ
        defaults["USE_CUDA"] = "1" if wants_cuda else "0"
        return defaults | ({"TORCH_CUDA_ARCH_LIST": ";".join(architectures)} if architectures else {})

    @property
    def _uses_cuda(self) -> bool:
        return (self.environ | self.defaults)["USE_CUDA"].upper() not in _OFF

    def _own_settings(self) -> dict[str, str]:
        mkl = {"MKL": _MKL[0]} if self._brings_mkl else {}
        return mkl | ({"nvcc": toolchain.nvcc_version(self.environ)} if self._uses_cuda else {})

    def prepare(self, source: Path) -> None:
        self._require_compilers()
        if self._uses_cuda and not toolchain.find_nvcc(self.environ):
            raise OpwatchError(
                "nvcc is not on PATH or in CUDA_HOME, so PyTorch would silently be built without CUDA. "
                "Install the CUDA toolkit, or set USE_CUDA=0."
            )

    def tools(self, source: Path) -> list[str]:
        tools = [name for name in ("cmake", "ninja") if not self._has(name)]
        version = source / "version.txt"
        # Before 2.3, PyTorch does not compile against NumPy 2.
        if version.exists() and re.match(r"1\.|2\.[0-2]\.", version.read_text("utf-8")):
            tools.append("numpy<2")
        # Without MKL's finder, nothing would use these large packages.
        return [*tools, *_MKL] if self._brings_mkl and (source / "cmake/Modules/FindMKL.cmake").exists() else tools

    def tool_variables(self, tools: Tools) -> dict[str, str]:
        folders = {"CMAKE_INCLUDE_PATH": tools.folder / "include", "CMAKE_LIBRARY_PATH": tools.folder / "lib"}
        return {
            name: os.pathsep.join(filter(None, [self.environ.get(name), str(folder)]))
            for name, folder in folders.items()
        }

    def cached_compilers(self, launcher: str) -> dict[str, str]:
        """CMake's launchers are enough."""
        return {}

    def backend_options(self, source: Path) -> dict[str, list[str] | str]:
        return {"build-dir": BUILD_FOLDER} if BuildSystem.of(source).backend.startswith("scikit_build_core") else {}

    def restamp(self, source: Path, site: Path, old: str, new: str, tools: Tools, log: BuildLog) -> None:
        def restamped(text: str) -> str:
            return text.replace(old, new).replace(f"+git{old[:7]}", f"+git{new[:7]}")

        metadata = list(site.glob("torch-*.dist-info"))
        for path in [site / "torch/version.py", *(one / name for one in metadata for name in ("METADATA", "RECORD"))]:
            if path.exists():
                path.write_text(restamped(path.read_text("utf-8")), "utf-8")
        for folder in metadata:
            folder.rename(folder.with_name(restamped(folder.name)))
