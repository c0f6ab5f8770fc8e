"""A signal ends a command with its own exit code, wherever it lands."""

import os
import signal
import subprocess
import sys
import time

import pytest

from opwatch.system import interrupts
from opwatch.system.errors import OpwatchError
from opwatch.system.exits import exit_code_of


def in_a_finalizer(number):
    """Python drops an exception that is raised here, as it does in a fork hook."""

    class Doomed:
        def __del__(self):
            signal.raise_signal(number)

    Doomed()


def in_a_library_that_catches_everything(number):
    try:
        signal.raise_signal(number)
    except BaseException:
        return


def in_code_that_makes_it_an_error(number):
    try:
        signal.raise_signal(number)
    except KeyboardInterrupt:
        raise OpwatchError("A build failed.") from None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [in_a_finalizer, in_a_library_that_catches_everything, in_code_that_makes_it_an_error])
def test_a_signal_that_gets_lost_still_stops_the_work(send, number, monkeypatch, capsys):
    monkeypatch.setattr(interrupts, "_GRACE_SECONDS", 0.05)
    finished = []

    def command():
        send(number)
        time.sleep(15)
        finished.append(True)

    assert (exit_code_of(command), finished) == (128 + number, [])
    assert capsys.readouterr().err == "Interrupted.\n"


@pytest.mark.real
@pytest.mark.parametrize(
    ("start", "number"),
    [
        ("from opwatch.cli import main as start", signal.SIGINT),
        ("from opwatch.plugin import setup as start", signal.SIGTERM),
    ],
)
def test_a_signal_during_the_imports_ends_the_program_quietly(start, number):
    hook = f"lambda event, args: event == 'import' and args[0] == 'pydantic' and os.kill(os.getpid(), {int(number)})"
    code = f"import os, sys; sys.addaudithook({hook}); {start}; start()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=os.sep)
    assert (done.returncode, done.stderr) == (128 + number, "")
