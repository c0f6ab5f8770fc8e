"""Lays out --help: the commands by job, and a command's everyday options before its others."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from ..contract.text_enum import TextEnum

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Section(TextEnum):
    """The headings of a command's options, in their order. An option that names none is an everyday one."""

    EVERYDAY = "Options"
    OWN_WORK = "More for your own code"
    CASES = "More ways to select cases"
    RARE = "Less often needed"
    MANY_MACHINES = "Shards and clusters"


class _Option(click.Option):
    def __init__(self, *arguments: Any, section: Section, **attributes: Any) -> None:
        super().__init__(*arguments, **attributes)
        self.section = section


def option_in(section: Section, *names: str, **attributes: Any) -> Callable[[_Function], _Function]:
    """`click.option`, for one that is listed under a later heading."""
    return click.option(*names, cls=_Option, section=section, **attributes)


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [one for one in self.get_params(ctx) if isinstance(one, click.Option)]
        for section in Section:
            own = (one for one in options if getattr(one, "section", Section.EVERYDAY) == section)
            if rows := [row for one in own if (row := one.get_help_record(ctx))]:
                with formatter.section(section):
                    formatter.write_dl(rows)


class CommandsByJob(click.Group):
    def __init__(self, *arguments: Any, jobs: Mapping[str, Sequence[click.Command]], **attributes: Any) -> None:
        attributes["commands"] = [command for own in jobs.values() for command in own]
        super().__init__(*arguments, **attributes)
        self._jobs = jobs

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, commands in self._jobs.items():
            with formatter.section(job):
                # With no limit, a first sentence is wrapped where click would cut it off.
                formatter.write_dl(
                    [(f"{one.name:{width}}", one.get_short_help_str(limit=sys.maxsize)) for one in commands]
                )
