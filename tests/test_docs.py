"""The manual's links resolve, and its command lines are ones that the real CLI takes."""

import re
import shlex
from pathlib import Path

import click
import pytest

from opwatch.cli.program import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def resolves(path, anchor):
    if not (anchor and path.exists()):
        return path.exists()
    headings = re.findall(r"^#+ (.+)", prose(path), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def command_lines(page):
    """The words after `opwatch`, in each code span and each line of a shell block."""
    lines = [span.replace("\n", " ") for span in re.findall(r"`([^`]+)`", prose(page))]
    for language, block in FENCE.findall(page.read_text(encoding="utf-8")):
        if language in ("sh", "console"):
            typed = block.replace("\\\n", " ").splitlines()
            lines += [line.removeprefix("$ ") for line in typed if language == "sh" or line.startswith("$ ")]
    for line in lines:
        if found := re.match(r"""(?:\w+=(?:"[^"]*"|\S*) +)*(?:\.venv/bin/)?opwatch (.+)""", line):
            yield shlex.split(found[1], comments=True)


def parse(words):
    """Raise what click would, without the callbacks, which open files. A word in capitals stands for any value."""
    if words[0].startswith("-") or words[0].isupper():
        command, arguments = cli, words[:1]
    else:
        _, command, arguments = cli.resolve_command(click.Context(cli), words)
    context = click.Context(command)
    values, left_over, _ = command.make_parser(context).parse_args(arguments)
    if left_over and command is not cli:
        raise click.UsageError(f"Too many arguments: {left_over}")
    for parameter in command.params:
        if isinstance(parameter.type, click.Choice):
            given = values.get(parameter.name, [])
            for value in given if isinstance(given, list) else [given]:
                if not value.isupper():
                    parameter.type.convert(value, parameter, context)


@each_page
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(*link)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(ROOT / "README.md")} == set()


def test_pages_that_the_source_names_exist():
    sources = [path for folder in ("src", "benchmarks", "scripts") for path in (ROOT / folder).rglob("*.py")]
    pattern = re.compile(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?")
    named = {found for path in sources for found in pattern.findall(path.read_text(encoding="utf-8"))}
    assert named
    assert [(path, anchor) for path, anchor in named if not resolves(ROOT / path, anchor)] == []


@each_page
def test_command_lines_parse(page):
    for words in command_lines(page):
        parse(words)


def test_every_command_is_shown():
    assert set(cli.commands) - {words[0] for page in PAGES for words in command_lines(page)} == set()


@pytest.mark.parametrize("line", ["compaer A B", "compare A B --fast", "compare A B C", "list --tier huge", "--fast"])
def test_a_wrong_command_line_is_noticed(line):
    with pytest.raises(click.UsageError):
        parse(line.split())
