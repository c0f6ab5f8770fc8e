"""`asv publish`: write the dashboard. It is built beside the old one, which stays if anything fails."""

import time
from pathlib import Path

from asv.console import log

from ..asv_compat.publishing import publish_asv_site
from ..builds.histories.asv_repo import config_using
from ..builds.histories.protocol import History
from ..project.project import Project
from ..report.site.accepted import read_accepted
from ..report.site.data_files import SiteData
from ..report.site.layout import DATA_FOLDER, add_pages, sites_in, write_landing_page
from ..report.site.versus import write_tables
from ..results.machines import load_machine, machine_folders
from ..results.table import ResultTable, read_table
from ..system.errors import OpwatchError
from ..system.files import Damaged, replacing_folder


def publish(
    project: Project,
    history: History,
    range_spec: str | None = None,
    folder: Path | None = None,
    table: ResultTable | None = None,
) -> None:
    """Without a folder, it writes to the config's, and also updates the landing page above that.

    `table` is for a caller that has just read the results.
    """
    site, root = (folder or project.html_dir).absolute(), project.html_dir.parent
    if site.exists() and any(site.iterdir()) and not (site / "index.html").exists():
        raise OpwatchError(f"{site} holds something other than a site, and publishing would replace it.")
    accepted = read_accepted(project, history)
    _require_machines(project.results_dir)
    started = time.monotonic()
    table = table or read_table(project, history, set(history.in_range(range_spec)) if range_spec else None)
    seconds_reading = time.monotonic() - started
    with replacing_folder(site) as new_site:
        # asv's own files stay part of the site, for the tools and feeds that read them.
        conf = config_using(history, project.conf)
        conf.html_dir = str(new_site)
        detected = publish_asv_site(conf, range_spec, table.suite, table.derived_at)
        started = time.monotonic() - seconds_reading
        SiteData(project, history, table).write(new_site / DATA_FOLDER, detected, accepted)
        # A project with its own benchmarks has one site, and what lies above that is not ours.
        others = [one for one in (sites_in(root) if project.framework else []) if one.name != project.history_name]
        own, data = new_site / DATA_FOLDER, [one / DATA_FOLDER for one in others]
        write_tables([own, *data], into=[own, *data] if folder is None else [own])
        add_pages(new_site)
        log.info(f"Wrote the dashboard in {time.monotonic() - started:.1f} s")
    if folder is None and project.framework:
        write_landing_page(root)


def _require_machines(results_dir: Path) -> None:
    try:
        for folder in machine_folders(results_dir):
            load_machine(folder)
    except Damaged as damage:
        raise OpwatchError(f"{damage} The old site stays. The next `opwatch track` or `asv run` mends it.") from None
