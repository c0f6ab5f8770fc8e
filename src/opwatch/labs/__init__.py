"""Where revisions are built and measured, behind one protocol: this machine, a Dask cluster, or a simulation."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager

from ..builds.histories import open_history
from ..project.project import Project
from ..system.errors import OpwatchError
from .local import LocalLab
from .protocol import Lab


@contextmanager
def open_lab(project: Project, scheduler: str | None = None, machine_name: str | None = None) -> Iterator[Lab]:
    """This machine, or the cluster of a Dask scheduler. The project is locked for as long as the lab is open."""
    if scheduler is None:
        project.require_device()
        with project.exclusive():
            yield LocalLab(project, open_history(project), machine_name=machine_name)
        return
    if importlib.util.find_spec("distributed") is None:
        raise OpwatchError("--scheduler needs Dask: `pip install distributed`, or opwatch's extra `dask`.")
    from .dask.cluster import connect
    from .dask.lab import DaskLab

    with project.exclusive(), connect(scheduler, project, machine_name) as cluster:
        yield DaskLab(LocalLab(project, open_history(project)), cluster)
