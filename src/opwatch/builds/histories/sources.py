"""Decides which history the releases that are about to be measured belong to, by asking the index for their files."""

from ...project.project import Project
from ...project.release_sources import SOURCE_FILE, SOURCE_FORMAT, current_source, name_for, stored_sources
from ...system.console import say
from ...system.errors import OpwatchError
from .index import Index
from .releases import DATES_FILE, DATES_FORMAT


def choose_folder(project: Project, index: Index) -> None:
    """A mirror continues the history of the index that it copies. Any other source gets a history of its own."""
    plain_name = project.plain_history_name
    if not (stored := stored_sources(project.results_root, plain_name)):
        return
    source = current_source(project.distribution, project.settings.index_url, index.pip)
    name = name_for(source, stored, plain_name)
    if name in stored or name == plain_name:
        project.use_history(name)
        return
    served = _fingerprints(index)
    if not served:
        # An index that can't be reached gives no new builds, so there is nothing to keep apart yet.
        return
    for other_name, other in stored.items():
        common = served.keys() & other.releases.keys()
        # An index may add files to a release later, so where it can, this looks only at those that were measured.
        dates = DATES_FORMAT.read(project.results_root / other_name / DATES_FILE)
        compared = common.intersection(dates.dates if dates else ()) or common
        is_mirror = bool(compared) and all(served[release] == other.releases[release] for release in compared)
        if is_mirror and other.distribution == source.distribution:
            project.use_history(other_name)
            return
    project.use_history(name)
    first = project.results_root / plain_name
    say(
        f"{first} holds builds from another index or distribution, so these results go to {project.results_dir}. "
        f'If they are the same builds, add "{source.indexes[0]}" to "indexes" in {first / SOURCE_FILE}.'
    )


def record_source(project: Project, index: Index) -> None:
    """Write down, beside the results, where their builds come from."""
    if not project.is_measuring or not (served := _fingerprints(index)):
        return
    path = project.results_dir / SOURCE_FILE
    source = current_source(project.distribution, project.settings.index_url, index.pip)
    stored = SOURCE_FORMAT.read(path)
    indexes = tuple(dict.fromkeys([*(stored.indexes if stored else ()), *source.indexes]))
    source = source.model_copy(update={"indexes": indexes, "releases": (stored.releases if stored else {}) | served})
    if source != stored:
        SOURCE_FORMAT.write(path, source)


def _fingerprints(index: Index) -> dict[str, str]:
    try:
        return {str(listing.version): listing.fingerprint for listing in index.listings()}
    except OpwatchError:
        return {}  # The history reports the error when it needs the index.
