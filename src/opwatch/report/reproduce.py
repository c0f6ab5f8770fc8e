"""The command that compares one case again."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from ..model.case import Case
from ..project.project import Project

# Only variables that are known to change timings are repeated, because any other might hold a secret.
_HARDWARE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "NPY_DISABLE_CPU_FEATURES", "ATEN_CPU_CAPABILITY", "OPENBLAS_CORETYPE")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def variables_for(project: Project) -> dict[str, str]:
    """The variables that a command needs, to measure as this process does."""
    # The operator suite sets the libraries' thread counts itself, from its own setting.
    names = (*(["OPWATCH_THREADS"] if project.framework else _THREAD_VARIABLES), *_HARDWARE_VARIABLES)
    variables = {name: os.environ[name] for name in names if name in os.environ}
    if project.framework and project.settings.threads != 1:
        variables["OPWATCH_THREADS"] = str(project.settings.threads)
    return variables


def command_for(case: Case, compare_command: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    pattern = re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", case.name)
    assignments = [f"{name}={shlex.quote(value)}" for name, value in (variables or {}).items()]
    words = " ".join([*assignments, shlex.join([*compare_command, "--tier", case.tier, "--bench"])])
    # Names are full of single quotes, so double quotes read better, wherever the shell leaves their text alone.
    is_safe_in_double_quotes = not re.search(r'["$`!]|\\\\', pattern)
    return f'{words} "^{pattern}$"' if is_safe_in_double_quotes else f"{words} {shlex.quote(f'^{pattern}$')}"
