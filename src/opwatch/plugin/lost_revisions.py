"""Lets `asv run EXISTING` go on when a measured commit was pruned, or a measured release left the index."""

import argparse
from collections.abc import Callable
from typing import Any

from asv.repo import NoSuchNameError, get_repo

from ..asv_compat import hooks
from ..builds.histories.protocol import History
from ..system.console import say
from ..system.errors import BuildError


def pass_over_lost(args: argparse.Namespace, find_lost: Callable[[list[str]], dict[str, str]]) -> None:
    """`find_lost` gives the label of each commit that is lost."""

    def still_there(measured: list[str]) -> list[str]:
        if lost := find_lost(measured):
            names = ", ".join(sorted(lost.values()))
            say(f"Passing over what was measured but can no longer be built, and keeping its results: {names}")
        return [commit for commit in measured if commit not in lost]

    # With --date-period, `asv run NEW` asks for the date of every measured commit.
    if args.range == "EXISTING" or args.date_period is not None:
        hooks.filter_measured_commits(still_there)


def lost_from_history(history: History, commits: list[str]) -> dict[str, str]:
    positions, lost = history.positions(set(commits)), {}
    for commit in commits:
        if positions.get(commit, -1) < 0:
            lost[commit] = commit[:8]
            continue
        try:
            history.published_version(commit)
        except BuildError as error:
            lost[commit] = f"{history.label(commit)} ({error})"
    return lost


def lost_from_asvs_repository(conf: Any, commits: list[str]) -> dict[str, str]:
    repository, lost = get_repo(conf), {}
    for commit in commits:
        try:
            repository.get_hash_from_name(commit)
        except NoSuchNameError:
            lost[commit] = commit[:8]
    return lost
