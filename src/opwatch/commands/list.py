"""`opwatch list`: show the catalogue, whichever frameworks are installed."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..measure.discovery import declared_suite, select
from ..model.case import Case
from ..model.selection import Selection
from ..project.frameworks import FRAMEWORKS
from ..project.project import Project
from ..report.catalogue import Catalogue, catalogue_json, catalogue_text
from ..report.output import write_json
from ..system.console import say, show
from ..system.exits import ExitCode


def list_cases(
    project: Project, framework: str | None, selection: Selection, json_file: Path | None = None
) -> ExitCode:
    catalogue, import_errors = read_catalogue(
        project.benchmark_dir, [framework] if framework else FRAMEWORKS, selection
    )
    show(catalogue_text(catalogue))
    write_json(json_file, catalogue_json(catalogue))
    for error in import_errors:
        say(error)
    return ExitCode.COULD_NOT_MEASURE if import_errors else ExitCode.OK


def read_catalogue(folder: Path, frameworks: Iterable[str], selection: Selection) -> tuple[Catalogue, list[str]]:
    """The selected cases, and the errors of any files that can't be imported."""
    owners: dict[Case, list[str]] = defaultdict(list)
    import_errors: list[str] = []
    for framework in frameworks:
        suite = declared_suite(folder, framework)
        import_errors += suite.import_errors
        for case in suite.cases:
            owners[case].append(framework)
    selected = select(selection, sorted(owners, key=lambda case: case.benchmark.name))
    return {case: owners[case] for case in selected}, list(dict.fromkeys(import_errors))
