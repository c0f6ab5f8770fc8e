"""pytest files with benchmarks. pytest collects them once in the worker's parent, and each child runs one test."""

from __future__ import annotations

import ast
import hashlib
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from ..._contract import envvars
from ..._contract.messages import BrokenModule
from ..._contract.own_work import BENCHMARK_FIXTURES
from ..folder import enter_folder, files_for
from ..imports import ImportWatch
from ..work import Work, WorkFailed, close_input, reporting_failures
from .protocol import Listed, Timed, module_of
from .pytest_fixture import BenchmarkFixture

# A config's own options turn on coverage, other processes and time limits, all of which would spoil a timing.
_OPTIONS = (
    *("-s", "--assert=plain", "--tb=short", "--color=no", "-o", "addopts=", "-o", "required_plugins="),
    *(f"-o{name}=false" for name in ("strict", "strict_config", "strict_markers", "log_cli")),
    *(f"-pno:{name}" for name in ("benchmark", "codspeed", "timeout", "faulthandler", "warnings", "randomly")),
    *(f"-pno:{name}" for name in ("pytest_cov", "sugar", "unraisableexception", "threadexception")),
)
# A conftest.py may ask these whether benchmarks are wanted.
_FLAGS = {"--benchmark-only": True, "--benchmark-enable": True, "--codspeed": True}
_FLAGS.update({"--benchmark-skip": False, "--benchmark-disable": False})
_TEST_MODULE = re.compile(r"conftest|tests?|test_\w*|\w*_test|bench\w*")


class PytestSuite:
    """It is also the plugin that pytest is given."""

    def __init__(self, work: Work) -> None:
        self.benchmarks: list[Listed] = []
        self.broken: list[BrokenModule] = []
        self._work = work
        self._skipped_files: dict[str, str] = {}
        self._reports: list[Any] = []
        self._measure: Callable[[Timed], tuple[Any, float]] = _call_once
        private, self._folder = os.getcwd(), files_for(work).folder
        sys.path += filter(None, [os.environ.get(envvars.PYTEST)])
        sys.meta_path.insert(0, _BuildFirst(work, self._folder))
        self._imports = ImportWatch(work)
        self._imports.install()
        close_input()
        enter_folder(work, self._folder)
        try:
            with reporting_failures():
                self._items = {item.nodeid: item for item in self._collect() if _is_benchmark(item)}
        finally:
            os.chdir(private)
        self.benchmarks += [Listed(name, name.partition("::")[0], _version(one)) for name, one in self._items.items()]

    def run(self, name: str, measure: Callable[[Timed], tuple[Any, float]]) -> None:
        if name in self._skipped_files:
            raise NotImplementedError(self._skipped_files[name])
        was_measured = False

        def measure_and_note(timed: Timed) -> tuple[Any, float]:
            nonlocal was_measured
            found, was_measured = measure(timed), True
            return found

        self._imports.seed_again()
        report = self._run_test(name, measure_and_note)
        if report and was_measured:
            # Its assertions may count on fewer calls than were timed.
            report = self._run_test(name, _call_once)
        if report and report.failed:
            raise WorkFailed(_reason(report), report.longreprtext)
        if not was_measured:
            raise NotImplementedError(_reason(report) if report else "the test never calls the benchmark fixture")

    def _run_test(self, name: str, measure: Callable[[Timed], tuple[Any, float]]) -> Any:
        """The report of the first phase that did not pass, if any."""
        item, self._measure, self._reports = self._items[name], measure, []
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return next((report for report in self._reports if not report.passed), None)

    def _collect(self) -> list[Any]:
        pytest, work = importlib.import_module("pytest"), self._work
        arguments = [f"--rootdir={self._folder}", *_OPTIONS, *work.arguments, *work.test_files]
        # pytest.main would end the session before it returns, and these two steps have no public name.
        config = importlib.import_module("_pytest.config")._prepareconfig(arguments, [self, _fixtures(pytest, self)])
        config._do_configure()
        # A conftest.py may have hooks for the plugins that were left out.
        config.pluginmanager.check_pending = lambda: None
        session = pytest.Session.from_config(config)
        config.hook.pytest_sessionstart(session=session)
        try:
            config.hook.pytest_collection(session=session)
        except pytest.UsageError:
            # A test that was named is not found if its file fails.
            if not self.broken:
                raise
        return list(session.items)

    # pytest's hooks.

    def pytest_addoption(self, parser: Any) -> None:
        for flag, default in _FLAGS.items():
            parser.addoption(flag, action="store_true", default=default)

    def pytest_collectreport(self, report: Any) -> None:
        file = report.nodeid.partition("::")[0]
        if report.failed:
            print(report.longreprtext, file=sys.stderr)
            self.broken.append(BrokenModule(module_of(file), os.path.join(self._work.folder, file), _reason(report)))
        elif report.skipped:
            self._skipped_files[file] = _reason(report)
            self.benchmarks.append(Listed(file, file, ""))

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports.append(report)

    def fixture_for(self, item: Any) -> BenchmarkFixture:
        return BenchmarkFixture(item, self._measure)


def _fixtures(pytest: Any, suite: PytestSuite) -> object:
    class Fixtures:
        @pytest.fixture
        def benchmark(self, request: Any) -> BenchmarkFixture:
            return suite.fixture_for(request.node)

        @pytest.fixture
        def codspeed_benchmark(self, benchmark: BenchmarkFixture) -> BenchmarkFixture:
            return benchmark

        @pytest.hookimpl(hookwrapper=True)
        def pytest_pyfunc_call(self, pyfuncitem: Any) -> Iterator[None]:
            """pytest-codspeed times the whole of a test that has the mark and not the fixture."""
            test = pyfuncitem.obj
            if not _takes_fixture(pyfuncitem) and not inspect.iscoroutinefunction(test):
                pyfuncitem.obj = lambda **fixtures: suite.fixture_for(pyfuncitem)(partial(test, **fixtures))
            yield
            pyfuncitem.obj = test

    return Fixtures()


class _BuildFirst:
    """pytest puts the user's folders first on the import path, where a checkout would hide the code under test.

    Tests that lie inside the package still come from the checkout, so that both sides run the same ones.
    """

    def __init__(self, work: Work, folder: str) -> None:
        self._packages, self._import_path = work.packages, list(sys.path)
        self._test_folders: dict[str, str] = {}
        for parts in (Path(file.partition("::")[0]).parts[:-1] for file in work.test_files):
            start = next((index for index, part in enumerate(parts) if part in work.packages), len(parts))
            for end in range(start + 1, len(parts) + 1):
                self._test_folders[".".join(parts[start:end])] = os.path.join(folder, *parts[:end])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if parent in self._test_folders and _TEST_MODULE.fullmatch(last):
            return PathFinder.find_spec(name, [self._test_folders[parent]])
        return PathFinder.find_spec(name, self._import_path) if name in self._packages else None


def _call_once(timed: Timed) -> tuple[Any, float]:
    arguments, keywords = timed.before_each() if timed.before_each else (timed.arguments, timed.keywords)
    result = timed.function(*arguments, **keywords)
    if timed.after_each:
        timed.after_each(*arguments, **keywords)
    return result, 0.0


def _takes_fixture(item: Any) -> bool:
    return not set(BENCHMARK_FIXTURES).isdisjoint(getattr(item, "fixturenames", ()))


def _is_benchmark(item: Any) -> bool:
    return _takes_fixture(item) or any(map(item.get_closest_marker, BENCHMARK_FIXTURES))


def _reason(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return re.sub("^Skipped: ", "", report.longrepr[-1])
    if hasattr(report, "wasxfail"):
        return "it is expected to fail"
    lines = report.longreprtext.strip().splitlines() or ["it failed"]
    errors = [line[1:].strip() for line in lines if re.match(r"E {3,}\S", line)]
    return str(next(reversed(errors), lines[-1])).rpartition(f".{WorkFailed.__name__}: ")[2]


def _version(item: Any) -> str:
    """A digest of its file without the other tests, and of its fixtures. So a new test ends no series."""
    own = getattr(item, "originalname", item.name)
    texts = [text for name, text in _parts_of(str(item.fspath)) if name in (None, own)]
    for definitions in getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).values():
        with suppress(OSError, TypeError):
            texts += [_source_of(one.func) for one in definitions if one.baseid or "conftest" in one.func.__module__]
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]


_source_of = lru_cache(maxsize=None)(inspect.getsource)


@lru_cache(maxsize=None)  # noqa: UP033 - a worker may run on Python 3.8
def _parts_of(file: str) -> list[tuple[str | None, str]]:
    """The text of each statement but the imports, with its name if it is a test."""
    source = Path(file).read_bytes()
    lines = source.decode(errors="replace").splitlines()
    parts: list[tuple[str | None, str]] = []
    pending: list[Any] = ast.parse(source).body
    for node in pending:
        if isinstance(node, ast.ClassDef) and node.name.startswith("Test"):
            pending += [*node.decorator_list, *node.body]
        elif not isinstance(node, (ast.Import, ast.ImportFrom)):
            first = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])
            name = getattr(node, "name", "")
            parts.append((name if name.startswith("test") else None, "\n".join(lines[first - 1 : node.end_lineno])))
    return parts
