"""The group of all commands, and the function that runs one."""

import sys

import click

from ..asv_compat import safe_files
from ..results.migrations import stored_credentials
from ..system.console import say, start_logging
from ..system.exits import ExitCode, exit_code_of
from . import comparing, history, own_work, project, results, sweep


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Wrap each command's first sentence, where click would cut it off."""
        rows = [(name, self.commands[name].get_short_help_str(limit=sys.maxsize)) for name in self.list_commands(ctx)]
        with formatter.section("Commands"):
            formatter.write_dl(rows)


@click.group(
    cls=_Commands,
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
        sweep.sweep,
        own_work.record,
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


def run() -> int:
    start_logging()
    safe_files.install()
    stored_credentials.install()
    return exit_code_of(_run)
