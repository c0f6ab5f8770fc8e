"""What the site says, held against the export."""

import json
import math
from collections import defaultdict

import pytest
from hypothesis import given, settings
from made_up_results import FAILED, UNBUILT, MadeUp, operator
from site_files import changes_of, data_of, points_of
from untidy_histories import histories, published


def one_series(folder, *values):
    return MadeUp(folder, [operator("a")], len(values)).store(values).publish()


def fates(made):
    changes = sorted(changes_of(made.site), key=lambda one: one["commit"])
    return [(one["verdict"], one["fate"], one["remaining"] and round(one["remaining"], 2)) for one in changes]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([33.1] * 4 + [36.7] * 4 + [34.9, 33.1], ("slower", "undone", 1.0)),
        ([100] * 3 + [1000] * 3 + [170] * 3, ("slower", "partly", 1.7)),
        ([100] * 3 + [200] * 3 + [100] * 3 + [200] * 3, ("slower", "undone", 1.0)),
        ([100] * 3 + [110] * 3 + [2200] * 3, ("slower", "present", 1.1)),
        ([100] * 3 + [1000] * 3 + [170] * 3 + [5000] * 3, ("slower", "partly", 1.7)),
        ([100] * 3 + [200] * 3 + [FAILED], ("slower", "present", 2.0)),
        ([200] * 3 + [100] * 3 + [200] * 3, ("faster", "undone", 1.0)),
    ],
)
def test_a_fate_agrees_with_the_newest_value(tmp_path, values, expected):
    assert fates(one_series(tmp_path, *values))[0] == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([100 * 1.03**at for at in range(20)], ("creep", 0, 19)),
        ([100, 103, 98, 101] * 8 + [480], ("suspected", 31, 32)),
        ([-10] * 4 + [-5] * 4, ("suspected", 3, 4)),
    ],
)
def test_a_creep_a_newest_jump_and_a_change_without_a_ratio_are_listed(tmp_path, values, expected):
    (change,) = changes_of(one_series(tmp_path, *values).site)
    assert (change["kind"], change["after"], change["commit"]) == expected and "open" in change["tags"]


def test_a_revision_that_does_not_build_is_a_finding(tmp_path):
    changes = changes_of(one_series(tmp_path, 1, UNBUILT, UNBUILT, 1, UNBUILT).site)
    assert [(one["commit"], one["fate"], one["undone_at"]) for one in changes] == [
        (4, "present", None),
        (1, "undone", 3),
    ]


def test_a_build_that_fails_in_a_retired_environment_is_not_open(tmp_path):
    made = (
        MadeUp(tmp_path, [operator("a")], 3).store([1, UNBUILT]).store([None, None, 1], setup=("one", "new-threads1"))
    )
    assert [(one["fate"], "open" in one["tags"]) for one in changes_of(made.publish().site)] == [("ended", False)]


def test_a_lost_or_new_case_is_no_change_in_speed(tmp_path):
    made = MadeUp(tmp_path, [operator("a"), operator("b"), operator("c")], 3)
    made.store([1, 8, FAILED], [2, 1, 1], [None, None, 50]).store([None, None, 9], setup=("two", "py-threads1"))
    (family,) = data_of(made.publish().site, f"overview/{data_of(made.site, 'overview.json')['time']['']}.json")
    assert family["ratio"] == pytest.approx(2, rel=1e-3)
    assert (family["compared"], family["new"], family["absent"]) == (1, 2, 1)


def test_an_accepted_entry_belongs_to_one_history_and_to_regressions(tmp_path, capsys):
    made = MadeUp(tmp_path, [operator("a"), operator("b")], 6).store([1] * 3 + [2] * 3, [2] * 3 + [1] * 3)
    entries = [{"commit": "r3", "history": "numpy"}, {"commit": "2.1.0"}, {"commit": "r1"}, {"commit": "r3"}]
    made.project.accepted_file.write_text(json.dumps([{**one, "reason": str(n)} for n, one in enumerate(entries)]))
    changes = changes_of(made.publish().site)
    assert {one["verdict"]: one["accepted"] for one in changes} == {"slower": "3", "faster": None}
    said = capsys.readouterr().err
    assert said.count("Warning") == 2 and "r1 matches no regression" in said


@settings(max_examples=20)
@given(histories())
def test_the_data_agrees_with_the_export(tmp_path_factory, history):
    made = published(tmp_path_factory.mktemp("untidy"), history)
    site, exported = data_of(made.site, "site.json"), defaultdict(dict)
    positions = {one["name"]: at for at, one in enumerate(site["revisions"])}
    for row in made.exported():
        exported[row["name"], row["machine"], row["environment"], row["ended"] == "True"][
            positions[row["revision"]]
        ] = row
    values = {
        key: {at: float(row["value"]) for at, row in rows.items() if row["value"]} for key, rows in exported.items()
    }
    key_of = lambda one: (one["name"], one["machine"], one["environment"], one["ended"])

    drawn = set()
    for number in range(len(site["operators"])):
        points = iter(zip(*points_of(made.site, f"operators/{number}"), strict=True))
        for series in data_of(made.site, f"operators/{number}.json")["series"]:
            drawn.add(key := key_of(series))
            for at in positions.values():
                (value, note), row = next(points), exported[key].get(at)
                assert (value or 0) == pytest.approx(values.get(key, {}).get(at, 0), rel=1e-6)
                if row and not row["value"]:
                    assert note == [row["status"], row["reason"]]
    assert drawn >= {key for key, own in values.items() if own}

    changes = changes_of(made.site)
    for tag, (count, commits) in site["totals"].items():
        tagged = [one for one in changes if tag in one["tags"]]
        assert (count, commits) == (len(tagged), len({one["commit"] for one in tagged}))
    for change in (one for one in changes if one["operator"]):
        own = values[key_of(change)]
        if change["verdict"] == "broken":
            assert change["undone_at"] == min((at for at in own if at > change["commit"]), default=None)
            continue
        remaining = own[max(own)] / own[change["after"]]
        assert -1e-9 <= math.log(change["remaining"]) / math.log(change["ratio"]) <= 1 + 1e-6
        is_there = math.log(remaining) * math.copysign(1, change["ratio"] - 1) > math.log(1.05)
        is_repeated = any(
            key_of(one) == key_of(change) and one["verdict"] == change["verdict"] and one["commit"] > change["commit"]
            for one in changes
        )
        assert (change["fate"] != "undone") == is_there or (is_there and is_repeated)

    slices = data_of(made.site, "overview.json")
    for family in data_of(made.site, f"overview/{slices['time']['']}.json") if slices else ():
        for one in family["operators"]:
            own = [values[key] for key in drawn if f".{one['name'].title()}." in key[0] and values[key]]
            ratios = [points[max(points)] / points[min(points)] for points in own]
            if one["ratio"] and all(len(set(points.values())) == 1 for points in own):
                assert one["ratio"] == 1
            elif one["ratio"] and len({(min(points), max(points)) for points in own}) == 1:
                assert one["ratio"] == pytest.approx(math.prod(ratios) ** (1 / len(ratios)), rel=1e-3)
            assert one["compared"] + one["new"] == sum(site["head"] in points for points in own)


def test_a_case_that_never_passed_comes_after_what_got_worse(tmp_path):
    made = MadeUp(tmp_path, [operator(name) for name in "abc"], 8)
    made.store([FAILED] * 8, [1] * 4 + [2] * 4, [1] * 4 + [FAILED] * 4)
    assert [one["operator"] for one in changes_of(made.publish().site)] == ["c", "b", "a"]
