"""Puts the pages beside a site's data, and a landing page beside the sites of all histories."""

import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from ...system.files import write_atomically
from ...system.text import counted
from ..numbers import ratio_in_words
from ..pages import WWW, pages_version, render

DATA_FOLDER = "opwatch/data"
_LARGEST_NAMED = 3


class _SiteSummary(NamedTuple):
    folder: str
    title: str
    span: str
    still_worse: str
    # The largest of those.
    largest: list[str]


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
    span, still_worse = "No results yet.", ""
    if revisions:
        counts = f"{counted(len(revisions), 'revision')} and {counted(len(data['operators']), 'operator')}"
        span = f"{' to '.join(dict.fromkeys(revisions[at]['label'] for at in (0, -1)))}: {counts}"
    # A site of an earlier release lacks some of these.
    if (cases := data.get("totals", {}).get("open", [0])[0]) or ("totals" in data and len(revisions) > 1):
        still_worse = f"Still worse or broken: {counted(cases, 'change') if cases else 'nothing'}"
    largest = [_describe(row, revisions[row["commit"]]["label"]) for row in data.get("largest", ())[:_LARGEST_NAMED]]
    return _SiteSummary(site.name, data.get("title", site.name), span, still_worse, largest)


def _describe(row: dict[str, Any], revision: str) -> str:
    ratio = row["remaining" if "partly" in row["tags"] else "ratio"]
    size = ratio and ratio_in_words(ratio, row["unit"], row["higher_is_better"])
    what = " ".join(filter(None, [row["operator"] or row["name"], row.get("measure"), row.get("label")]))
    return f"{what}: {size or row['verdict']} since {revision}"
