import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opwatch.results.migrations.format_1 import read_notes
from opwatch.results.notes import NOTES_FORMAT, Notes
from opwatch.system.files import Damaged

names = st.builds("{}{}".format, st.sampled_from(["a.b", "a.b_c", "é"]), st.sampled_from(["", "(1)", "('(', 2)"]))
digests = st.sampled_from(["x", "y"])
estimates = st.none() | st.tuples(*[st.floats(1e-3, 1e3)] * 3)
rest = st.tuples(digests, digests, st.just("same"), st.booleans(), st.integers(0, 9), estimates, st.floats(0, 9))
ratios = st.dictionaries(names, rest).map(lambda by_name: [[name, *one] for name, one in by_name.items()])
pairings = st.fixed_dictionaries({"base": digests, "build": st.none(), "factor": st.just(1.1), "ratios": ratios})
bases = st.dictionaries(names, st.fixed_dictionaries({"check": digests, "build": digests}))


def in_order(notes):
    own = [one.model_copy(update={"ratios": sorted(one.ratios)}) for one in notes.pairings]
    return notes.model_copy(update={"pairings": own})


@given(bases, st.lists(pairings, max_size=3), st.dictionaries(names, st.integers(0, 2**40)))
def test_notes_come_back_as_they_were_and_so_do_those_of_format_2(tmp_path_factory, bases, pairings, bytes_moved):
    path = tmp_path_factory.getbasetemp() / "notes.opwatch"
    notes = Notes(context={}, cases={}, bases=bases, pairings=pairings, bytes_moved=bytes_moved)
    NOTES_FORMAT.write(path, notes)
    assert in_order(read_notes(path)) == in_order(notes)
    path.write_text(json.dumps({"format": 2, **notes.model_dump()}))
    assert read_notes(path) == notes


def test_a_number_that_names_no_case_is_damage(tmp_path):
    NOTES_FORMAT.write(path := tmp_path / "notes.opwatch", Notes(context={}, cases={}, bytes_moved={"a": 8}))
    path.write_text(path.read_text().replace("[0,8]", "[1,8]"))
    with pytest.raises(Damaged):
        read_notes(path)
