"""`opwatch.compare` and `opwatch.bisect`.

They run the command in a process of its own. A run locks a project, sets variables and handles signals, and none of
that should happen to a caller's program or notebook.
"""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..model.base import Record
from ..model.comparison_report import ComparisonReport
from ..model.steps import SearchReport
from ..system.errors import OpwatchError

Side = str | os.PathLike[str]
_Report = TypeVar("_Report", bound=Record)
# The working folder may be the source of a package that opwatch itself imports, such as NumPy.
_PROGRAM = "import sys; sys.path[:] = filter(None, sys.path); from opwatch.cli import main; main()"
_LINES_OF_AN_ERROR = 20


def compare(
    base: Side, head: Side, *, script: Side | None = None, quiet: bool = False, **options: Any
) -> ComparisonReport:
    """Check whether `head` is slower than `base`, as `opwatch compare` does, and return what its `--json` writes.

    Any option of the command is a keyword, as in `factor=1.1` or `with_=["scipy"]`. A slowdown is a result, and no
    error: see `exit_code` and `cases`. If there is no report, it raises OpwatchError.
    """
    return _report_of("compare", (base, head), {"script": script, **options}, quiet, ComparisonReport)


def bisect(good: Side, bad: Side, *, script: Side | None = None, quiet: bool = False, **options: Any) -> SearchReport:
    """Find the package, release or commit behind a change, as `opwatch bisect` does. The rest is as in `compare`."""
    return _report_of("bisect", (good, bad), {"script": script, **options}, quiet, SearchReport)


def _report_of(
    command: str, sides: Sequence[Side], options: Mapping[str, Any], quiet: bool, kind: type[_Report]
) -> _Report:
    with tempfile.TemporaryDirectory(prefix="opwatch-report-") as folder:
        file = Path(options.get("json") or Path(folder, "report.json"))
        flags = [word for name, value in {**options, "json": file}.items() for word in _flags(name, value)]
        before = file.stat().st_mtime_ns if file.exists() else None
        said = _run([command, *flags, "--", *map(str, sides)], quiet)
        if not file.exists() or not file.stat().st_size or file.stat().st_mtime_ns == before:
            raise OpwatchError(said)
        return kind.model_validate_json(file.read_bytes())


def _flags(name: str, value: Any) -> list[str]:
    if callable(value):
        raise OpwatchError(f'`{name}` takes text, such as "model.py:step". To time a callable, use `opwatch.versus`.')
    flag = f"--{name.strip('_').replace('_', '-')}"
    if value is None or isinstance(value, bool):
        return [flag] * bool(value)
    if isinstance(value, Mapping):
        return [f"{flag}={key}={one}" for key, one in value.items()]
    if isinstance(value, list | tuple):
        return [f"{flag}={one}" for one in value]
    return [f"{flag}={shlex.quote(os.fspath(value)) if name == 'script' and isinstance(value, os.PathLike) else value}"]


def _run(arguments: Sequence[str], quiet: bool) -> str:
    """Returns the last that it has said. Its messages go through Python's own stream, where a notebook sees them."""
    last_lines: deque[str] = deque(maxlen=_LINES_OF_AN_ERROR)
    with subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        assert process.stderr is not None
        try:
            for line in process.stderr:
                last_lines.append(line)
                if not quiet:
                    sys.stderr.write(line)
        except BaseException:
            # It stops its workers and gives up its lock.
            process.send_signal(signal.SIGTERM)
            process.communicate()
            raise
    return "".join(last_lines).strip() or f"opwatch {arguments[0]} ended with exit code {process.returncode}."
