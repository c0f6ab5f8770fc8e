"""Renders the HTML templates. Every value is escaped unless a template says otherwise."""

import hashlib
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

WWW = Path(__file__).with_name("site") / "www"
_TEMPLATES = Path(__file__).with_name("templates")


@cache
def _environment() -> Environment:
    loader = FileSystemLoader([_TEMPLATES, WWW])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)


@cache
def pages_version() -> str:
    """A digest of the site's scripts and styles."""
    contents = b"".join(path.read_bytes() for path in sorted(WWW.rglob("*")) if path.is_file())
    return hashlib.sha256(contents).hexdigest()[:12]


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values) + "\n"
