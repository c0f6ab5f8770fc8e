"""Reads the values of `--kernel`, without running the files."""

import ast
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..contract.sweep import Kernel
from ..project.frameworks import topmost_framework
from ..system.errors import OpwatchError
from ..system.files import MAX_EDITED_MB, require_size


def kernels_named(texts: Sequence[str]) -> list[Kernel]:
    """Each is labelled with its function's name, and where two share that, with its file too."""
    named = {text: _file_and_function(text) for text in texts}
    counts = Counter(function for _, function in named.values())
    return [
        Kernel(str(file), function, function if counts[function] == 1 else text)
        for text, (file, function) in named.items()
    ]


def framework_of_kernels(kernels: Sequence[Kernel], candidates: Sequence[str] = ()) -> str | None:
    """The one that their files import. Of several, one of the candidates is preferred."""
    imported = {name.partition(".")[0] for kernel in kernels for name in _imports(Path(kernel.file))}
    return topmost_framework(imported.intersection(candidates)) or topmost_framework(imported)


def _file_and_function(text: str) -> tuple[Path, str]:
    file, _, function = text.rpartition(":")
    if not file or not all(map(str.isidentifier, function.split("."))):
        raise OpwatchError(f"--kernel '{text}' must be FILE:FUNCTION, such as norm.py:rms_norm.")
    path = Path(os.path.expanduser(file)).resolve()
    if not path.is_file() or path.suffix != ".py":
        raise OpwatchError(f"There is no Python file {file}.")
    require_size(path, MAX_EDITED_MB)
    return path, function


def _imports(file: Path) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes(), str(file))))
    except (SyntaxError, ValueError) as error:
        raise OpwatchError(f"{file} is not Python source: {error}.") from None
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return plain + [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
