"""Allows one run at a time in a project, and makes sure that a run leaves nothing behind."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from . import janitor
from .console import say
from .files import PARTIAL_FILES, write_atomically
from .interrupts import is_handling_interrupt


def _lock_in(env_dir: Path) -> FileLock:
    return FileLock(env_dir / "opwatch.lock")


def is_locked(env_dir: Path) -> bool:
    try:
        with _lock_in(env_dir).acquire(blocking=False):
            return False
    except Timeout:
        return True


def acquire(lock: BaseFileLock, holder: str) -> AbstractContextManager[object]:
    """If it has to wait, it says for what."""
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for {holder} to finish")
        return lock.acquire()


@contextmanager
def exclusive(env_dir: Path, results_dir: Path) -> Iterator[None]:
    """Hold the project's lock. Two runs at once would spoil each other's timings, builds and results."""
    env_dir.mkdir(parents=True, exist_ok=True)
    run_file = env_dir / "opwatch.run"
    with acquire(_lock_in(env_dir), "another run in this project"):
        # If the file is still there, the last run was killed. Its janitor may be slow, or may have been killed too.
        if run_file.exists() and (killed_run := run_file.read_text(errors="replace")).isalnum():
            janitor.clean_up(killed_run)
            for partial in results_dir.rglob(PARTIAL_FILES):
                partial.unlink()
        run_id = secrets.token_hex(8)
        write_atomically(run_file, run_id, durable=False)
        try:
            with _with_janitor(run_id, env_dir):
                yield
        finally:
            # A signal can also cut a cleanup short, so the file stays for the next run to finish it.
            if not is_handling_interrupt():
                run_file.unlink(missing_ok=True)


@contextmanager
def _with_janitor(run_id: str, env_dir: Path) -> Iterator[None]:
    command = [sys.executable, "-m", janitor.__name__, run_id]
    nowhere, scratch = subprocess.DEVNULL, janitor.scratch_folder(run_id)
    with ExitStack() as stack:
        # `python -m` imports from its working folder, and the user's may have a module such as random.py.
        process = subprocess.Popen(
            command, cwd=env_dir, stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, start_new_session=True
        )
        stack.enter_context(process)
        scratch.mkdir(mode=0o700)
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
        stack.callback(os.environ.pop, janitor.RUN_VARIABLE, None)
        os.environ[janitor.RUN_VARIABLE], tempfile.tempdir = run_id, str(scratch)
        yield
        # The run ended normally, so daemons that a build started, such as a compiler cache, may keep running.
        process.kill()
