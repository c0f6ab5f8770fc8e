"""The `opwatch` command: arguments in, one call, exit code out."""

import sys

import click
from asv.console import log

from .. import plugin
from ..console import say
from ..errors import COULD_NOT_MEASURE
from ..exits import exit_code_of
from . import catalogue, checking, frameworks, history, results, searching, setup


@click.group(
    commands=[
        setup.init,
        setup.doctor,
        catalogue.list_cases,
        history.track,
        checking.compare,
        checking.calibrate,
        searching.bisect,
        searching.hunt,
        searching.explain,
        frameworks.versus,
        results.export,
        results.merge,
        frameworks.coverage,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="opwatch")
def cli() -> None:
    """Track the speed of deep-learning operators across the history of their frameworks."""


def _run() -> int:
    # Not click's own `main`, which answers a closed pipe with 1, our code for "slower".
    try:
        with cli.make_context("opwatch", sys.argv[1:]) as context:
            return int(cli.invoke(context))
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except click.ClickException as error:
        # A mistake gets one line. With no arguments at all, the "error" is the help.
        say(error.format_message())
        return COULD_NOT_MEASURE


def main() -> None:
    log.enable()
    plugin.setup()
    sys.exit(exit_code_of(_run))
