"""`asv publish`, with our pages in place of asv's, built aside so that a failure leaves the old site."""

import argparse
import copy
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from asv.commands.publish import Publish
from asv.console import log
from asv.machine import iter_machine_files
from asv.plugins import github
from asv.publishing import OutputPublisher

from ..errors import OpwatchError
from ..files import Damaged
from ..project import Project
from ..recovery import load_machine
from ..site.accepted import read_accepted
from ..site.assemble import DATA, add_pages, sites_in, write_landing_page
from ..site.data import SiteData
from ..table import read_table, require_benchmarks


@contextmanager
def built_aside(site: Path) -> Iterator[Path]:
    """A folder that takes the site's place once it is complete."""
    site = site.resolve()
    fresh, old = (site.with_name(f".{site.name}.{state}") for state in ("new", "old"))
    try:
        yield fresh
        shutil.rmtree(old, ignore_errors=True)
        if site.exists():
            site.rename(old)
        fresh.rename(site)
    finally:
        if old.exists() and not site.exists():
            old.rename(site)
        for folder in (fresh, old):
            shutil.rmtree(folder, ignore_errors=True)


def publish(project: Project, range_spec: str | None = None, pull: bool = True, html_dir: str | None = None) -> None:
    site = Path(html_dir or project.conf.html_dir).absolute()
    if site.exists() and any(site.iterdir()) and not (site / "index.html").exists():
        raise OpwatchError(f"{site} holds something other than a site, and publishing would replace it.")
    if pull:
        project.history.pull()
    accepted = read_accepted(project.accepted_file, project.history)
    for path in iter_machine_files(project.conf.results_dir):
        try:
            load_machine(Path(path))
        except Damaged as damage:
            raise OpwatchError(
                f"{damage} The old site stays. The next `opwatch track` or `asv run` mends it."
            ) from None
    require_benchmarks(project)
    conf, root = copy.copy(project.conf), Path(project.conf.html_dir).parent
    with built_aside(site) as fresh:
        conf.html_dir = str(fresh)
        graphs, revisions = _run_asv(conf, range_spec)
        started = time.monotonic()
        only = None if range_spec is None else set(project.history.get_hashes_from_range(range_spec))
        SiteData(project, read_table(conf, project.history, only)).write(fresh / DATA, graphs, revisions, accepted)
        add_pages(fresh, [other for other in sites_in(root) if other.name != project.history_name])
        log.info(f"Wrote the dashboard in {time.monotonic() - started:.1f} s")
    if html_dir is None:
        write_landing_page(root)


def to_github_pages(project: Project, stock: Any, args: argparse.Namespace) -> Any:
    """`asv gh-pages`, with the landing page and every history. By itself it would publish asv's pages."""
    publish(project)
    github.Publish = SimpleNamespace(run=lambda conf: None)
    return stock(SimpleNamespace(html_dir=str(Path(project.conf.html_dir).parent)), args)


def _run_asv(conf: Any, range_spec: str | None) -> tuple[Any, dict[str, int]]:
    """Returns its graphs, which have their steps detected, and its numbering of the revisions."""
    seen: list[Any] = []

    # Defined here, because asv runs every subclass that exists, in any project.
    class Dashboard(OutputPublisher):
        name = "opwatch"
        button_label = "opwatch"
        description = "The opwatch dashboard"

        @classmethod
        def publish(cls, conf: Any, repo: Any, benchmarks: Any, graphs: Any, revisions: dict[str, int]) -> None:
            seen.extend([graphs, revisions])

    Publish.run(conf, range_spec, pull=False)
    return seen[0], seen[1]
