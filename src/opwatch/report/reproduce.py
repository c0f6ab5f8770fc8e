"""The commands that reports print: to compare one case again, and to go on with a search."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from ..contract import envvars
from ..contract.facts import Tier
from ..contract.own_work import HARDWARE_CHOICES, THREAD_COUNTS
from ..model.case import Case
from ..project.project import Project
from ..system.credentials import known_secrets_in, variable_holding


def variables_for(project: Project) -> dict[str, str]:
    """The variables that a command needs, to measure as this process does. Any other might hold a secret."""
    # The operator suite sets the libraries' thread counts itself, from its own setting.
    names = (*([envvars.THREADS] if project.threads else THREAD_COUNTS), *HARDWARE_CHOICES, envvars.LARGE_MB)
    variables = {name: os.environ[name] for name in names if name in os.environ}
    if project.threads not in (None, 1):
        variables[envvars.THREADS] = str(project.threads)
    return variables


def exact_pattern(case: Case) -> str:
    """A value for --bench that selects this case alone."""
    return "^" + re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", case.name) + "$"


def bisect_from_source(project: Project, options: Sequence[str], repository: str, old: str, new: str) -> str:
    """`options` are those of the search that do not select the project."""
    words = ["opwatch", "bisect", old, new, *project.options_with_repo(repository), *options]
    return shell_line(words, variables_for(project))


def shell_line(words: Sequence[str], variables: Mapping[str, str]) -> str:
    """Each secret gives way to a shell variable. Until the user sets that, the shell refuses to run the command."""
    names: dict[str, str] = {}

    def placeholder(secret: str, name: str) -> str:
        if secret not in names:
            name = variable_holding(secret) or re.sub(r"[^A-Za-z\d]+", "_", name).strip("_").upper()
            name = name if name.isidentifier() else "SECRET"
            choices = (name, *(f"{name}_{number}" for number in range(2, len(names) + 2)))
            names[secret] = next(one for one in choices if one not in names.values())
        return f'"${{{names[secret]}:?}}"'

    def quoted(word: str) -> str:
        parts, done = [], 0
        for start, end, name in known_secrets_in(word):
            parts += [shlex.quote(word[done:start]) * (done < start), placeholder(word[start:end], name)]
            done = end
        return "".join(parts) + shlex.quote(word[done:]) * (done < len(word) or not parts)

    return " ".join([*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), *map(quoted, words)])


def command_for(case: Case, compare_command: Sequence[str], variables: Mapping[str, str] | None = None) -> str:
    pattern = exact_pattern(case)[1:-1]
    # Every tier includes the smallest.
    tier = [] if case.tier == Tier.SMOKE else ["--tier", case.tier]
    words = shell_line([*compare_command, *tier, "--bench"], variables or {})
    # Names are full of single quotes, so double quotes read better, wherever the shell leaves their text alone.
    is_safe_in_double_quotes = not re.search(r'["$`!]|\\\\', pattern)
    return f'{words} "^{pattern}$"' if is_safe_in_double_quotes else f"{words} {shlex.quote(f'^{pattern}$')}"
