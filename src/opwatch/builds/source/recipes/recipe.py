"""What a recipe says about its framework's build. Patterns are fnmatch's, in which * also matches a slash."""

import hashlib
import shutil
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from ....system.credentials import hide
from ....system.errors import OpwatchError
from .. import note_copies, toolchain
from ..backend import Tools
from ..build_log import BuildLog
from ..variables import SPEED_VARIABLES, build_variables

BUILD_FOLDER = "build"
_COMPILER_VARIABLES = (
    *("CC", "CXX", "AR", "CC_LD", "CXX_LD", "LDSHARED", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
)
CUDA_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDACXX", "CUDAHOSTCXX", "CUDAFLAGS", "NVCC", "NVCC_*_FLAGS")
PROJECT_FILES = (
    *("doc/*", "docs/*", "benchmarks/*", "examples/*", "test/*", "tests/*", "*.md", "*.rst"),
    *(".github/*", ".circleci/*", ".ci/*", ".mailmap", ".cirrus.star", "azure-*.yml"),
)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def chosen_variables(environ: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    """The compiler's variables and those that match, less any that change only a build's speed."""
    wanted = (*_COMPILER_VARIABLES, *patterns)
    return {
        name: hide(value)
        for name, value in sorted(environ.items())
        if matches(name, wanted) and not matches(name, SPEED_VARIABLES)
    }


class Recipe:
    # The folders whose Python files go into the wheel as they are. Each ends with a slash.
    packages: tuple[str, ...] = ()
    # Whether every module in a package is shipped without being listed anywhere, as with setuptools.
    ships_whole_packages = True
    # Files that take part in the build, although another rule might take them for harmless.
    build_scripts: tuple[str, ...] = ()
    # Files that take no part in the build, unless they turn out to be read, in the wheel or in Ninja's manifest.
    unused: tuple[str, ...] = PROJECT_FILES
    # The kinds of file whose edits the build tool follows to every object that they affect.
    tracked_suffixes: tuple[str, ...] = (".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".cuh", ".inc", ".S")
    uses_ninja = True
    # The smallest difference between two files' times that the build tool sees.
    clock_step_ns = 1
    # Where the build collects files for the wheel, and would keep some that are gone. These are git's pathspecs.
    staging: tuple[str, ...] = ()
    # The variables that change what is built, besides the compiler's.
    variables: tuple[str, ...] = ()

    def __init__(self, environ: Mapping[str, str]) -> None:
        """`environ` has the user's variables, from the shell and from the config's matrix."""
        self.environ = dict(environ)

    @cached_property
    def defaults(self) -> dict[str, str]:
        """Our variables, less those that the user has set."""
        return {name: value for name, value in self._defaults().items() if name not in self.environ}

    @cached_property
    def settings(self) -> dict[str, str]:
        """What is known to decide what a commit's build contains. Results are comparable only if these are the same."""
        compilers = {
            "C compiler": toolchain.compiler_version("CC", self.environ),
            "C++ compiler": toolchain.compiler_version("CXX", self.environ),
        }
        return compilers | self._own_settings() | chosen_variables(self.environ | self.defaults, self.variables)

    @cached_property
    def identity(self) -> str:
        """Objects and cached builds are reused only if this is the same."""
        contents = (
            self.settings,
            toolchain.fingerprint(self.environ),
            build_variables(self.environ),
            note_copies.VERSION,
        )
        return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]

    def _defaults(self) -> dict[str, str]:
        return {}

    def _own_settings(self) -> dict[str, str]:
        return {}

    def prepare(self, source: Path) -> None:
        """Make a new checkout ready to build, or refuse it."""

    def tools(self, source: Path) -> list[str]:
        """Requirements to install beside those that the commit declares."""
        return []

    def set_up_tools(self, tools: Tools, log: BuildLog) -> None:
        """Called once they are installed."""

    def tool_variables(self, tools: Tools) -> dict[str, str]:
        """Variables that lead the build to those tools."""
        return {}

    def cached_compilers(self, launcher: str) -> dict[str, str]:
        """Variables that send the compilers through a compiler cache."""
        return {
            name: toolchain.through_cache(launcher, toolchain.compiler_command(name, self.environ))
            for name in toolchain.DEFAULT_COMPILERS
        }

    def backend_options(self, source: Path) -> dict[str, list[str] | str]:
        return {}

    def complete(self, site: Path, tools: Tools) -> None:
        """Add what an installed wheel needs in order to run without the workspace."""

    def restamp(self, source: Path, site: Path, old: str, new: str, tools: Tools, log: BuildLog) -> None:
        """Make an installed wheel of the commit `old` report the version of `new`, which is checked out."""

    def _has(self, program: str) -> bool:
        return shutil.which(program, path=self.environ["PATH"]) is not None

    def _require_compilers(self) -> None:
        """Not a BuildError, since no commit is at fault and none would fare better."""
        for language, variable in (("C", "CC"), ("C++", "CXX")):
            if not self._has(program := toolchain.compiler_command(variable, self.environ)[0]):
                raise OpwatchError(
                    f"Building from source needs a {language} compiler, and `{program}` is not on PATH. "
                    f"Install one, or name it in {variable}."
                )
