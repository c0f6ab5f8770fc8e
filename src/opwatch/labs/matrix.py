"""Chooses the environments that two sides are compared in."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

from ..builds.configured import without_settings
from ..builds.targets import InterpreterTarget
from ..system.errors import OpwatchError
from ..system.hardware import Hardware
from ..system.python_versions import is_python_version
from .local import LocalLab
from .protocol import Lab, Sides


@dataclass(frozen=True)
class ChosenEnvironment:
    lab: Lab
    # None when both sides are interpreters.
    name: str | None
    # The command-line options that choose it again.
    options: tuple[str, ...] = ()

    def hardware(self) -> dict[str, str]:
        # A local lab is not asked for its machine, because that would register the machine with asv.
        found = asdict(Hardware.detect()) if isinstance(self.lab, LocalLab) else self.lab.machine().description
        return {field.name: str(found[field.name]) for field in fields(Hardware) if field.name in found}


def choose_environments(lab: Lab, sides: Sides, specifiers: Sequence[str] = ()) -> list[ChosenEnvironment]:
    """Every environment of the config's matrix, or those that asv's `-E` specifiers select."""
    plain = list(map(without_settings, sides))
    if all(isinstance(side, InterpreterTarget) for side in plain):
        # A file of requirements has been installed for the Python that they name.
        if specifiers and not any(side.made_from for side in plain if isinstance(side, InterpreterTarget)):
            raise OpwatchError("-E and --python choose where revisions are built, but both sides are interpreters.")
        return [ChosenEnvironment(lab, None)]
    if not specifiers:
        labs = lab.in_each_environment()
        return [_chosen(one, one.environment.name if len(labs) > 1 else None) for one in labs]

    in_matrix: list[str] = []
    # The matrix may need a Python that is not installed, which is one reason to name another.
    with contextlib.suppress(OpwatchError):
        in_matrix = [one.environment.name for one in lab.in_each_environment()]
    chosen: dict[str, ChosenEnvironment] = {}
    for specifier in specifiers:
        for one in _selected_by(lab, specifier, in_matrix):
            name = one.environment.name
            # asv finds an environment by its name only if it is in the matrix.
            chosen.setdefault(name, _chosen(one, name if name in in_matrix else specifier))
    return list(chosen.values())


def chosen_python(specifiers: Sequence[str]) -> str | None:
    """The first Python version that the specifiers name. It decides which releases can run."""
    versions = (specifier.partition(":")[2] for specifier in specifiers)
    return next(filter(is_python_version, versions), None)


def _chosen(lab: Lab, specifier: str | None) -> ChosenEnvironment:
    return ChosenEnvironment(lab, lab.environment.name, ("-E", specifier) if specifier else ())


def _selected_by(lab: Lab, specifier: str, in_matrix: Sequence[str]) -> Sequence[Lab]:
    try:
        return lab.in_each_environment([specifier])
    except OpwatchError as error:
        known = f" The config's matrix has {', '.join(in_matrix)}." if in_matrix else ""
        raise OpwatchError(f"-E {specifier}: {error}{known}") from error
