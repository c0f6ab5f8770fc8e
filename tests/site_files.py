"""Reads a published site's data as its pages do."""

import json

import numpy as np


def path_of(site, name):
    data = site / "opwatch/data"
    return data / name if name == "site.json" else data / data_of(site, "site.json")["folder"] / name


def data_of(site, name):
    return json.loads(path_of(site, name).read_text())


def points_of(site, name):
    """The values of an operator's or a revision's file, with None for a gap, and each one's note."""
    form, content = data_of(site, f"{name}.json")["points"], path_of(site, f"{name}.bin").read_bytes()
    values = np.frombuffer(content, f"<f{form['bytes']}", form["count"]).tolist()
    notes = np.frombuffer(content[len(content) - 2 * form["count"] :], "<u2")
    return [None if np.isnan(one) else one for one in values], [form["notes"][number] for number in notes]


def changes_of(site):
    """The most urgent first."""
    index = data_of(site, "changes.json")
    commits, rows = ([index[key][0][at] for at in index[key][1]] if index else [] for key in ("commit", "row"))
    return [data_of(site, f"findings/{commit}.json")[row] for commit, row in zip(commits, rows, strict=True)]
