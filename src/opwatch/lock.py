"""One run at a time in a project, and nothing of it left over however it ends."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from .console import say
from .files import PARTIAL_FILES, write_atomically
from .janitor import MARK, clear_up, scratch_of


def project_lock(env_dir: Path) -> FileLock:
    return FileLock(env_dir / "opwatch.lock")


@contextmanager
def exclusive(env_dir: Path, results_dir: Path) -> Iterator[None]:
    """Two runs at once would spoil each other's timings, builds and results."""
    env_dir.mkdir(parents=True, exist_ok=True)
    lock, unfinished = project_lock(env_dir), env_dir / "opwatch.run"
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        say("Waiting for another run in this project to finish")
        held = lock.acquire()
    with held:
        # The janitor of a killed run may be slower than we are, or have been killed with it.
        if unfinished.exists() and (killed := unfinished.read_text(errors="replace")).isalnum():
            clear_up(killed)
            for partial in results_dir.rglob(PARTIAL_FILES):
                partial.unlink()
        run = secrets.token_hex(8)
        write_atomically(unfinished, run, durable=False)
        try:
            with _watched(run):
                yield
        finally:
            unfinished.unlink(missing_ok=True)


@contextmanager
def _watched(run: str) -> Iterator[None]:
    command = [sys.executable, "-m", "opwatch.janitor", run]
    nowhere, scratch = subprocess.DEVNULL, scratch_of(run)
    with ExitStack() as stack:
        janitor = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True
        )
        stack.enter_context(janitor)
        scratch.mkdir(mode=0o700)
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        stack.callback(os.environ.pop, MARK, None)
        os.environ[MARK], tempfile.tempdir = run, str(scratch)
        yield
        # After a run that ended well, a daemon that a build started, such as a compiler cache, may stay.
        janitor.kill()
