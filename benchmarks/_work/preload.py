"""Does the imports at the top of the user's code in the worker's parent, so that its children need not."""

from __future__ import annotations

import gc
import os
from dataclasses import dataclass
from time import perf_counter

from .folder import fresh_files, look_like_script
from .imports import ImportWatch
from .pages import note_code_pages
from .side_setup import run_early_setup
from .work import Work, WorkFailed, reporting_failures


@dataclass(frozen=True)
class Preloaded:
    seconds: float
    pid: int
    # Why an import failed. A second attempt would often give a misleading error.
    failure: WorkFailed | None
    # Whether the imports have made files, which a run in a fresh view would miss.
    made_files: bool

    @property
    def serves_a_script(self) -> bool:
        """The host forks a process after its imports only if they have left no thread or process running."""
        return self.pid != os.getpid() and not self.failure and not self.made_files


_preloaded: Preloaded | None = None


def preload(work: Work) -> Preloaded:
    """Once in each process. The first call must come from the worker's own folder."""
    global _preloaded
    if _preloaded is None:
        files, private, start = fresh_files(work, only_to_import=True), os.getcwd(), perf_counter()
        look_like_script(work, files.folder)
        failure = _import_all(work)
        seconds = perf_counter() - start
        if work.is_whole_script:
            note_code_pages()
        os.chdir(private)
        files.keep_caches()
        _preloaded = Preloaded(seconds, os.getpid(), failure, files.has_new_files())
    return _preloaded


def preload_or_fail(work: Work) -> None:
    if failure := preload(work).failure:
        raise failure


def _import_all(work: Work) -> WorkFailed | None:
    # An import makes many objects and little garbage, so collecting meanwhile would only slow the start.
    gc.disable()
    # A library may draw random numbers as it is imported.
    seeding = ImportWatch(work)
    seeding.install()
    try:
        with reporting_failures():
            run_early_setup()
            try:
                exec(compile("\n".join(work.leading_imports), "<imports>", "exec", dont_inherit=True), {})
            except ModuleNotFoundError:
                # It may lie beside the script, whose folder is not yet on the import path.
                return None
    except WorkFailed as error:
        return error
    finally:
        seeding.uninstall()
        gc.enable()
    return None
