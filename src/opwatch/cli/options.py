"""Options that several commands share. A decorator here may turn a group of options into one object."""

import math
import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import wraps
from pathlib import Path
from typing import Any

import click

from ..builds.build import THREAD_VARIABLES
from ..builds.histories.nightlies import use_nightlies_if_named
from ..builds.targets import sides_in
from ..labs import open_lab
from ..labs.matrix import chosen_python
from ..labs.protocol import Lab
from ..model.shards import Shard
from ..own_work.opening import open_work_lab
from ..own_work.project import project_for_work, tracked_work
from ..project.config_files import NoProject, open_project
from ..project.frameworks import FRAMEWORKS
from ..project.project import Project
from ..project.scratch import framework_in, scratch_project
from ..report.output import ReportFiles, require_writable
from ..system.hardware import limit_cores
from ..system.text import did_you_mean
from .help import Section, option_in

Command = Callable[..., int]
_STORING_COMMANDS = ("track", "hunt")


class OutputPath(click.Path):
    """A file or folder to write to. It is tried at once, so that a mistake costs no measuring."""

    def __init__(self, is_folder: bool = False) -> None:
        super().__init__(file_okay=not is_folder, dir_okay=is_folder, writable=True, readable=False, path_type=Path)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        given = Path(os.fsdecode(super().convert(value, param, ctx)))
        if os.path.exists(given) and not given.is_file() and not given.is_dir():
            return given  # A pipe or a device, such as /dev/stdout, is written in place.
        path = Path(os.path.realpath(given))
        if self.file_okay and os.path.isdir(path):
            self.fail(f"{path} is a folder.", param, ctx)
        require_writable(path if self.dir_okay else path.parent, path)
        return path


OUTPUT_FILE = OutputPath()


class Above(click.FloatRange):
    """A finite number that is larger than the bound."""

    def __init__(self, bound: float) -> None:
        super().__init__(min=bound, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


class OneOf(click.Choice[str]):
    """A choice whose error suggests the nearest value."""

    def __init__(self, choices: Iterable[object]) -> None:
        super().__init__([str(choice) for choice in choices])

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return super().get_invalid_choice_message(value, ctx) + did_you_mean(str(value), self.choices)


class SomeOf(OneOf):
    """One choice, or several with commas between them."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return ",".join(OneOf.convert(self, item, param, ctx) for item in items_in([value]) or [value])


def items_in(values: Iterable[str]) -> list[str]:
    """An option may be repeated, and each value may be a list with commas."""
    return list(dict.fromkeys(item.strip() for value in values for item in value.split(",") if item.strip()))


framework_option = click.option(
    "--framework",
    type=OneOf(FRAMEWORKS),
    help="Default: the one that your code imports, or that of asv.conf.json. `list` shows all.",
)
frameworks_option = click.option(
    "--framework",
    "frameworks",
    multiple=True,
    metavar="NAME[=SIDE]",
    help="Repeatable; default: all. SIDE is a release, interpreter or virtual environment. Without it, the "
    "framework installed beside opwatch is used, or else its newest release.",
)
repo_option = click.option(
    "--repo",
    metavar="PATH_OR_URL",
    help="Use this git repository's commits, not releases. `nightlies` means nightly wheels, as does naming a date.",
)
config_option = option_in(
    Section.RARE, "--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="An asv config."
)
json_option = click.option("--json", "json_file", type=OUTPUT_FILE, help="Also write the result as JSON.")
factor_option = click.option(
    "--factor",
    type=Above(1),
    default=1.03,
    show_default=True,
    metavar="RATIO",
    help="The smallest ratio that counts as a change.",
)
budget_option = click.option(
    "--time-budget", type=Above(0), metavar="SECONDS", help="Stop measuring after this long. Installing does not count."
)
allow_incomplete_option = option_in(
    Section.RARE,
    "--allow-incomplete",
    is_flag=True,
    help="Pass even if a case was never looked at, still looks slower, or fails on both sides.",
)


def _set_measure_all(context: click.Context, option: click.Parameter, is_given: bool) -> None:
    if is_given:
        os.environ["OPWATCH_ALL"] = "1"


def _limit_cores(context: click.Context, option: click.Parameter, count: int | None) -> None:
    if count is not None:
        limit_cores(count)


def _set_threads(context: click.Context, option: click.Parameter, count: int | None) -> None:
    if count is not None:
        # The libraries' own variables are for a project with its own benchmarks.
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(count)))
        context.meta["threads"] = count


threads_option = option_in(
    Section.RARE,
    "--threads",
    type=click.IntRange(min=1),
    metavar="N",
    expose_value=False,
    callback=_set_threads,
    help="Threads for the framework and its BLAS. Default: the config's, or 1. Your own code has no limit.",
)


def effort_options(command: Command) -> Command:
    """`--all` and `--jobs`. They apply to the whole process, so nothing is passed."""
    all_help = "Measure every case in full, even one that runs no changed code."
    measure_all = option_in(
        Section.RARE, "--all", is_flag=True, expose_value=False, callback=_set_measure_all, help=all_help
    )
    jobs = option_in(
        Section.RARE,
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        expose_value=False,
        callback=_limit_cores,
        help="Use at most this many of this machine's cores.",
    )
    return measure_all(jobs(command))


def with_environments(command: Command) -> Command:
    """Passes `environments`, as asv's `-E` specifiers. It goes above the decorator that passes `lab`."""

    @option_in(
        Section.RARE,
        "-E",
        "--environment",
        "specifiers",
        multiple=True,
        metavar="NAME",
        help="An environment's name, or TYPE:PYTHON as in asv; repeatable. Default: the config's whole matrix.",
    )
    @option_in(Section.RARE, "--python", "pythons", multiple=True, metavar="VERSION", help="The same as -E :VERSION.")
    @wraps(command)
    def run(specifiers: tuple[str, ...], pythons: tuple[str, ...], **others: Any) -> int:
        return command(environments=(*specifiers, *(f":{python}" for python in pythons)), **others)

    return run


def project_options(command: Command) -> Command:
    """Passes `framework`, `repo` and `config`."""
    return framework_option(repo_option(config_option(command)))


def _open_lab(
    config: Path | None,
    framework: str | None,
    repo: str | None,
    others: dict[str, Any],
    scheduler: str | None = None,
    machine: str | None = None,
) -> AbstractContextManager[Lab]:
    """It takes `work` and `package` out of the command's other arguments."""
    work, package, specifiers = others.pop("work", None), others.pop("package", None), others.get("environments", ())
    if work:
        sides = [name for text in _revisions_typed() for name in sides_in(text)]
        project = project_for_work(work, sides, config, framework, repo, package, chosen_python(specifiers))
    else:
        project = _project_or_catalogue(config, framework, repo)
        work = tracked_work(project)
    if work and scheduler:
        raise click.UsageError("A library's pytest benchmarks run on this machine alone, with no --scheduler.")
    project.revisions_typed = _revisions_typed()
    use_nightlies_if_named(project, project.revisions_typed)
    if work:
        return open_work_lab(project, work, machine, specifiers)
    return open_lab(project, scheduler, machine, specifiers)


def _project_or_catalogue(config: Path | None, framework: str | None, repo: str | None) -> Project:
    """Outside a project, a framework is measured on the catalogue, unless results would be left in the cache."""
    try:
        return open_project(config, framework, repo)
    except NoProject:
        framework = framework or (repo and framework_in(repo))
        if not framework or click.get_current_context().command.name in _STORING_COMMANDS:
            raise
    return scratch_project(framework, repo)


def _revisions_typed() -> list[str]:
    """Each command that opens a lab takes only revisions and ranges as its arguments."""
    context = click.get_current_context()
    values = (context.params[str(one.name)] for one in context.command.params if isinstance(one, click.Argument))
    return [text for value in values for text in ((value,) if isinstance(value, str) else value or ())]


def with_local_lab(command: Command) -> Command:
    """Passes `lab`, which is this machine."""

    @project_options
    @wraps(command)
    def run(framework: str | None, repo: str | None, config: Path | None, **others: Any) -> int:
        with _open_lab(config, framework, repo, others) as lab:
            return command(lab=lab, **others)

    return run


def with_any_lab(command: Command) -> Command:
    """Passes `lab` and `shard`, for a command that can run on many machines."""

    @project_options
    @option_in(
        Section.MANY_MACHINES,
        "--shard",
        metavar="I/N",
        help="Take part I of N of the cases. `opwatch merge` joins the parts.",
    )
    @option_in(
        Section.MANY_MACHINES, "--scheduler", metavar="ADDRESS", help="Measure on the workers of this Dask scheduler."
    )
    @option_in(
        Section.MANY_MACHINES,
        "--machine",
        metavar="NAME",
        help="The name that the results are stored under, as in asv. With --scheduler: the kind of hardware to use.",
    )
    @wraps(command)
    def run(
        framework: str | None,
        repo: str | None,
        config: Path | None,
        shard: str | None,
        scheduler: str | None,
        machine: str | None,
        **others: Any,
    ) -> int:
        parsed_shard = None if shard is None else Shard.parse(shard)
        with _open_lab(config, framework, repo, others, scheduler, machine) as lab:
            return command(lab=lab, shard=parsed_shard, **others)

    return run


def with_report_files(command: Command) -> Command:
    """Passes `files`."""

    @json_option
    @click.option("--markdown", type=OUTPUT_FILE, help="Also write a pull request comment.")
    @click.option("--html", type=OUTPUT_FILE, help="Also write a self-contained page.")
    @option_in(
        Section.RARE, "--all-rows", is_flag=True, help="List every case. By default a long report only counts the same."
    )
    @wraps(command)
    def run(json_file: Path | None, markdown: Path | None, html: Path | None, all_rows: bool, **others: Any) -> int:
        named = [path for path in (json_file, markdown, html) if path and (path.is_file() or not path.exists())]
        if len(set(named)) < len(named):
            raise click.UsageError("--json, --markdown and --html each need a file of their own.")
        return command(files=ReportFiles(json_file, markdown, html, all_rows), **others)

    return run
