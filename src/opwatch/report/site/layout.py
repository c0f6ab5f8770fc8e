"""Puts the pages beside a site's data, and a landing page beside the sites of all histories."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from ...system.files import write_atomically
from ..pages import WWW, pages_version, render

DATA_FOLDER = "opwatch/data"


class _SiteSummary(NamedTuple):
    name: str
    span: str
    revisions: int
    operators: int
    changes: int


def sites_in(root: Path) -> list[Path]:
    return sorted(site for site in root.glob("[!.]*") if (site / DATA_FOLDER / "site.json").exists())


def add_pages(site: Path) -> None:
    """The scripts' folder is named after their content, so a browser's cache can't mix those of two releases."""
    shutil.copytree(WWW, site / "opwatch" / pages_version())
    modules = sorted(path.relative_to(WWW).as_posix() for path in WWW.rglob("*.js"))
    (site / "index.html").write_text(render("index.html", pages=pages_version(), modules=modules), encoding="utf-8")


def write_landing_page(root: Path) -> None:
    page = render("landing.html", title="opwatch", sites=map(_summarize, sites_in(root)))
    write_atomically(root / "index.html", page, durable=False)


def _summarize(site: Path) -> _SiteSummary:
    data = json.loads((site / DATA_FOLDER / "site.json").read_bytes())
    revisions = data["revisions"]
    span = f"{revisions[0]['label']} to {revisions[-1]['label']}" if revisions else "no results yet"
    return _SiteSummary(site.name, span, len(revisions), len(data["operators"]), data["total"])
