"""`opwatch record`: save the operators that a function dispatches, as cases of the project."""

import importlib.util
import keyword
import sys
from pathlib import Path

from ..builds.targets import resolve_target
from ..contract import CATALOGUE
from ..contract.own_work import Recording
from ..own_work.inference import framework_of
from ..own_work.opening import open_work_lab
from ..own_work.replays import record_on
from ..own_work.suites import recorded_code
from ..own_work.work import OwnWork
from ..project.config_files import open_project
from ..project.config_search import find_config
from ..project.frameworks import framework_named
from ..project.location import RELEASES, absolute
from ..project.project import Project
from ..project.scaffold import make_project
from ..system.console import say, show
from ..system.errors import OpwatchError
from ..system.exits import ExitCode
from ..system.files import write_atomically
from ..system.text import counted, one_line

_HEADING = '''\
"""The operators that one call of a function dispatches. `opwatch record` wrote this.

It has no value of any array, but it does have the numbers that were passed as arguments.
Each line is a case, which runs on random values and has no reference. Delete the lines that you don't need.
"""

'''


def record(
    work: OwnWork, name: str, side: str | None, config: Path | None, framework: str | None, repo: str | None
) -> ExitCode:
    """Without a side, it uses the framework that is installed beside opwatch, or else the newest revision."""
    if not (name.isidentifier() and name.isascii() and name[0] != "_") or keyword.iskeyword(name):
        raise OpwatchError(f"--name '{one_line(name)}' must start with a letter, and have only letters, digits and _.")
    project = _open_or_make_project(work, config, framework, repo)
    if project.framework is None:
        raise OpwatchError("Recorded cases need a framework's project. Make one with `opwatch init DIR`.")
    file = project.benchmark_dir / f"{name}.py"
    is_recording = file.is_file() and "cases_for(__name__" in file.read_text(errors="replace")
    if not is_recording and any(path.exists() for path in (file, file.with_suffix(""), CATALOGUE / file.name)):
        raise OpwatchError(f"There are benchmarks named {name} already. Choose another --name.")
    is_installed = project.tracks_releases and not work.packages and importlib.util.find_spec(project.package)
    with open_work_lab(project, work) as lab:
        lab.history.fetch()
        target = resolve_target(project, lab.history, side or (sys.executable if is_installed else "HEAD"))
        (recording,) = record_on(lab, [target])
    for operator, reason in recording.left_out.items():
        say(one_line(f"Left out: {operator}, because {reason}"))
    if not recording.calls:
        raise OpwatchError(f"{work.title} dispatches no operator of {project.framework.name} that can be replayed.")
    write_atomically(file, _HEADING + recorded_code(project.framework.name, recording.calls))
    show(_summary(recording, file, name, project.framework.name, was_replaced=is_recording))
    return ExitCode.OK


def _open_or_make_project(work: OwnWork, config: Path | None, framework: str | None, repo: str | None) -> Project:
    if config:
        return open_project(config, framework, repo)
    name = framework or framework_of(work)
    if find_config(Path.cwd()) is None:
        if name is None:
            raise OpwatchError(f"{work.title} imports no framework itself. Name one with --framework.")
        make_project(Path(), framework_named(name), absolute(repo or RELEASES))
        say("There was no project here to keep the cases, so one was made, as by `opwatch init`.")
    return open_project(None, name, repo)


def _summary(recording: Recording, file: Path, name: str, framework: str, was_replaced: bool) -> str:
    operators = counted(len({call.name for call in recording.calls}), "operator")
    verb = "Replaced" if was_replaced else "Wrote"
    return (
        f"{verb} {file}: {counted(len(recording.calls), 'case')} of {operators}. Next:\n"
        f"  opwatch track --framework {framework} --bench '^{name}\\.'"
    )
