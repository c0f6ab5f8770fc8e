"""The kinds of history, behind one protocol: published releases, and the commits of a git repository."""

from ...project.location import RELEASES
from ...project.project import Project
from .git import GitHistory
from .protocol import History
from .releases import ReleaseHistory


def open_history(project: Project, python: str | None = None) -> History:
    """`python` decides which releases can run. It defaults to the config's first."""
    if project.framework and project.location == RELEASES:
        python = python or str(project.conf.pythons[0])
        return ReleaseHistory(project.framework, project.settings, python, project.results_dir)
    return GitHistory(project.location, mirror=project.env_dir / "mirrors" / project.history_name)
