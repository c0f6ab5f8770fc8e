"""asv's environments, with public names for the parts that opwatch overrides or reads."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from asv import environment
from asv.plugins.virtualenv import Virtualenv

from .config_folder import paths_from


@dataclass(frozen=True)
class MatrixRow:
    """One combination from the config's `matrix`."""

    python: str
    requirements: Mapping[str, str] = field(default_factory=dict)
    # Keyed as in asv: ("build", NAME) for `env`, and ("nobuild", NAME) for `env_nobuild`.
    variables: Mapping[tuple[str, str], str] = field(default_factory=dict)

    def with_run_variable(self, name: str, value: str) -> "MatrixRow":
        return replace(self, variables={**self.variables, ("nobuild", name): value})


def matrix_rows(conf: Any, pythons: Sequence[str], chosen_explicitly: bool) -> list[MatrixRow]:
    rows = environment.iter_matrix("virtualenv", [str(python) for python in pythons], conf, chosen_explicitly)
    return [MatrixRow(*environment._parse_matrix_entries(row)) for row in rows]


def environment_name(row: MatrixRow) -> str:
    return str(environment.get_env_name("virtualenv", row.python, dict(row.requirements), dict(row.variables)))


def asv_environments(
    conf: Any, config_folder: Path, specifiers: Sequence[str] | None, verbose: bool = True
) -> list[Any]:
    """Those of the config's matrix, or those that `-E` specifiers select."""
    with paths_from(config_folder):
        return list(environment.get_environments(conf, specifiers, verbose))


def asv_variables(asv_environment: Any) -> dict[str, str]:
    """The ASV_* variables that asv passes to build commands and benchmarks."""
    return dict(asv_environment._global_env_vars)


def folder_of(asv_environment: Any) -> Path:
    return Path(asv_environment._path)


def forget_builds(asv_environment: Any) -> None:
    """Make asv build and install each commit again."""
    if folder_of(asv_environment).exists():
        shutil.rmtree(wheel_cache_of(asv_environment), ignore_errors=True)
        asv_environment._set_installed_commit_hash(None)


def wheel_cache_of(asv_environment: Any) -> Path:
    """It has a folder for each commit, with what its build commands left."""
    return Path(asv_environment._cache._path)


def wrap_builds(asv_environment: Any, wrapper: Callable[[Any, str, Path, Callable[[], None]], None]) -> None:
    """Where asv would run the build commands, `wrapper` gets its repo, the commit, the checkout, and what runs them."""
    build = asv_environment._build_project

    def wrapped(repo: Any, commit: str, build_dir: str) -> None:
        wrapper(repo, commit, Path(asv_environment._build_root), partial(build, repo, commit, build_dir))

    asv_environment._build_project = wrapped


class CustomVirtualenv(Virtualenv):
    """A virtualenv that asv names and keeps track of, but that a subclass creates in its own way."""

    def __init__(self, conf: Any, config_folder: Path, row: MatrixRow) -> None:
        # The base class reads these to work out its folder. Virtualenv's constructor is passed over,
        # because it looks for the interpreter only on PATH.
        self._python, self._requirements = row.python, dict(row.requirements)
        with paths_from(config_folder):
            environment.Environment.__init__(self, conf, row.python, self._requirements, dict(row.variables))

    @property
    def folder(self) -> Path:
        return Path(self._path)

    def set_up(self) -> None:
        """Create the virtualenv in `folder`. asv's `create` calls this if the virtualenv is missing."""
        raise NotImplementedError

    def _setup(self) -> None:
        self.set_up()


class ExistingInterpreter(environment.ExistingEnvironment):
    def __init__(self, conf: Any, config_folder: Path, row: MatrixRow) -> None:
        with paths_from(config_folder):
            super().__init__(conf, row.python, {}, dict(row.variables))

    @property
    def executable(self) -> str:
        return str(self._executable)
