"""What --help shows first."""

import re

import pytest
from click.testing import CliRunner

from opwatch.cli.program import cli


def sections(*command):
    text = CliRunner().invoke(cli, [*command, "--help"]).output
    parts = re.split(r"^(\S.*):\n", text, flags=re.MULTILINE)[1:]
    return {
        title: re.findall(r"^  (?:-\w, )?([\w-]+)", body, re.MULTILINE)
        for title, body in zip(*[iter(parts)] * 2, strict=True)
    }


def test_each_command_is_listed_once_under_a_job():
    jobs = sections()
    del jobs["Options"]
    assert sorted(name for names in jobs.values() for name in names) == sorted(cli.commands)
    assert max(map(len, jobs.values())) <= 4


@pytest.mark.parametrize("command", ["compare", "hunt", "track"])
def test_everyday_options_come_first_and_clusters_last(command):
    first, *_, last = sections(command).values()
    assert {"--op", "--tier", "--framework", "--repo", "--factor"} <= set(first)
    assert all(name.startswith("--") for name in first)
    assert last == ["--shard", "--scheduler", "--machine"]
