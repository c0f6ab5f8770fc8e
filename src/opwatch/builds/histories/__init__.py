"""The kinds of history, behind one protocol: published releases, nightly wheels, and git commits."""

from functools import partial

from ...project.pip_settings import PipSettings
from ...project.project import Project
from ...system.credentials import with_credentials
from .git import GitHistory
from .index import Index
from .nightlies import NightlyHistory, NightlyIndex
from .protocol import History
from .ranges import names_in
from .releases import ReleaseHistory
from .sources import choose_folder, record_source


def open_history(project: Project, python: str | None = None, pip: PipSettings | None = None) -> History:
    """`python` decides which releases can run. It defaults to the config's first. `pip` replaces the user's."""
    if not (project.released and project.tracks_releases):
        return GitHistory(with_credentials(project.location), mirror=project.mirrors_dir / project.history_name)
    python = python or str(project.conf.pythons[0])
    index = (NightlyIndex if project.tracks_nightlies else Index)(project.released, project.settings, python)
    if pip:
        index.pip = pip
    if isinstance(index, NightlyIndex):
        index.choose_variant(project)
    if project.is_measuring:
        choose_folder(project, index)
    before_storing = partial(record_source, project, index)
    kind = NightlyHistory if project.tracks_nightlies else ReleaseHistory
    named = [name for typed in project.revisions_typed for name in names_in(typed)] if project.framework else []
    return kind(project.released, project.settings, python, project.results_dir, index, before_storing, named)
