"""Where revisions are built and measured, behind one protocol: this machine, or a Dask cluster."""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..builds.histories import open_history
from ..project.project import Project
from ..results.access import writing_in
from ..system.errors import OpwatchError
from .local import LocalLab
from .matrix import chosen_python
from .protocol import Lab


@contextmanager
def open_lab(
    project: Project, scheduler: str | None = None, machine_name: str | None = None, specifiers: Sequence[str] = ()
) -> Iterator[Lab]:
    """This machine, or the cluster of a Dask scheduler. The project is locked for as long as the lab is open.

    `specifiers` are the values of `-E`, if the command takes it.
    """
    python = chosen_python(specifiers)
    if scheduler is None:
        project.require_device()
        with writing_in(project):
            yield LocalLab(project, open_history(project, python), machine_name=machine_name)
        return
    if python and python not in map(str, project.conf.pythons):
        raise OpwatchError(f"Dask workers make only the config's environments. Add {python} to its `pythons`.")
    if importlib.util.find_spec("distributed") is None:
        raise OpwatchError("--scheduler needs Dask: `pip install distributed`, or opwatch's extra `dask`.")
    from .dask.cluster import connect
    from .dask.lab import DaskLab

    with writing_in(project), connect(scheduler, project, machine_name) as cluster:
        yield DaskLab(LocalLab(project, open_history(project, python)), cluster)


@contextmanager
def open_local_lab(project: Project, measures: bool = True) -> Iterator[Lab]:
    """This machine, locked as by `open_lab`, for a command that finds out by itself which frameworks can run here."""
    with writing_in(project, measures=measures):
        yield LocalLab(project)
