"""The group of all commands, and the function that runs one."""

import sys

import click

from ..asv_compat import safe_files
from ..system.console import say, start_logging
from ..system.exits import ExitCode, exit_code_of
from . import comparing, history, own_work, project, results, tables
from .help import CommandsByJob


@click.group(
    cls=CommandsByJob,
    jobs={
        "Find out whether it got slower": [comparing.compare, comparing.calibrate],
        "Find out where": [history.bisect, history.hunt, comparing.explain],
        "Time an operator's sizes and implementations": [tables.sweep, tables.versus],
        "Keep a history": [history.track, own_work.record, results.export, results.merge],
        "Set up a project": [project.init, project.doctor, project.list_cases, project.coverage],
    },
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="opwatch")
def cli() -> None:
    """Track the speed of deep-learning operators across the history of their frameworks.

    For your own script, start with: opwatch compare OLD NEW --script slow.py
    """


def _run() -> int:
    # click's own `main` is not used, because it answers a closed pipe with 1, which here means "slower".
    try:
        with cli.make_context("opwatch", sys.argv[1:]) as context:
            return int(cli.invoke(context))
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.ClickException as error:
        # A mistake gets one line. With no arguments at all, the message is the help.
        say(error.format_message())
        return ExitCode.COULD_NOT_MEASURE


def run() -> int:
    start_logging()
    safe_files.install()
    return exit_code_of(_run)
