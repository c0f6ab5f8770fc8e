"""The reader remembers the last file's bases, which must never show in what it says of the next."""

import json

import numpy as np

from opwatch.results.notes_reader import NotesReader
from opwatch.results.provenance import Provenance
from opwatch.results.store import update_standard

NAMES = [f"a.time_it({number})" for number in range(6)]
BASES = [None, *({"check": check, "build": build} for check in ("now", "then") for build in ("now", "then"))]


def test_each_file_is_judged_by_its_own_bases(tmp_path):
    standard = update_standard(tmp_path / "standard", {"a.time_it": "now"}, "now", has_results=False)
    reader, rng, path = NotesReader(standard, NAMES), np.random.default_rng(0), tmp_path / "notes.opwatch"
    for _ in range(100):
        bases = {name: basis for name in NAMES if (basis := BASES[rng.integers(len(BASES))])}
        state = rng.choice(["sound", "damaged", "missing"], p=[0.7, 0.2, 0.1])
        stored = bases | ({NAMES[3]: {"check": 1}} if state == "damaged" else {})
        path.write_text(json.dumps({"format": 1, "context": {}, "cases": {}, "bases": stored, "subject": "Read"}))
        if state == "missing":
            path.unlink()
        has_result = rng.random(len(NAMES)) < 0.8
        notes, stale = reader.read(path, has_result)
        known = {name: Provenance(**basis) for name, basis in bases.items()} if state == "sound" else {}
        verdicts = {column: standard.staleness(name, known.get(name)) for column, name in enumerate(NAMES)}
        assert stale == {column: why for column, why in verdicts.items() if why and has_result[column]}
        assert notes.subject == ("Read" if state == "sound" else "")
