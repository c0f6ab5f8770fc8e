"""Finds the pytest files that hold benchmarks. Only those are collected, so other tests need none of their packages."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..contract.own_work import BENCHMARK_FIXTURES

_CONFIGS = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py")
_NOT_SOURCES = ("build", "dist", "node_modules", "site-packages", "__pycache__")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def root_of(path: Path) -> Path:
    """The folder that pytest would be run in."""
    start = path if path.is_dir() else path.parent
    for folder in (start, *start.parents):
        if any(os.path.exists(folder / name) for name in (*_CONFIGS, ".git")):
            return folder
    return start


def benchmark_files(path: Path) -> list[Path]:
    """The file itself if it has a benchmark, or else those in the folder."""
    return [file for file in (_python_files(path) if path.is_dir() else [path]) if benchmarks_in(file)]


def benchmarks_in(file: Path) -> list[str]:
    """The names of its tests that have the mark or the fixture, which may come through a fixture of the user's."""
    if not re.search(rb"def (test|bench)", source := file.read_bytes()):
        return []
    own = [one for text in (*map(Path.read_bytes, conftests_for(file)), source) for one in _functions_in(text)]
    fixtures = set(BENCHMARK_FIXTURES)
    while more := {one.name for one in own if _is_fixture(one) and _takes(one, fixtures)} - fixtures:
        fixtures |= more
    is_marked = re.search(rb"\bmark\.(codspeed_)?benchmark\b", source)
    tests = (one for one in _functions_in(source) if one.name.startswith(("test", "bench")) and not _is_fixture(one))
    has_pytest = b"pytest" in source or re.fullmatch(r"test_.*|.*_test", file.stem)
    return [
        one.name
        for one in tests
        if (is_marked or _takes(one, fixtures)) and (has_pytest or one.name.startswith("test"))
    ]


def conftests_for(file: Path) -> list[Path]:
    root = root_of(file)
    return [one for folder in file.parents if folder.is_relative_to(root) if (one := folder / "conftest.py").is_file()]


def import_mode_options(root: Path) -> list[str]:
    """The config's `addopts` are dropped, but without this one its tests may not be found."""
    texts = ((root / name).read_bytes() for name in _CONFIGS if (root / name).is_file())
    found = next(filter(None, (re.search(rb"--import-mode\W+(importlib|append)", text) for text in texts)), None)
    return [f"--import-mode={found[1].decode()}"] if found else []


def _python_files(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(
            name
            for name in folders
            if name not in _NOT_SOURCES and not name.startswith(".")
            if not any(os.path.exists(Path(folder, name, marker)) for marker in ("pyvenv.cfg", "conda-meta", ".git"))
        )
        yield from (file for name in sorted(names) if name.endswith(".py") and (file := Path(folder, name)).is_file())


def _functions_in(source: bytes) -> list[_Function]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, _Function)]
    except (SyntaxError, ValueError, RecursionError):
        # A file of benchmarks that is broken must be reported by pytest, and not be left out.
        stand_ins = re.findall(rb"def (test\w*)\([^)]*\bbenchmark\b", source)
        return _functions_in(b"\n".join(b"def %s(benchmark): pass" % name for name in stand_ins))


def _is_fixture(function: _Function) -> bool:
    return any("fixture" in ast.unparse(one).partition("(")[0].rpartition(".")[2:] for one in function.decorator_list)


def _takes(function: _Function, fixtures: set[str]) -> bool:
    return any(one.arg in fixtures for one in (*function.args.args, *function.args.kwonlyargs))
