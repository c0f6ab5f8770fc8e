"""Turns a notebook, or a script with IPython's commands in it, into plain Python."""

import ast
import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ..system.errors import OpwatchError
from ..system.files import require_size

# Its outputs may be large.
_MAX_NOTEBOOK_MB = 100
_TIMING_OPTIONS = r"(?: +-[nrp] ?\d+| +-[qo])*"
_TIMING = re.compile(rf"^([ \t]*(?:[\w, ]+= *)?)%(timeit|time){_TIMING_OPTIONS} +(.+)$", re.MULTILINE)
_CELL_COMMAND = re.compile(rf"(?:\s|#.*\n)*%%(timeit|time|capture)\b{_TIMING_OPTIONS} *(.*)\n?")
_VARIABLE = re.compile(r"^([ \t]*)%env +(\w+)[= ](.*)$", re.MULTILINE)
# These install packages, which the sides decide, or only change or print what the notebook shows.
_NO_PART_OF_THE_WORK = re.compile(
    r"^([ \t]*)(?:[%!] *(?:uv +|python3? +-m +|\{sys\.executable\} +-m +)?(?:pip3?|conda|mamba)"
    r"|%(?:matplotlib|config|load_ext|reload_ext|autoreload|watermark)|! *(?:nvidia-smi|lscpu|ls|python3? +--version))"
    r"(?:[ \t].*)?$",
    re.MULTILINE,
)


class _Cell(BaseModel):
    cell_type: str
    source: str | list[str]


class _Notebook(BaseModel):
    cells: list[_Cell]


def notebook_source(path: Path) -> str:
    """Its code cells, in order."""
    require_size(path, _MAX_NOTEBOOK_MB)
    try:
        notebook = _Notebook.model_validate_json(path.read_text("utf-8-sig"))
    except (ValidationError, UnicodeError) as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise OpwatchError(f"{path} is not a notebook of format 4: {reason}.") from None
    cells = ["".join(cell.source) for cell in notebook.cells if cell.cell_type == "code"]
    source = "\n".join(map(_cell_as_python, cells))
    # IPython has this name built in.
    return "from builtins import print as display\n" * bool(re.search(r"\bdisplay\(", source)) + source


def as_python(source: str) -> str:
    """What is Python already stays as it is, since a line of a string or a formula may start with `%` too."""
    try:
        ast.parse(source)
    except SyntaxError:
        source = _TIMING.sub(lambda found: found[1] + _timed(found[2], found[3]), source)
        source = _VARIABLE.sub(lambda found: f"{found[1]}__import__('os').environ[{found[2]!r}] = {found[3]!r}", source)
        return _NO_PART_OF_THE_WORK.sub(lambda found: f"{found[1]}pass" * bool(found[1]), source)
    except (ValueError, RecursionError):
        pass  # It is reported when the whole is parsed.
    return source


def _cell_as_python(cell: str) -> str:
    if not (found := _CELL_COMMAND.match(cell)):
        return as_python(cell)
    body = as_python(cell[found.end() :])
    return _timed(found[1], body, setup=found[2])


def _timed(command: str, statement: str, setup: str = "") -> str:
    if command != "timeit":
        return statement
    return f"__import__('timeit').Timer({statement!r}, {setup!r}, globals={{**globals(), **locals()}}).autorange()"
