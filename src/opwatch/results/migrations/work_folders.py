"""Removes the secrets that earlier releases left in the folders of a user's own work."""

import shutil

from ...project.project import Project
from .secret_environments import has_secret_environments, rename_secret_environments


def clean_work_folders(project: Project) -> None:
    """The project must be locked."""
    # Release 0.2.0 wrote a script's arguments into its benchmark folders, which every run writes anew.
    for module in list(project.env_dir.glob("work/*/opwatch_*/work.py")):
        if b"'arguments':" in module.read_bytes():
            shutil.rmtree(module.parent, ignore_errors=True)
    for results_root in filter(has_secret_environments, sorted(project.env_dir.glob("work/*/results"))):
        rename_secret_environments(results_root, project.html_root, project.env_dir)
