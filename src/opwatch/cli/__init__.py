"""The `opwatch` program. Each command here turns its arguments into one call of `commands/`."""

import sys

import click
from asv.console import log

from ..asv_compat import safe_files
from ..system.console import say
from ..system.exits import ExitCode, exit_code_of
from . import comparing, history, project, results


@click.group(
    commands=[
        project.init,
        project.doctor,
        project.list_cases,
        history.track,
        comparing.compare,
        comparing.calibrate,
        history.bisect,
        history.hunt,
        comparing.explain,
        comparing.versus,
        results.export,
        results.merge,
        project.coverage,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="opwatch")
def cli() -> None:
    """Track the speed of deep-learning operators across the history of their frameworks."""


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


def main() -> None:
    log.enable()
    safe_files.install()
    sys.exit(exit_code_of(_run))
