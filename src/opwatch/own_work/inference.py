"""Infers the package that the sides are revisions of, where the user has not named it."""

import re
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ..builds.targets import WORKING_TREE, is_version
from ..project.frameworks import FRAMEWORKS, topmost_framework
from ..project.location import NIGHTLIES, RELEASES, absolute, local_folder, repository_name
from ..project.nightlies import DAY
from ..project.source_tree import SourceTree
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.python_versions import HOST_PYTHON
from .code import WorkCode
from .distributions import distribution_of, having_releases
from .work import OwnWork

_OTHER_NAME_OF_RELEASE = re.compile(rf"HEAD|{RELEASES}|{NIGHTLIES}|{DAY.pattern}|[0-9a-f]{{7,40}}")


def framework_of(work: OwnWork) -> str | None:
    return topmost_framework(WorkCode(work).imports)


def framework_or_itself(name: str) -> str:
    return next((one.name for one in FRAMEWORKS.values() if name == one.distribution), name)


def package_in_repository(code: WorkCode, repo: str, framework: str | None) -> str:
    location = absolute(repo)
    tree = SourceTree(folder) if (folder := local_folder(location, Path())) else None
    if tree and tree.declared_name:
        return framework_or_itself(tree.declared_name)
    name = canonicalize_name(repository_name(location))
    own = [one for one in sorted(code.imports) if distribution_of(one) == name or (tree and tree.has_module(one))]
    if framework and (not own or framework in own):
        return framework
    return distribution_of(own[0]) if own else name


def package_with_releases(code: WorkCode, revisions: Sequence[str], framework: str | None, python: str | None) -> str:
    """The one package, of those that the work imports, that has these releases."""
    title, python = code.work.title, python or HOST_PYTHON
    if WORKING_TREE in revisions:
        raise OpwatchError(f"{WORKING_TREE} needs a local repository: pass --repo PATH.")
    for name in revisions:
        if not (is_version(name) or _OTHER_NAME_OF_RELEASE.fullmatch(name)):
            lock = next(Path(name).glob("*lock*"), None)
            hint = f" Did you mean {lock}?" if lock else ""
            raise OpwatchError(f"There is no file, virtual environment or release named {name}.{hint}")
    imported = [name for name in map(distribution_of, sorted(code.required_imports())) if not name.startswith("pytest")]
    # What is named with --with, or comes with the framework, is the same on both sides.
    own = FRAMEWORKS.get(framework or "")
    fixed: set[str] = {canonicalize_name(Requirement(one).name) for one in code.work.packages}
    fixed |= {*own.requirements, *own.companion_names, *FRAMEWORKS} if own else set()
    names = list(dict.fromkeys([own.distribution, *imported] if own else imported))
    versions = {Version(name) for name in revisions if is_version(name) and not Version(name).is_devrelease}
    if len(names) > 1 and versions:
        tried, names = names, having_releases(names, versions, python)
        if not names:
            raise _not_on_the_index(tried, sorted(versions), python)
    unfixed = [name for name in names if name not in fixed or (own and name == own.distribution)]
    names = (unfixed or names) if versions or not own else [own.distribution]
    if len(names) != 1:
        what = f"The sides could be releases of {' or '.join(names)}" if names else f"{title} imports no package"
        raise OpwatchError(f"{what}. Name the one to compare with --package.")
    say(f"Comparing releases of {names[0]}. --package names another.")
    return framework_or_itself(names[0])


def _not_on_the_index(names: Sequence[str], versions: Sequence[Version], python: str) -> OpwatchError:
    sentences = [f"None of {', '.join(names)} has {' and '.join(map(str, versions))} on the index."]
    for version in versions if len(versions) > 1 else ():
        having = " and ".join(having_releases(names, [version], python))
        sentences.append(f"{version} is a release of {having or 'none of them'}.")
    return OpwatchError(" ".join([*sentences, "Check the versions, or name the package with --package."]))
