"""The options that name a user's own work, and the `record` command."""

import os
import re
from functools import wraps
from typing import Any

import click
from packaging.requirements import InvalidRequirement, Requirement

from ..commands.record import record as run_record
from ..own_work.code import without_indent
from ..own_work.project import library_tests
from ..own_work.settings import SideSettings
from ..own_work.work import OwnWork, script_work
from . import options
from .help import Section, SectionedCommand, option_in


def _requirements(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return tuple(sorted({str(Requirement(value)) for value in values}))
    except InvalidRequirement as error:
        raise click.BadParameter("write one package, such as scipy or 'scipy<1.14', and repeat the option.") from error


def _shared_options(command: options.Command) -> options.Command:
    packages = option_in(
        Section.OWN_WORK,
        "--with",
        "packages",
        multiple=True,
        metavar="PACKAGE",
        callback=_requirements,
        help="Install this too, in one version for both sides; repeatable.",
    )
    timeout = option_in(
        Section.OWN_WORK,
        "--timeout",
        type=options.Above(0),
        metavar="SECONDS",
        help="For one run of it. Default: the config's, or 60.",
    )
    writes = option_in(
        Section.OWN_WORK,
        "--allow-writes",
        "may_write",
        is_flag=True,
        help="Let it change your real files, in each of its many runs.",
    )
    return packages(timeout(writes(command)))


def _package_name(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    if name is not None and not re.fullmatch(r"[A-Za-z\d]([\w.-]*[A-Za-z\d])?", name):
        raise click.BadParameter("write only its name on the index, such as scipy. The sides are its releases.")
    return name


def _variables(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    if not all(re.match(r"[A-Za-z_]\w*=", value) for value in values):
        raise click.BadParameter("write it as NAME=VALUE.")
    return list(dict(value.split("=", 1) for value in values).items())


def _settings_options(command: options.Command) -> options.Command:
    for side in ("head", "base"):
        setup_help, env_help = f"Run this first, on the {side} alone.", f"Set this variable on the {side} alone."
        command = option_in(Section.OWN_WORK, f"--{side}-setup", multiple=True, metavar="CODE", help=setup_help)(
            command
        )
        command = option_in(
            Section.OWN_WORK, f"--{side}-env", multiple=True, metavar="NAME=VALUE", callback=_variables, help=env_help
        )(command)
    return command


def with_own_work(command: options.Command) -> options.Command:
    """Passes `work`, which may be None, and `package`, to the decorator below it that passes `lab`."""

    @click.option(
        "--script",
        metavar="FILE[:FUNCTION]",
        help="Measure this in place of the catalogue: a script, a notebook, a pyperf script, or a pytest file or "
        "folder. Its arguments follow it, inside the same quotes.",
    )
    @click.option(
        "--stmt", "statements", multiple=True, metavar="CODE", help="Or measure this statement, as in timeit."
    )
    @click.option("--setup", "setups", multiple=True, metavar="CODE", help="Runs once, before --stmt.")
    @click.option(
        "--package",
        metavar="NAME",
        callback=_package_name,
        help="The sides are releases of this package, or with --repo its commits. Default: the one that your code "
        "imports, and that has both releases.",
    )
    @_shared_options
    @_settings_options
    @wraps(command)
    def run(script: str | None, statements: tuple[str, ...], setups: tuple[str, ...], **others: Any) -> int:
        shared = {name: others.pop(name) for name in ("packages", "timeout", "may_write")}
        base, head = (
            SideSettings(variables=others.pop(f"{side}_env"), setup=without_indent(others.pop(f"{side}_setup")))
            for side in ("base", "head")
        )
        settings = base, head
        if script is not None and (statements or setups):
            raise click.UsageError("Give --script, or --stmt with its --setup, but not both.")
        work = None
        if script is not None:
            work = script_work(script, settings=settings, **shared)
        elif statements:
            statement, setup = without_indent(statements), without_indent(setups)
            work = OwnWork(statement=statement, setup=setup, folder=os.getcwd(), settings=settings, **shared)
        elif setups:
            raise click.UsageError("--setup needs --stmt.")
        elif not others["framework"] and (tests := library_tests(others["config"], others["repo"])):
            work = script_work(str(tests), is_implied=True, settings=settings, **shared)
        elif any(shared.values()):
            raise click.UsageError("--with, --timeout and --allow-writes need --script or --stmt.")
        elif any(settings) or others["package"]:
            raise click.UsageError("--package, and a side's own -env and -setup, need --script or --stmt.")
        if others.get("by_operator") and not (work and work.is_call):
            raise click.UsageError("--by-operator needs --script FILE:FUNCTION, or --stmt.")
        if work and (others.get("shard") or others.get("scheduler")):
            raise click.UsageError("--script and --stmt run on this machine alone, with no --shard or --scheduler.")
        return command(work=work, **others)

    return run


@click.command(cls=SectionedCommand)
@click.argument("function", metavar="FILE:FUNCTION")
@click.argument("side", required=False)
@click.option("--name", required=True, help="Of the file in the benchmark folder, and so of its cases.")
@options.project_options
@_shared_options
def record(function: str, packages: tuple[str, ...], timeout: float | None, may_write: bool, **arguments: Any) -> int:
    """Save the operators that your function calls, as benchmarks to track.

    --bench NAME then selects them. It runs on SIDE. Without one, it uses the framework that is installed beside
    opwatch, or else the newest revision.
    """
    work = script_work(function, packages=packages, timeout=timeout, may_write=may_write)
    if work.function is None:
        raise click.UsageError(f"Name the function to record, as in {function}:main.")
    return run_record(work, **arguments)
