"""The options that name a user's own work, and the `record` command."""

import os
from functools import wraps
from typing import Any

import click
from packaging.requirements import InvalidRequirement, Requirement

from ..commands.record import record as run_record
from ..own_work.code import without_indent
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


def with_own_work(command: options.Command) -> options.Command:
    """Passes `work`, which may be None. It goes above the decorator that passes `lab`, which takes it."""

    @click.option(
        "--script",
        metavar="FILE[:FUNCTION]",
        help="Measure this in place of the catalogue. Its arguments follow it, inside the same quotes.",
    )
    @click.option(
        "--stmt", "statements", multiple=True, metavar="CODE", help="Or measure this statement, as in timeit."
    )
    @click.option("--setup", "setups", multiple=True, metavar="CODE", help="Runs once, before --stmt.")
    @_shared_options
    @wraps(command)
    def run(script: str | None, statements: tuple[str, ...], setups: tuple[str, ...], **others: Any) -> int:
        shared = {name: others.pop(name) for name in ("packages", "timeout", "may_write")}
        if script is not None and (statements or setups):
            raise click.UsageError("Give --script, or --stmt with its --setup, but not both.")
        work = None
        if script is not None:
            work = script_work(script, **shared)
        elif statements:
            statement, setup = without_indent(statements), without_indent(setups)
            work = OwnWork(statement=statement, setup=setup, folder=os.getcwd(), **shared)
        elif setups or any(shared.values()):
            raise click.UsageError(
                "--setup needs --stmt." if setups else "--with, --timeout and --allow-writes need --script or --stmt."
            )
        if others.get("by_operator") and (work is None or work.is_whole_script):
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
