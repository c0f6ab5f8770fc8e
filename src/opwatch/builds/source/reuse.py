"""Lets a commit take another's build if the two differ only in docs, tests and the like, which that build never read.

It is for builds that have no recipe, and so may do anything. What they read is observed, and any doubt means a build.
"""

import hashlib
import json
import posixpath
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from ...system.console import say
from ..histories.git import GitHistory
from ..histories.git_files import Blob
from ..histories.protocol import History
from .reads import Reads
from .recipes.recipe import PROJECT_FILES, matches

RECORD = "inputs.json"
_PROSE = ("README*", "CHANGE*", "*.md", "*.rst")
_MAY_BE_UNUSED = (*PROJECT_FILES, *_PROSE, "*/docs/*", "*/tests/*", ".pre-commit-config.yaml", "tox.ini")
# Asking whether a file exists leaves no trace. No build tool asks that of these, as it does of an __init__.py.
_MAY_COME_AND_GO = ("*.md", "*.rst", "*/test_*.py")
# How pyproject.toml, setup.cfg and setup.py make a README the package's description.
_AS_DESCRIPTION = re.compile(rb"(with [^\n]*readme[^\n]*:\s*)?\b(long_description|readme)\s*=[^\n,;]*", re.IGNORECASE)
_MAY_NAME_README = re.compile(rb"readme|long_description\b|[*'\"]\.(md|rst)\b", re.IGNORECASE)
# Every git command opens it.
_HEAD = ".git/HEAD"


def reuse_build(history: History, commit: str, records: Iterable[Path], folder: Path) -> bool:
    """Fill the folder from the build beside the first of the records that suits this commit, if one does."""
    if not isinstance(history, GitHistory):
        return False
    for record in records:
        try:
            inputs = json.loads(record.read_bytes())
        except (OSError, ValueError):
            continue
        if _digest(history.files(commit), set(inputs["read"]), set(inputs["unlisted"])) == inputs["digest"]:
            if (label := history.label(commit)) != inputs["label"]:
                say(f"{label} needs no build: it differs from {inputs['label']} in nothing that is built")
            output = inputs["output"]
            shutil.copytree(record.parent / output, folder / output, symlinks=True, dirs_exist_ok=True)
            shutil.copy(record, folder)
            return True
    return False


class WatchedBuild:
    """Build inside `with watched.reads`, and then call `record`."""

    def __init__(self, history: History, commit: str, checkout: Path, commands: object = None) -> None:
        """`commands` are the config's own, if it has any."""
        assert isinstance(history, GitHistory)
        self._commit, self._label, self._checkout = commit, history.label(commit), checkout
        self._commands, self._files = str(commands).encode(), history.files(commit)
        self._folders = {"", *(folder.as_posix() for path in self._files for folder in Path(path).parents[:-1])}
        heads = (posixpath.join(folder, _HEAD) for folder in self._folders)
        self._heads = {head for head in heads if (checkout / head).exists()}
        # A watch on the file itself also sees it opened through a hard link, or after a move.
        unused = (path for path, blob in self._files.items() if _may_be_unused(path, blob))
        self.reads = Reads(checkout, checkout, [*self._folders, *self._heads, *unused])

    def record(self, record: Path, output: Path) -> None:
        """`output` has what was built, and is the record's folder or lies in it.

        A build that may depend on which commit it is, as with a version from git, gets no record.
        """
        opened = self.reads.found()
        if opened is None or opened & self._heads or b"commit" in self._commands.lower():
            return
        with suppress(OSError, BadZipFile):
            shipped = set()
            for name, content in _files_in(output):
                # The folder is named after the commit, and compilers write their paths into what they make.
                if self._commit[:7].encode() in content.replace(record.parent.name.encode(), b""):
                    return
                shipped.add(posixpath.basename(name))
            read, unlisted = set(self._files.keys() & opened), self._folders - opened
            readmes = {path for path in read if path.startswith("README") and "/" not in path} - shipped
            if readmes and self._only_describes_with_readme(read):
                read -= readmes
            inputs = {"label": self._label, "output": str(output.relative_to(record.parent))}
            files = {"read": sorted(read), "unlisted": sorted(unlisted), "digest": _digest(self._files, read, unlisted)}
            record.write_text(json.dumps(inputs | files))

    def _only_describes_with_readme(self, read: Collection[str]) -> bool:
        """A build that makes code of its README has to name it somewhere, in more than the package's description."""
        scripts = (self._checkout / path for path in read if not matches(path, (*_PROSE, "MANIFEST.in")))
        texts = (self._commands, *(path.read_bytes() for path in scripts))
        return not any(_MAY_NAME_README.search(_AS_DESCRIPTION.sub(b"", text)) for text in texts)


def _may_be_unused(path: str, blob: Blob) -> bool:
    return blob.mode.startswith("100") and matches(path, _MAY_BE_UNUSED)


def _digest(files: Mapping[str, Blob], read: Collection[str], unlisted: Collection[str]) -> str:
    """Of all that a build can know of a commit, if it opens only the files in `read` and lists none of `unlisted`."""
    known = []
    for path, blob in sorted(files.items()):
        if path in read or not _may_be_unused(path, blob):
            known.append((path, blob.mode, blob.id))
        elif not (matches(path, _MAY_COME_AND_GO) and posixpath.dirname(path) in unlisted):
            known.append((path, blob.mode, ""))
    return hashlib.sha256(ascii(known).encode()).hexdigest()


def _files_in(output: Path) -> Iterator[tuple[str, bytes]]:
    for path in filter(Path.is_file, output.rglob("*")):
        if path.suffix == ".whl":
            with ZipFile(path) as wheel:
                yield from ((name, wheel.read(name)) for name in wheel.namelist())
        else:
            yield path.name, path.read_bytes()
