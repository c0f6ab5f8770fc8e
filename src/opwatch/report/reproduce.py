"""The commands that reports print: to compare one case again, and to go on with a search."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from ..model.case import Case
from ..project.project import Project
from ..system.credentials import hide

# Only variables that are known to change timings are repeated, because any other might hold a secret.
_HARDWARE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "NPY_DISABLE_CPU_FEATURES", "ATEN_CPU_CAPABILITY", "OPENBLAS_CORETYPE")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def variables_for(project: Project) -> dict[str, str]:
    """The variables that a command needs, to measure as this process does."""
    # The operator suite sets the libraries' thread counts itself, from its own setting.
    names = (*(["OPWATCH_THREADS"] if project.threads else _THREAD_VARIABLES), *_HARDWARE_VARIABLES, "OPWATCH_LARGE_MB")
    variables = {name: os.environ[name] for name in names if name in os.environ}
    if project.threads not in (None, 1):
        variables["OPWATCH_THREADS"] = str(project.threads)
    return variables


def exact_pattern(case: Case) -> str:
    """A value for --bench that selects this case alone."""
    return "^" + re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", case.name) + "$"


def bisect_from_source(project: Project, options: Sequence[str], repository: str, old: str, new: str) -> str:
    """`options` are those of the search that do not select the project."""
    words = ["opwatch", "bisect", old, new, *project.options_with_repo(repository), *options]
    # A package's URL may hold a token. Any other word is the user's text, and must stay as it is.
    words = [hide(word) if before == "--with" else word for before, word in zip(["", *words], words, strict=False)]
    return _shell_line(words, variables_for(project))


def _shell_line(words: Sequence[str], variables: Mapping[str, str]) -> str:
    return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), shlex.join(words)])


def command_for(case: Case, compare_command: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    pattern = exact_pattern(case)[1:-1]
    words = _shell_line([*compare_command, "--tier", case.tier, "--bench"], variables or {})
    # Names are full of single quotes, so double quotes read better, wherever the shell leaves their text alone.
    is_safe_in_double_quotes = not re.search(r'["$`!]|\\\\', pattern)
    return f'{words} "^{pattern}$"' if is_safe_in_double_quotes else f"{words} {shlex.quote(f'^{pattern}$')}"
