"""The environment variables that a build may depend on: any, since its scripts can read any, but those known not to."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from ...system.console import say
from ...system.credentials import hide
from ...system.files import write_atomically
from ...system.secret_patterns import is_secret

# These change how long a build takes, and not what it makes.
SPEED_VARIABLES = ("*_LAUNCHER", "*_PARALLEL_LEVEL", "USE_CCACHE", "CUPY_NUM_*", "MAX_JOBS", "CCACHE_*", "SCCACHE_*")
_WITHOUT_EFFECT = (
    *SPEED_VARIABLES,
    # The shell, the terminal and the login.
    *("_", "PWD", "OLDPWD", "SHLVL", "PS1", "TERM", "TERM_*", "COLORTERM", "COLUMNS", "LINES", "LS_COLORS", "*_COLOR"),
    *("TMUX*", "STY", "WINDOW", "WINDOWID", "DISPLAY", "WAYLAND_*", "XAUTHORITY", "XDG_*", "DBUS_*", "SSH_*", "GPG_*"),
    *("VSCODE_*", "GNOME_*", "ITERM_*", "KITTY_*", "WT_*", "WSL_*", "HOSTNAME", "TMPDIR", "*_proxy", "*_PROXY"),
    # What differs between the jobs of a CI service or a cluster.
    *("GITHUB_*", "RUNNER_*", "ACTIONS_*", "CI_*", "GITLAB_*", "BUILDKITE_*", "CIRCLE_*", "JENKINS_*", "SLURM_*"),
    *("BUILD_ID", "BUILD_NUMBER", "BUILD_TAG", "BUILD_URL", "INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_*", "DASK_*"),
    # How things are measured or fetched. NumPy's options are among its recipe's settings.
    *("OPWATCH_*", "ASV_*", "*_NUM_THREADS", "PYTEST_*", "PYTHONUNBUFFERED", "GIT_CONFIG_*", "GIT_ASKPASS"),
)


def build_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """A digest of each. A build is reused only if all are the same. A new token changes none."""
    return {
        name: hashlib.sha256(ascii(hide(value) if "://" in value else value).encode()).hexdigest()[:12]
        for name, value in sorted(environ.items())
        if not any(fnmatchcase(name, pattern) for pattern in _WITHOUT_EFFECT) and not is_secret(name, value)
    }


def note_variables(record: Path, environ: Mapping[str, str], on_change: Callable[[], None] = lambda: None) -> None:
    """If they are not those that were last noted in this file, the user is told which differ."""
    now, before = build_variables(environ), None
    with suppress(OSError, ValueError, TypeError):
        before = dict(json.loads(record.read_bytes()))
    if before is not None and before != now:
        names = sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name))
        say(f"The last build is not reused, because it may depend on {', '.join(names)}, which changed.")
    if before != now:
        on_change()
        write_atomically(record, json.dumps(now))
