"""The kinds of environment, behind one protocol."""

import os
from collections.abc import Sequence

from ...asv_compat.environments import MatrixRow, asv_environments, matrix_rows
from ...project.config_secrets import take_secrets_out_of_matrix
from ...project.project import Project
from ...system.errors import OpwatchError
from .asv_managed import AsvManagedEnvironment
from .installed import InstalledEnvironment
from .layered import LayeredEnvironment
from .library import LibraryEnvironment
from .protocol import Environment
from .resolved import ResolvedEnvironment

OperatorEnvironment = LayeredEnvironment | InstalledEnvironment


def open_environments(project: Project, specifiers: Sequence[str] | None = None) -> Sequence[Environment]:
    """The environments of the config's matrix, or those that asv's `-E` specifiers select."""
    if project.framework:
        return operator_environments(project, specifiers)
    take_secrets_out_of_matrix(project.conf)
    if project.is_any_package:
        return _resolved_environments(project, specifiers)
    of_asv = asv_environments(project.conf, project.config_folder, specifiers)
    found = [AsvManagedEnvironment(project, one) for one in of_asv]
    _require_any(found)
    return found


def operator_environments(project: Project, specifiers: Sequence[str] | None) -> list[OperatorEnvironment]:
    """For the operator suite. These are also asv environments, so that asv's own commands can use them."""
    conf = project.conf
    if conf.environment_type != "virtualenv":
        raise OpwatchError(f"The operator suite needs environment_type virtualenv, not {conf.environment_type}.")
    take_secrets_out_of_matrix(conf)

    def with_threads(row: MatrixRow) -> MatrixRow:
        # asv puts variables in the environment's name, so each thread count gets its own series.
        return row.with_run_variable("threads", str(project.settings.threads))

    def from_matrix(python: str = "") -> list[LayeredEnvironment]:
        rows = matrix_rows(conf, [python] if python else conf.pythons, chosen_explicitly=bool(python))
        layered = LibraryEnvironment if project.is_library else LayeredEnvironment
        return [layered(project, with_threads(row)) for row in rows]

    found: list[OperatorEnvironment] = []
    for specifier in specifiers or ["virtualenv"]:
        kind, _, python = specifier.partition(":")
        if kind == "existing" or python == "same" or (not kind and os.sep in python):
            found.append(InstalledEnvironment(project, with_threads(MatrixRow(python or "same"))))
        elif kind in ("", "virtualenv"):
            found += from_matrix(python)
        else:
            found += [one for one in from_matrix() if one.name == specifier]
    _require_any(found)
    return found


def _resolved_environments(project: Project, specifiers: Sequence[str] | None) -> list[ResolvedEnvironment]:
    found: list[ResolvedEnvironment] = []
    for specifier in specifiers or [":"]:
        python = specifier.partition(":")[2]
        rows = matrix_rows(project.conf, [python] if python else project.conf.pythons, chosen_explicitly=bool(python))
        environments = (ResolvedEnvironment(project, row) for row in rows)
        found += [one for one in environments if ":" in specifier or specifier in (one.name, "virtualenv")]
    _require_any(found)
    return found


def _require_any(environments: Sequence[Environment]) -> None:
    if not environments:
        raise OpwatchError("No environment can be made: check `pythons` and `environment_type` in the config.")
