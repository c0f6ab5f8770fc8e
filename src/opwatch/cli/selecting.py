"""The options that select cases."""

import os
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from click.core import ParameterSource

from ..contract import envvars
from ..contract.facts import Device, Mode, Pass, Tier
from ..model.selection import Selection
from .help import Section, option_in
from .options import Command, OneOf, SomeOf, items_in, threads_option

LAYOUTS = ("contiguous", "channels_last", "strided", "transposed", "broadcast")
# Only generated variants have these, so asking for one means the wide tier, unless another is named.
_ONLY_IN_WIDE = {Mode.INFERENCE, Mode.AUTOCAST, Mode.COMPILE, "bfloat16", "broadcast", "compile_time"}
_VARIANT_METHOD = re.compile(r"(time_forward|time_backward|first_call|compile_time)_variant")


def with_selection(default_tier: Tier | None = Tier.STANDARD, has_threads: bool = True) -> Callable[[Command], Command]:
    """Passes `selection`. A command that shows every tier by default ignores OPWATCH_TIER and OPWATCH_DEVICE."""
    tier_variable, device_variable = (envvars.TIER, "OPWATCH_DEVICE") if default_tier else (None, None)

    def decorate(command: Command) -> Command:
        @click.option("--bench", "-b", multiple=True, metavar="REGEX", help="Searched in each case's name; repeatable.")
        @click.option("--op", multiple=True, metavar="NAME", help="An operator, by our name or the framework's.")
        @option_in(Section.CASES, "--pass", "passes", multiple=True, type=SomeOf(Pass))
        @option_in(
            Section.CASES,
            "--metric",
            "metrics",
            multiple=True,
            metavar="NAME",
            help="Such as time, gpu_time or memory.",
        )
        @option_in(
            Section.CASES, "--dtype", "dtypes", multiple=True, metavar="NAME", help="Such as float32 or bfloat16."
        )
        @option_in(Section.CASES, "--layout", "layouts", multiple=True, type=SomeOf(LAYOUTS))
        @option_in(Section.CASES, "--mode", "modes", multiple=True, type=SomeOf(Mode))
        @click.option(
            "--tier",
            type=OneOf(Tier),
            default=default_tier and str(default_tier),
            envvar=tier_variable,
            show_default=True if default_tier else "full and wide, less the generated cases that were never measured",
            help="full adds large cases to standard, and wide adds more operators and generated variants.",
        )
        @option_in(Section.CASES, "--device", type=OneOf(Device), envvar=device_variable, help="Default: both.")
        @(threads_option if has_threads else lambda command: command)
        @wraps(command)
        def run(
            bench: tuple[str, ...], op: tuple[str, ...], tier: str | None, device: str | None, **others: Any
        ) -> int:
            filters: dict[str, Any] = {
                name: tuple(items_in(others.pop(name))) for name in ("passes", "metrics", "dtypes", "layouts", "modes")
            }
            is_named = click.get_current_context().get_parameter_source("tier") == ParameterSource.COMMANDLINE
            wants_variant = any(value in _ONLY_IN_WIDE for values in filters.values() for value in values)
            if not is_named and (wants_variant or any(map(_VARIANT_METHOD.search, bench))):
                tier = Tier.WIDE
            # The benchmark suite generates variants only if this says "wide".
            os.environ[envvars.TIER] = str(tier or Tier.FULL)
            selection = Selection(
                bench, Tier(tier) if tier else None, Device(device) if device else None, op, **filters
            )
            return command(selection=selection, **others)

        return run

    return decorate
