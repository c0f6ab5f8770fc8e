"""Searches over real commit graphs of any shape, with simulated values."""

import json
import math
import random

import pytest
from git_graphs import Repo, line
from simulation.projects import MILLISECOND, memory_lab

from opwatch.builds.histories.git import GitHistory
from opwatch.builds.histories.ranges import oldest_first
from opwatch.commands.bisect import bisect
from opwatch.commands.hunt import hunt
from opwatch.contract.messages import Status
from opwatch.model.measurement import Failure
from opwatch.model.selection import Selection
from opwatch.system.errors import OpwatchError

NAME = "ops.time_a"
# Commits 2 and 3 are on a stable branch, and 4 and 5 on main.
FORKED = [(), (0,), (1,), (2,), (1,), (4,)]
REFS = {"tags/v1.0": 3, "heads/main": 5}


class Graph:
    """A repository in which commit n has the value `values[n]`."""

    def __init__(self, folder, parents, refs, values, **options):
        self.repo, self.folder = Repo(folder / "repo"), folder
        self.commits = self.repo.grow(parents, refs)

        def true_value(index, case):
            return Failure(Status.SKIPPED, "absent") if values[index] is None else values[index] * MILLISECOND

        self.lab = memory_lab(folder, [NAME], true_value, **options)
        self.use(self.repo)

    def use(self, repo):
        self.lab.history = GitHistory(str(repo.folder))
        self.lab.history.position = self.commits.index

    def search(self, command, old, new, **options):
        """Each step as its kind, the numbers of its two commits, its side and its verdict."""
        ends, path = (old, new) if command is bisect else (f"{old}..{new}",), self.folder / "report.json"
        assert command(self.lab, *ends, Selection(), 1.3, json_file=path, **options) == 0
        self.report, index = json.loads(path.read_text()), self.commits.index
        return {
            (step["kind"], index(step["after"]), index(step["commit"]), step.get("side"), step["cases"][0]["verdict"])
            for step in self.report["steps"]
        }


@pytest.mark.parametrize("command", [bisect, hunt])
def test_a_speed_up_on_a_stable_branch_is_not_blamed_on_main(tmp_path, capsys, command):
    graph = Graph(tmp_path, FORKED, REFS, [1, 1, 0.5, 0.5, 1, 1])
    assert graph.search(command, "v1.0", "main") == {("commit", 1, 2, "base", "faster")}
    assert graph.report["fork"]["merge_base"] == graph.commits[1]
    text = capsys.readouterr().out
    assert f"merge base, {graph.commits[1][:8]}" in text
    assert f"head's side, up to {graph.commits[5][:8]}: no change" in text


def test_a_step_on_one_side_is_not_undone_by_one_on_the_other(tmp_path):
    graph = Graph(tmp_path, FORKED, REFS, [1, 1, 0.5, 0.5, 1, 2])
    assert graph.search(hunt, "v1.0", ".main") == {
        ("commit", 1, 2, "base", "faster"),
        ("commit", 4, 5, "head", "slower"),
    }
    assert [step["cases"][0]["undone_by"] for step in graph.report["steps"]] == [None, None]


def test_a_merged_speed_up_does_not_hide_a_slowdown_beside_it(tmp_path):
    graph = Graph(tmp_path, [*FORKED, (5, 3)], REFS | {"heads/main": 6}, [1, 1, 0.5, 0.5, 2, 2, 1])
    assert ("commit", 1, 4, "head", "slower") in graph.search(bisect, "v1.0", "main")


def test_a_speed_up_that_a_merge_dropped_is_found(tmp_path):
    graph = Graph(tmp_path, [*FORKED, (5, 3)], REFS | {"heads/main": 6}, [1, 1, 0.5, 0.5, 1, 1, 1])
    assert graph.search(bisect, "v1.0", "main") == {("commit", 1, 2, "base", "faster")}


@pytest.mark.parametrize(
    ("values", "options", "step"),
    [
        ([None, None, 1, 1, 1, 2], {}, ("commit", 4, 5, "head", "slower")),
        ([1, 1, 1, 1, 2, 2], {"unbuildable": {1}}, ("range", 3, 4, None, "slower")),
        ([1, 1, 0.82, 0.82, 1.2, 1.2], {}, ("range", 3, 5, None, "slower")),
    ],
)
def test_a_difference_that_the_merge_base_does_not_explain_is_still_reported(tmp_path, values, options, step):
    assert Graph(tmp_path, FORKED, REFS, values, **options).search(bisect, "v1.0", "main") == {step}


@pytest.mark.parametrize("command", [bisect, hunt])
def test_the_edge_of_a_shallow_clone_is_not_blamed(tmp_path, capsys, command):
    graph = Graph(tmp_path, line(6), {"heads/old": 1, "heads/main": 5}, [1, 1, 1, 2, 2, 2])
    graph.use(graph.repo.clone(tmp_path / "shallow", "--depth=2", "--no-single-branch"))
    assert graph.search(command, "old", "main") == {("range", 1, 4, None, "slower")}
    assert "git fetch --unshallow" in capsys.readouterr().out


def test_a_range_that_leaves_commits_out_blames_none_and_one_of_two_branches_is_refused(tmp_path):
    parents = [(), (0,), (0,), (1, 2), (3,), (0,)]
    graph = Graph(tmp_path, parents, {"heads/main": 4, "heads/other": 5}, [1, 1, 2, 2, 2, 1])
    hunt(graph.lab, "--no-merges main", Selection(), 1.3, json_file=tmp_path / "a.json")
    assert [step["kind"] for step in json.loads((tmp_path / "a.json").read_text())["steps"]] == ["range"]
    with pytest.raises(OpwatchError, match="several branches"):
        hunt(graph.lab, "main other", Selection(), 1.3)


def random_graph(chance):
    """Branches that fork, merge, are rebased and are deleted. Each commit holds a set of changes, by their numbers."""
    parents, held, tips = [()], [frozenset()], [0]
    ratios = {}

    def commit(own_parents, changes):
        parents.append(own_parents)
        held.append(held[own_parents[0]] | changes)
        return len(parents) - 1

    while len(parents) < 24:
        branch, other = chance.randrange(len(tips)), chance.choice(tips)
        action = chance.choice(["commit"] * 5 + ["fork", "fork", "merge", "merge", "rebase", "delete"])
        if action == "fork":
            tips.append(chance.randrange(len(parents)))
        elif action == "merge" and other != tips[branch]:
            tips[branch] = commit((tips[branch], other), held[other] if chance.random() < 0.8 else frozenset())
        elif action == "rebase" and branch:
            tips[branch] = commit((other,), held[tips[branch]])
        elif action == "delete" and branch:
            del tips[branch]
        else:
            ratios[len(parents)] = chance.choice([1, 1, 2, 0.5])
            tips[branch] = commit((tips[branch],), {len(parents)})
    return parents, tips, [math.prod(ratios[change] for change in changes) for changes in held]


@pytest.mark.parametrize("seed", range(12))
def test_in_any_graph_blame_is_right_and_no_difference_is_lost(tmp_path, seed):
    chance = random.Random(seed)
    parents, tips, values = random_graph(chance)
    refs = {f"heads/{f'b{branch}' if branch else 'main'}": tip for branch, tip in enumerate(tips)}
    graph = Graph(tmp_path, parents, refs, values)
    ancestors, lines = [], []
    for index, own in enumerate(parents):
        ancestors.append({index}.union(*(ancestors[parent] for parent in own)))
        lines.append({index} | (lines[own[0]] if own else set()))

    history, commits = graph.lab.history, graph.commits
    live = set().union(*(ancestors[tip] for tip in tips))
    assert [not one.is_gone for one in history.describe(commits)] == [index in live for index in range(len(commits))]
    measured = [commit for index, commit in enumerate(commits) if index in lines[tips[0]] or index not in live]
    assert oldest_first(history, measured)[-1] == commits[tips[0]]

    pairs = [(old, new) for new in range(len(parents)) for old in range(new) if values[old] != values[new]]
    for command, (old, new) in zip([bisect, bisect, hunt], chance.sample(pairs, 3), strict=True):
        steps = graph.search(command, commits[old], commits[new], **({"points": 24} if command is hunt else {}))
        for kind, after, commit, side, verdict in steps:
            assert (kind, after) == ("commit", parents[commit][0])
            assert values[commit] != values[after]
            assert verdict == ("slower" if values[commit] > values[after] else "faster")
            assert commit in lines[old if side == "base" else new]
        if command is hunt:
            own = (lines[new] - ancestors[old]) | (lines[old] - ancestors[new])
            assert {step[2] for step in steps} == {one for one in own if values[one] != values[parents[one][0]]}
        else:
            is_slower = values[new] > values[old]
            assert any(((verdict == "slower") != (side == "base")) == is_slower for *_, side, verdict in steps)
