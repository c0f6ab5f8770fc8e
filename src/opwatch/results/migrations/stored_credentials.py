"""Removes the credentials that release 0.1.0 stored, and joins the histories that it kept apart for each token."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import count
from pathlib import Path

from asv.util import UserError

from ...project.project import Project
from ...system.console import say
from ...system.credentials import hide, hide_in_link, with_credentials, without_credentials
from ...system.files import write_atomically
from ...system.secret_patterns import URL_IN_TEXT
from ...system.text import counted
from ..machines import BENCHMARKS_FILE
from ..notes import SUFFIX, Note
from .history_names import names_with_credentials, without_digest

# A history waits in here while it is merged. If the run is killed meanwhile, the next one finishes the merge.
_JOINING = ".joining"
_SITE_FILES = ("index.html", "index.json", "regressions.xml", "opwatch/data/**/*.json")
_SITE_LINK = re.compile(r'(?:(?<="project_url": ")|(?<="show_commit_url": "))[^"]+')
_FEED_LINK = re.compile(r'(?<=href=")[^"]+')
_MIRROR_FILES = ("config", "FETCH_HEAD", "logs/**/*")


def remove_stored_credentials(project: Project, merge: Callable[[Path], object]) -> None:
    """The project must be locked. `merge` adds a history's folder to the project's results."""
    renames = names_with_credentials(project)
    # The results move first, because the mirror and the site are the evidence of which URL a folder belongs to.
    for old in sorted(renames, key=lambda name: -_last_change(project.results_root / name)):
        _move_results(project.results_root / old, project.results_root / renames[old])
    for waiting in sorted(project.results_root.glob(f"{_JOINING}*")):
        _join(project, waiting, merge)
    for old, new in renames.items():
        for root in (project.html_root, project.mirrors_dir):
            _move_or_remove(root / old, root / new)
    cleaned = _clean_files(project, renames)
    if renames or cleaned:
        _warn(f"{counted(cleaned, 'file')} and {counted(len(renames), 'folder name')}")
    _point_out_namesakes(project)


@lru_cache(maxsize=1024)
def without_secrets(note: Note) -> Note:
    """For reading. Earlier releases stored a failure's reason as the code under test had printed it."""
    return note.model_copy(update={"reason": hide(note.reason)})


def clean_asv_mirror(mirror: Path) -> None:
    """For the clone that asv's own commands keep. Call this only if the config now holds the credentials."""
    if (mirror / "objects").is_dir():
        for path in [path for name in _MIRROR_FILES for path in mirror.glob(name)]:
            _clean_file(path, lambda text: URL_IN_TEXT.sub(lambda found: without_credentials(found[0]), text))


def clean_asv_site(site: Path) -> None:
    """For a site that asv's own `publish` wrote. Other URLs in it may be a benchmark's parameters."""
    _clean_file(site / "index.json", lambda text: _SITE_LINK.sub(lambda found: hide_in_link(found[0]), text))
    _clean_file(site / "regressions.xml", lambda text: _FEED_LINK.sub(lambda found: hide_in_link(found[0]), text))


def _clean_file(path: Path, clean: Callable[[str], str]) -> None:
    if path.is_file() and (new := clean(text := _text_of(path))) != text:
        write_atomically(path, new.encode(errors="surrogateescape"))
        _warn(str(path))


def _warn(places: str) -> None:
    say(
        f"An earlier run stored a credential from a URL. It is now removed from {places}, and every result is kept. "
        "The token should be replaced: published sites, reports, logs and old commits may still hold it."
    )


def _last_change(folder: Path) -> float:
    return max((path.stat().st_mtime for path in folder.glob("*/*.json")), default=0)


def _move_results(old: Path, new: Path) -> None:
    if not old.exists():
        return
    if new.exists():
        # `merge` finds a folder's history by its name.
        new = _unused(new.with_name(_JOINING)) / new.name
        new.parent.mkdir()
    # A receipt names the old folder, and holds no result.
    for receipt in old.glob(f"shard-*{SUFFIX}"):
        receipt.unlink()
    old.rename(new)


def _join(project: Project, waiting: Path, merge: Callable[[Path], object]) -> None:
    for folder in list(waiting.glob("[!.]*")):
        target = project.results_root / folder.name
        try:
            merge(folder)
        except UserError as error:
            kept = folder.rename(_unused(target.with_name(f"{target.name}-unmerged")))
            say(f"Can't join an earlier history to {target}, so it is kept as {kept}. {error}")
            continue
        # What `merge` passes over, such as a file that was set aside as damaged, is kept too.
        for path in [path for path in folder.rglob("*") if path.is_file()]:
            if not (place := target / path.relative_to(folder)).exists():
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, place)
        # Once it is hidden, a kill can't leave half of it to be merged again.
        folder.rename(waiting / ".merged")
    shutil.rmtree(waiting)


def _unused(path: Path) -> Path:
    return next(one for number in count() if not (one := path.with_name(f"{path.name}{number or ''}")).exists())


def _move_or_remove(old: Path, new: Path) -> None:
    """For a site or a mirror, which can be made again."""
    if old.exists() and new.exists():
        shutil.rmtree(old)
    elif old.exists():
        old.rename(new)


def _clean_files(project: Project, renames: Mapping[str, str]) -> int:
    """Returns how many files held a credential."""
    # A URL in a benchmark's code or parameters is data, and changing it would rename a case.
    lists = [*project.results_root.glob(BENCHMARKS_FILE), *project.results_root.glob(f"*/{BENCHMARKS_FILE}")]
    data = {found[0] for path in lists for found in URL_IN_TEXT.finditer(_text_of(path))}

    def clean(found: re.Match[str]) -> str:
        url, public = found[0], without_credentials(found[0])
        return url if url in data else public if public == project.location else hide_in_link(url)

    cleaned = 0
    for path in _files_that_quote_urls(project):
        text = _text_of(path)
        new = URL_IN_TEXT.sub(clean, text) if "://" in text else text
        for old_name, new_name in renames.items():
            new = new.replace(old_name, new_name)
        if new != text:
            write_atomically(path, new.encode(errors="surrogateescape"))
            cleaned += 1
    return cleaned


def _files_that_quote_urls(project: Project) -> Iterator[Path]:
    """Notes hold the errors of builds, sites hold commands, and mirrors hold the URL that they were cloned from."""
    patterns = {
        project.results_root: (f"**/*{SUFFIX}", "**/*.damaged*"),
        project.html_root: (*_SITE_FILES, *(f"*/{name}" for name in _SITE_FILES)),
        project.mirrors_dir: tuple(f"*/{name}" for name in _MIRROR_FILES),
    }
    for root, names in patterns.items():
        yield from (path for name in names for path in sorted(root.glob(name)) if path.is_file())


def _text_of(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def _point_out_namesakes(project: Project) -> None:
    """With a new token, and neither the old mirror nor the old site, nothing shows whose a folder is."""
    own = project.results_root / project.history_name
    has_credentials = with_credentials(project.location) != project.location
    if project.framework and has_credentials and not project.settings.history and not own.exists():
        for other in sorted(project.results_root.glob(f"{without_digest(own.name)}-*")):
            say(f"If {other} holds this repository's results under an earlier token, rename it to {own.name}.")
