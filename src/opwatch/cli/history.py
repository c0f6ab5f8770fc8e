"""The commands that work on a range of revisions."""

from typing import Any

import click
from click.core import ParameterSource

from ..builds.targets import names_environment, sides_in
from ..commands.bisect import bisect as run_bisect
from ..commands.hunt import DEFAULT_POINTS
from ..commands.hunt import hunt as run_hunt
from ..commands.track import track as run_track
from ..model.selection import Selection
from . import options
from .help import Section, SectionedCommand, option_in
from .own_work import with_own_work
from .selecting import with_selection

allow_incomplete_option = option_in(
    Section.RARE,
    "--allow-incomplete",
    is_flag=True,
    help="Exit with 0 even if the time budget ran out or a change is undecided.",
)


# The project repeats the first three rows itself. Repeating --json would overwrite the report that holds the command.
_NOT_REPEATED = {
    *("framework", "repo", "config"),
    *("script", "statements", "setups", "packages", "timeout"),
    *("package", "base_env", "head_env", "base_setup", "head_setup"),
    "json_file",
}
_TYPED = "opwatch.typed"


class _Search(SectionedCommand):
    """Keeps the options as they were typed, since some are used up while they are parsed."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        typed = list(args)
        rest = super().parse_args(ctx, args)
        ctx.meta[_TYPED] = self.make_parser(ctx).parse_args(typed)[0]
        return rest


def _options_for_bisect(selection: Selection) -> list[str]:
    """The options of this run that `bisect` needs, to search another history in the same way."""
    context, words = click.get_current_context(), []
    for option in bisect.params:
        name, flag = str(option.name), option.opts[0]
        if not isinstance(option, click.Option) or name in _NOT_REPEATED:
            continue
        if (source := context.get_parameter_source(name)) == ParameterSource.ENVIRONMENT:
            words += [flag, str(getattr(selection, name))]
        elif source == ParameterSource.COMMANDLINE:
            value = context.meta[_TYPED][name]
            values = value if option.multiple else [value]
            words += [flag] if option.is_flag else [word for one in values for word in (flag, one)]
    return words


@click.command(cls=SectionedCommand)
@click.argument("ranges", nargs=-1, metavar="[RANGE]...")
@options.with_any_lab
@with_selection()
@options.factor_option
@options.effort_options
@click.option(
    "--steps",
    "max_revisions",
    type=click.IntRange(min=2),
    help="Measure only this many revisions, evenly spread from the first to the last.",
)
@click.option("--minor-releases", is_flag=True, help="Of each minor release in the ranges, only the newest patch.")
@click.option(
    "--retry", is_flag=True, help="Also try the cases that failed or were skipped, and leave no small change undecided."
)
def track(**arguments: Any) -> int:
    """Measure a range of revisions, store the results, and publish the dashboard.

    It measures what is missing in each RANGE, its start included, and confirms what moved. As in git, 'A^!' is the one
    revision A, and a bare name means its whole history.
    With no RANGE: the revisions measured before and all newer ones, or at first the newest three. A project with its
    own benchmarks starts at its newest measured commit.
    """
    return run_track(**arguments)


@click.command(cls=_Search)
@click.argument("good")
@click.argument("bad")
@with_own_work
@options.with_environments
@options.with_local_lab
@with_selection()
@options.factor_option
@options.effort_options
@options.budget_option
@allow_incomplete_option
@options.json_option
def bisect(**arguments: Any) -> int:
    """Find the package, release or commit behind a difference between GOOD and BAD.

    Each is a revision, or else a virtual environment, a requirements file or a lock file. It follows every case that
    differs. A date, written YYYY-MM-DD, means that day's nightly wheel.
    """
    lab, specifiers = arguments.pop("lab"), arguments["environments"]
    arguments["lab"] = lab.in_each_environment(specifiers)[0] if specifiers else lab
    return run_bisect(options=_options_for_bisect(arguments["selection"]), **arguments)


@click.command(cls=_Search)
@click.argument("range_spec", metavar="RANGE")
@with_own_work
@options.with_any_lab
@with_selection()
@options.factor_option
@options.effort_options
@options.budget_option
@allow_incomplete_option
@options.json_option
@option_in(
    Section.RARE,
    "--points",
    type=click.IntRange(min=2),
    default=DEFAULT_POINTS,
    show_default=True,
    help="How many evenly spaced revisions get every case measured.",
)
@option_in(
    Section.RARE,
    "--sweep-only",
    is_flag=True,
    help="Build only the --points and what bisecting needs. It misses a change that is undone between two.",
)
@option_in(Section.RARE, "--resume/--afresh", default=True, help="Whether to use the comparisons of earlier hunts.")
def hunt(**arguments: Any) -> int:
    """List every change of speed in a range, even one that was undone before its end.

    The largest comes first. Run it again to resume.
    """
    if len(sides := sides_in(arguments["range_spec"])) == 2 and all(map(names_environment, sides)):
        # Nothing lies between two environments that could come and go.
        shared = ("lab", "selection", "factor", "time_budget", "json_file", "allow_incomplete")
        good, bad = sides
        typed = _options_for_bisect(arguments["selection"])
        return run_bisect(good=good, bad=bad, options=typed, **{name: arguments[name] for name in shared})
    return run_hunt(options=_options_for_bisect(arguments["selection"]), **arguments)
