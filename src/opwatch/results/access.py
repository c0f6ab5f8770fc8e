"""How a command gets at what a project has stored, so that it never meets what an earlier release left behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..builds.bytecode import keeping_bytecode
from ..project.project import Project
from ..system.lock import exclusive  # noqa: TID251
from .merge import merge_results
from .migrations.history_names import folder_before_renaming
from .migrations.secret_environments import rename_secret_environments
from .migrations.stored_credentials import remove_stored_credentials
from .migrations.work_folders import clean_work_folders


@contextmanager
def writing_in(project: Project, measures: bool = True) -> Iterator[None]:
    """Lock the project, and migrate what it has stored. Every command that writes there does so inside this block.

    Without `measures`, the command builds or publishes, but stores no result.
    """
    with writing_in_folders(project.env_dir, project.results_root, project.html_root):
        remove_stored_credentials(project, merge=lambda folder: merge_results(project, [folder]))
        clean_work_folders(project)
        project.is_measuring = measures
        try:
            with keeping_bytecode(project.env_dir / "bytecode"):
                yield
        finally:
            project.is_measuring = False


@contextmanager
def writing_in_folders(env_dir: Path, results_root: Path, html_root: Path) -> Iterator[None]:
    """The part of `writing_in` that needs no `Project`. asv's own commands also run on configs that we would refuse."""
    with exclusive(env_dir, results_root):
        rename_secret_environments(results_root, html_root, env_dir)
        yield


def prepare_to_read(project: Project) -> None:
    """Point the project at its results, wherever they lie until a command that writes moves them. No file changes."""
    if folder := folder_before_renaming(project):
        project.results_dir, project.conf.results_dir = folder, str(folder)
