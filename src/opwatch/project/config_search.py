"""Where a project's config is, when --config does not say."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..system.errors import OpwatchError

CONFIG_NAMES = ("asv.conf.json", "asv.conf.jsonc")
# Such as benchmarks, bench, asv_bench, asv_benchmarks, .asv and performance.
_USUAL_FOLDER = re.compile(r"\.?asv|(asv[-_]?)?(bench(es|marks?|marking)?|perf(ormance)?)([-_]?asv)?", re.IGNORECASE)
# Deep enough for src/package/benchmarks.
_MAX_DEPTH = 3


def find_config(start: Path) -> Path | None:
    """The config in this folder or one above it. Failing that, the one in a usual subfolder of the repository."""
    above = next(filter(None, map(config_in, (start, *start.parents))), None)
    return above or config_in_repository(start)


def config_in(folder: Path) -> Path | None:
    # Unlike Path.exists, this takes a folder that may not be read for one without the file.
    return next((folder / name for name in CONFIG_NAMES if os.path.exists(folder / name)), None)


def config_in_repository(start: Path) -> Path | None:
    """Like `config_at_or_below`, for this folder and then each one above it, up to the root of its git repository."""
    return next(filter(None, map(config_at_or_below, _up_to_repository_root(start) or [start])), None)


def config_at_or_below(folder: Path) -> Path | None:
    """The folder's own config, or else the nearest in a usual subfolder. Raises an error if several are as near."""
    if own := config_in(folder):
        return own
    for level in _levels_below(folder):
        usual = [one for one in level if any(map(_USUAL_FOLDER.fullmatch, one.relative_to(folder).parts))]
        if len(found := list(filter(None, map(config_in, usual)))) > 1:
            raise OpwatchError(f"There are several asv configs: {listed(found)}. Choose one with --config FILE.")
        if found:
            return found[0]
    return None


def unusual_configs(folder: Path) -> list[Path]:
    """Files that look like a project's config, but whose name or place is not one that is searched."""
    renamed = [path for pattern in ("asv*.json", "asv*.jsonc") for path in folder.glob(pattern) if ".conf" in path.name]
    # Outside a repository, the folders below are more likely to be unrelated projects.
    levels = _levels_below(folder) if _up_to_repository_root(folder) else ()
    return [*sorted(renamed), *filter(None, (config_in(one) for level in levels for one in level))]


def listed(paths: Sequence[Path]) -> str:
    return ", ".join(os.path.relpath(path) for path in paths)


def _up_to_repository_root(folder: Path) -> list[Path]:
    """Empty if the folder is not in a git repository."""
    folders = [folder.absolute(), *folder.absolute().parents]
    return next((folders[: count + 1] for count, one in enumerate(folders) if os.path.exists(one / ".git")), [])


def _levels_below(folder: Path) -> Iterator[list[Path]]:
    """The subfolders, then theirs, and so on. Outside a repository only the first, as in an unpacked source archive."""
    level = [folder]
    for _ in range(_MAX_DEPTH if _up_to_repository_root(folder) else 1):
        children = (parent / name for parent in level for name in sorted(next(os.walk(parent), ("", [], []))[1]))
        level = [child for child in children if _belongs_to_project(child)]
        yield level


def _belongs_to_project(folder: Path) -> bool:
    """Leaves out environments and other repositories, which may have configs of their own."""
    if _USUAL_FOLDER.fullmatch(folder.name):
        return True
    is_foreign = any(os.path.exists(folder / marker) for marker in (".git", "pyvenv.cfg", "conda-meta"))
    return not (is_foreign or folder.name.startswith(".") or os.path.islink(folder))
