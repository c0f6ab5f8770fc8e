"""`asv publish`, with our pages in place of asv's, built aside so that a failure leaves the old site."""

import copy
import shutil
import time
from pathlib import Path
from typing import Any

from asv import util
from asv.benchmarks import Benchmarks
from asv.commands.publish import Publish
from asv.console import log
from asv.machine import iter_machine_files
from asv.publishing import OutputPublisher

from ..errors import OpwatchError
from ..project import Project
from ..site.accepted import read_accepted
from ..site.assemble import DATA, add_pages, sites_in, write_landing_page
from ..site.data import SiteData
from ..table import read_table


def publish(project: Project, range_spec: str | None = None, pull: bool = True, html_dir: str | None = None) -> None:
    site = Path(html_dir or project.conf.html_dir).absolute()
    if site.exists() and any(site.iterdir()) and not (site / "index.html").exists():
        raise OpwatchError(f"{site} holds something other than a site, and publishing would replace it.")
    if pull:
        project.history.pull()
    accepted = read_accepted(project.accepted_file, project.history)
    for path in iter_machine_files(project.conf.results_dir):
        util.load_json(path, api_version=1)
    if not Path(Benchmarks.get_benchmark_file_path(project.conf.results_dir)).exists():
        Benchmarks(project.conf, []).save()
    conf = copy.copy(project.conf)
    fresh, old = (site.with_name(f".{site.name}.{state}") for state in ("new", "old"))
    conf.html_dir = str(fresh)
    try:
        graphs, revisions = _run_asv(conf, range_spec)
        started = time.monotonic()
        only = None if range_spec is None else set(project.history.get_hashes_from_range(range_spec))
        SiteData(project, read_table(conf, project.history, only)).write(fresh / DATA, graphs, revisions, accepted)
        root = Path(project.conf.html_dir).parent
        add_pages(fresh, [other for other in sites_in(root) if other.name != project.history_name])
        shutil.rmtree(old, ignore_errors=True)
        if site.exists():
            site.rename(old)
        fresh.rename(site)
    finally:
        shutil.rmtree(fresh, ignore_errors=True)
    log.info(f"Wrote the dashboard in {time.monotonic() - started:.1f} s")
    shutil.rmtree(old, ignore_errors=True)
    if html_dir is None:
        write_landing_page(root)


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
