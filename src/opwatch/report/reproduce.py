"""The command that compares one case again."""

import re
import shlex
from collections.abc import Sequence

from ..model.case import Case


def command_for(case: Case, compare_command: Sequence[str]) -> str:
    pattern = re.sub(r"([\\.^$*+?{}\[\]|()])", r"\\\1", case.name)
    words = shlex.join([*compare_command, "--tier", case.tier, "--bench"])
    # Names are full of single quotes, so double quotes read better, wherever the shell leaves their text alone.
    is_safe_in_double_quotes = not re.search(r'["$`!]|\\\\', pattern)
    return f'{words} "^{pattern}$"' if is_safe_in_double_quotes else f"{words} {shlex.quote(f'^{pattern}$')}"
