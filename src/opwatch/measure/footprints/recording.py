"""Lists the code that each case runs in one build, and keeps the list for a search that is resumed."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ...builds.build import Build
from ...contract.messages import Watch
from ...model.case import Case
from ...model.footprint import CodeList
from ...model.measurement import CaseFailed, Failure
from ...system.files import write_atomically
from ..client import Worker
from ..discovery import describe_each
from ..options import WorkerOptions
from .outline import Outline
from .trees import ASV_FILES, Tree, import_path

_STORED = TypeAdapter[dict[str, CodeList] | None](dict[str, CodeList] | None)
# Raise this when the lists change their meaning, so that stored ones are not used.
_VERSION = 2
_MOST_STORED = 64


def cached(folder: Path, key: object, make: Callable[[], dict[str, CodeList] | None]) -> dict[str, CodeList] | None:
    """Only the newest lists are kept."""
    path = folder / f"{hashlib.sha256(repr((_VERSION, key)).encode()).hexdigest()[:16]}.json"
    with contextlib.suppress(FileNotFoundError, ValidationError):
        return _STORED.validate_json(path.read_bytes())
    lists = make()
    write_atomically(path, _STORED.dump_json(lists), durable=False)
    for old in sorted(folder.glob("*.json"), key=lambda one: one.stat().st_mtime)[:-_MOST_STORED]:
        old.unlink()
    return lists


def list_code(build: Build, cases: Sequence[Case], options: WorkerOptions, package: str) -> dict[str, CodeList] | None:
    """By the name of each case that runs. None if the build has no such package."""
    if build.root is None or not (tree := Tree(build.root)).has_package(package):
        return None
    with Worker(build, options) as worker:
        # A case's place in its grid of parameters may differ from build to build.
        (suite,), wanted = describe_each([worker], options.benchmark_dir), set(cases)
        own = [] if isinstance(suite, Failure) else [case for case in suite.cases if case in wanted]
        traced = _trace_each(worker, own, Watch(root=str(build.root), unseen=ASV_FILES, lists_code=True))
    files = {file for code in traced.values() for file in code.functions if import_path(file).startswith(package)}
    outlines = {file: Outline.of_any(tree.read(file)) for file in files}
    return {name: _in_terms_of_sources(code, outlines) for name, code in traced.items()}


def _in_terms_of_sources(code: CodeList, outlines: Mapping[str, Outline]) -> CodeList:
    """A function may know a constant under another name, or use one that is computed from it."""
    functions = {import_path(file): names for file, names in code.functions.items() if file in outlines}
    names = code.names.union(*(outlines[file].with_sources(code.names) for file in code.functions if file in outlines))
    return CodeList(functions=functions, names=names, is_partial=code.is_partial)


def _trace_each(worker: Worker, cases: Sequence[Case], watch: Watch) -> dict[str, CodeList]:
    by_setup = defaultdict(list)
    for case in cases:
        by_setup[case.setup_key].append(case)
    lists = {}
    for sharing in by_setup.values():
        by_pass: dict[object, CodeList | None] = {}
        so_far = CodeList(functions={}, names=frozenset())
        # An operator's metrics run the same code, so one trace serves each pass. The backward pass comes last,
        # because it depends on the forward pass and on the setup that they share.
        for case in sorted(sharing, key=lambda case: (case.pass_ == "backward", not case.is_timing)):
            if case.pass_ not in by_pass:
                traced = _trace(worker, case, watch)
                so_far = so_far.joined_with(traced) if traced else so_far
                by_pass[case.pass_] = traced and so_far
            if found := by_pass[case.pass_]:
                lists[case.name] = found
    return lists


def _trace(worker: Worker, case: Case, watch: Watch) -> CodeList | None:
    try:
        worker.open(case, watch)
        worker.start_tracing()
        traced = worker.finish_tracing()
        worker.close_case()
    except CaseFailed as error:
        return _trace(worker, case, watch) if error.deserves_retry else None
    functions = {file: frozenset(names) for file, names in traced.code.items()}
    # Nothing has changed, so only work out of the tracer's sight can make a case affected.
    is_partial = traced.is_affected or case.benchmark.setup_cache_key is not None
    return CodeList(functions=functions, names=frozenset(traced.names), is_partial=is_partial)
