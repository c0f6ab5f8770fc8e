"""Puts the pages beside a site's data, and a landing page beside the sites of all histories."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ...system.files import write_atomically
from ..pages import WWW, render
from .data import write_data

DATA_FOLDER = "opwatch/data"


class _SiteSummary(NamedTuple):
    name: str
    span: str
    revisions: int
    operators: int
    changes: int


def sites_in(root: Path) -> list[Path]:
    return sorted(site for site in root.glob("[!.]*") if (site / DATA_FOLDER / "site.json").exists())


def add_pages(site: Path, other_sites: Iterable[Path]) -> None:
    shutil.copytree(WWW, site / "opwatch", dirs_exist_ok=True)
    (site / "opwatch" / "index.html").replace(site / "index.html")
    # The other sites' values are copied in, because `asv preview` serves one site and nothing beside it.
    latest_files = (one / DATA_FOLDER / "latest.json" for one in [site, *other_sites])
    write_data(
        site / DATA_FOLDER / "versus.json", [row for path in latest_files for row in json.loads(path.read_bytes())]
    )


def write_landing_page(root: Path) -> None:
    page = render("landing.html", title="opwatch", sites=map(_summarize, sites_in(root)))
    write_atomically(root / "index.html", page, durable=False)


def _summarize(site: Path) -> _SiteSummary:
    data = json.loads((site / DATA_FOLDER / "site.json").read_bytes())
    revisions = data["revisions"]
    span = f"{revisions[0]['label']} to {revisions[-1]['label']}" if revisions else "no results yet"
    return _SiteSummary(site.name, span, len(revisions), len(data["operators"]), data["total"])
