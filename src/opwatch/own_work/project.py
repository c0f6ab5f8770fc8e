"""Chooses the project that builds the sides of a user's own work.

With no config nearby that tracks it, a project is made in the user's cache.
"""

from collections.abc import Sequence
from pathlib import Path

from asv.config import Config
from packaging.utils import canonicalize_name

from ..builds.histories.git import GitHistory
from ..builds.histories.protocol import UnknownRevision
from ..builds.targets import is_version, names_environment
from ..project.config_files import framework_config, open_project, read_config
from ..project.config_search import find_config
from ..project.frameworks import FRAMEWORKS, SOURCE_BUILD_SECONDS
from ..project.location import RELEASES, absolute, is_on_index, local_folder
from ..project.project import Project
from ..project.scratch import folders_in_cache
from ..project.settings import Settings
from ..project.source_tree import SourceTree
from ..system.errors import OpwatchError
from .code import WorkCode
from .distributions import distribution_of
from .inference import framework_of, framework_or_itself, package_in_repository, package_with_releases
from .pytest_files import benchmark_files
from .work import OwnWork, script_work


def library_tests(config: Path | None, repo: str | None) -> Path | None:
    """The pytest benchmarks that a command measures when it is given no code: a library's own."""
    tree = SourceTree.around(Path.cwd())
    if found := config or _config_for(None if repo else tree):
        tests = Settings.of(read_config(found)).tests
        return None if tests is None else found.parent / tests
    if repo:
        folder = local_folder(absolute(repo), Path())
        tree = SourceTree.around(folder) if folder else None
    return tree.root if tree and benchmark_files(tree.root) else None


def tracked_work(project: Project) -> OwnWork | None:
    """The pytest benchmarks that a library's project measures."""
    if project.is_any_package and project.settings.tests is None:
        raise OpwatchError("The setting 'distribution' needs 'framework', or 'tests' with a library's benchmarks.")
    tests = project.settings.tests
    return None if tests is None else script_work(str(project.config_folder / tests), is_implied=True)


def project_for_work(
    work: OwnWork,
    sides: Sequence[str],
    config: Path | None,
    framework: str | None,
    repo: str | None,
    package: str | None = None,
    python: str | None = None,
) -> Project:
    """`sides` are the revisions and environments that the user has typed."""
    project = _choose(work, sides, config, repo, distribution_of(package) if package else framework, python)
    project.framework_in_use = project.framework_in_use or framework or framework_of(work)
    if package and framework:
        project.options = (*project.options, "--framework", framework)
    return project


def _choose(
    work: OwnWork, sides: Sequence[str], config: Path | None, repo: str | None, name: str | None, python: str | None
) -> Project:
    code, tree = WorkCode(work), SourceTree.around(Path.cwd())
    found = config or _config_for(None if repo else tree)
    conf = read_config(found) if found else None
    tracked = _tracked_by(conf) if conf else None
    name = name and framework_or_itself(name)
    if config and name in (None, tracked, *FRAMEWORKS):
        return open_project(config, name if name in FRAMEWORKS else None, repo)
    revisions = [side for side in sides if not names_environment(side)]
    if conf and Settings.of(conf).tests and sides and not revisions:
        # A library's project builds its commits, and here none is named.
        conf = None
    if not name and conf and conf.repo != RELEASES and _is_about(code, conf):
        return open_project(None, None, repo)
    if not (name or repo) and tree and revisions and _is_about_tree(code, tree) and _are_in(tree, revisions):
        project = _project_in_cache(package_in_repository(code, str(tree.root), framework_of(work)), str(tree.root))
        # In any clone, the commands that reports print then find that clone.
        project.options = ()
        return project
    if not name and (revisions or repo):
        default = framework_of(work) or (tracked if tracked in FRAMEWORKS else None)
        if repo and not is_on_index(absolute(repo)):
            name = package_in_repository(code, repo, default)
        else:
            name = package_with_releases(code, revisions, default, python)
    if (
        found
        and name
        and (name == tracked or (tracked in FRAMEWORKS and framework_config(found.parent, name).exists()))
    ):
        return open_project(None, name if name in FRAMEWORKS else None, repo)
    if conf and not name and _is_about(code, conf):
        return open_project()
    return _project_in_cache(name or "", repo)


def _config_for(tree: SourceTree | None) -> Path | None:
    """A library that is checked out inside some project is not that project's."""
    found = find_config(Path.cwd())
    is_above = tree and found and not found.is_relative_to(tree.root)
    return None if is_above and tree and benchmark_files(tree.root) else found


def _tracked_by(conf: Config) -> str:
    settings = Settings.of(conf)
    return settings.framework or canonicalize_name(settings.distribution or settings.package or str(conf.project))


def _is_about(code: WorkCode, conf: Config) -> bool:
    """Whether the work uses what the project tracks. With no framework in sight, it may use one through a library."""
    settings, imported = Settings.of(conf), framework_of(code.work)
    if settings.framework and (imported == settings.framework or (imported is None and conf.repo != RELEASES)):
        return True
    names = {settings.package or _tracked_by(conf), str(conf.project)}
    is_imported = not {*map(canonicalize_name, names)}.isdisjoint(map(distribution_of, code.imports))
    return is_imported or bool(settings.tests and code.work.test_files)


def _is_about_tree(code: WorkCode, tree: SourceTree) -> bool:
    is_its_suite = code.work.test_files and Path(code.work.folder).is_relative_to(tree.root)
    return bool(is_its_suite) or any(map(tree.has_module, code.imports))


def _are_in(tree: SourceTree, revisions: Sequence[str]) -> bool:
    """Only a version can be something else than a revision of this repository."""
    try:
        return all(GitHistory(str(tree.root)).resolve(name) for name in revisions if is_version(name))
    except UnknownRevision:
        return False


def _project_in_cache(name: str, repo: str | None) -> Project:
    """Builds go to the user's cache folder, so nothing is left beside the script."""
    location, framework = repo and absolute(repo), FRAMEWORKS.get(name)
    # A framework's own environment knows how to build it from source, and what CuPy needs beyond its wheel.
    needs_own = framework and (framework.runs_on_cupy or not is_on_index(location or RELEASES))
    settings = {"framework" if needs_own else "distribution": name}
    config = {"project": name, "repo": RELEASES, "install_timeout": SOURCE_BUILD_SECONDS, "opwatch": settings}
    options = ["--framework" if framework else "--package", name] * bool(name and not needs_own)
    options += ["--repo", location] if location else []
    project = Project(Config.from_json(config | folders_in_cache()), location, options=options)
    project.framework_in_use = name if framework else None
    return project
