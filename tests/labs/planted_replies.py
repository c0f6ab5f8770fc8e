"""What jobs and a Dask worker do in the tests of replies. A pickle of `Marker` makes a file where it is loaded."""

import os
import pickle
import sys
from pathlib import Path

from opwatch.labs.dask import tasks
from opwatch.system.errors import BuildError

_RUN_JOB = tasks.run_job


class Marker(Exception):
    def __reduce__(self):
        return leave_marker, self.args


def leave_marker(folder):
    Path(folder, str(os.getpid())).touch()
    return Marker(folder)


def overwrite_reply(folder, lab, targets, deadline):
    """The code under test can write this file too, since it runs as the same user."""
    Path(sys.argv[2]).write_bytes(pickle.dumps(Marker(folder)))
    os._exit(0)


def give_back(value, lab, targets, deadline):
    return value


def variables(lab, targets, deadline):
    return dict(os.environ)


def fail_to_build(lab, targets, deadline):
    raise BuildError("no compiler")


def make_worker(behave, folder):
    """It can change the Dask worker too."""

    def run_job(job, project):
        if behave == "raise":
            raise Marker(folder)
        return Marker(folder)

    tasks.run_job = run_job if behave else _RUN_JOB
