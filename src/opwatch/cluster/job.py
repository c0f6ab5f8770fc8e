"""One piece of work on a worker, in a process of its own: Dask's threads would disturb the turns of a pair.

It reads a pickled job from standard input, and ends as soon as that is closed.
"""

import os
import pickle
import sys
import threading
import traceback
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asv.console import log
from asv.util import UserError

from .. import plugin
from ..builds.sides import Side
from ..errors import BuildError, OpwatchError
from ..lab import Lab
from ..lock import exclusive
from .parcel import Inbox, Parcel


@dataclass(frozen=True)
class Job:
    """A call of one of `Lab`'s methods. The sides come without their history."""

    environment: str | None
    method: str
    sides: list[Side]
    arguments: dict[str, Any]


def run(job: Job, parcel: Parcel, packs: list[bytes | None], folder: Path) -> Any:
    project, sides = parcel.open_in(folder), []
    for side, pack in zip(job.sides, packs, strict=True):
        if pack is not None:
            inbox = Inbox(folder)
            inbox.receive(str(side.commit), pack)
            sides.append(replace(side, history=inbox.history()))
        else:
            sides.append(replace(side, history=project.history) if side.commit else side)
    named = (one for one in project.environments() if one.name == job.environment)
    lab = Lab(project, next(named) if job.environment else None)
    if job.method == "measure":
        return [one for _, finished in lab.measure({sides[0]: job.arguments["cases"]}) for one in finished]
    return getattr(lab, job.method)(sides, **job.arguments)


def _exit_when_unwanted() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)  # The janitor ends what we started.


def main(folder: Path, reply: Path) -> None:
    job, parcel, packs = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_when_unwanted, daemon=True).start()
    log.enable()
    plugin.setup()
    try:
        with exclusive(folder / "env", folder / "results"):
            outcome = run(job, parcel, packs, folder)
    except BuildError as error:
        outcome = BuildError(str(error))
    except Exception as error:
        outcome = OpwatchError(str(error) if isinstance(error, UserError | OSError) else traceback.format_exc())
    reply.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
