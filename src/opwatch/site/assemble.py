"""Puts the pages beside the data, and the landing page beside the sites."""

import json
import shutil
from html import escape
from pathlib import Path
from urllib.parse import quote

from ..files import write_atomically
from .data import write_json

WWW = Path(__file__).with_name("www")
DATA = "opwatch/data"


def page(title: str, body: str) -> str:
    """A page that needs no other file."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{(WWW / 'style.css').read_text('utf-8')}</style></head>"
        f"<body><main><h1>{escape(title)}</h1>{body}</main></body></html>\n"
    )


def sites_in(root: Path) -> list[Path]:
    return sorted(site for site in root.glob("[!.]*") if (site / DATA / "site.json").exists())


def add_pages(site: Path, siblings: list[Path]) -> None:
    shutil.copytree(WWW, site / "opwatch", dirs_exist_ok=True)
    (site / "opwatch" / "index.html").replace(site / "index.html")
    # Copied in, because `asv preview` serves one site and nothing beside it.
    latest = [row for one in [site, *siblings] for row in json.loads((one / DATA / "latest.json").read_bytes())]
    write_json(site / DATA / "versus.json", latest)


def write_landing_page(root: Path) -> None:
    cards = []
    for site in sites_in(root):
        data = json.loads((site / DATA / "site.json").read_bytes())
        revisions = data["revisions"]
        span = f"{revisions[0]['label']} to {revisions[-1]['label']}" if revisions else "no results yet"
        facts = f"{span}: {len(revisions)} revisions, {len(data['operators'])} operators, {data['total']} changes"
        cards.append(
            f'<section class="card"><h2><a href="{quote(site.name)}/index.html">{escape(site.name)}</a></h2>'
            f'<p class="dim">{escape(facts)}</p></section>'
        )
    write_atomically(root / "index.html", page("opwatch", "".join(cards)), durable=False)
