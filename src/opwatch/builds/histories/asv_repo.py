"""Presents any of our histories to asv as one of its repositories."""

import copy
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from asv.config import Config
from asv.repo import Repo

from .protocol import History


class AsvRepo(Repo):
    dvcs = "opwatch"

    def __init__(self, history: History, mirror_path: str = "") -> None:
        self.history = history

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def pull(self) -> None:
        self.history.fetch()

    def checkout(self, path: str, commit_hash: str) -> None:
        self.history.check_out(commit_hash, Path(path))

    def get_branch_name(self, branch: str | None = None) -> str:
        return branch or self.history.default_branch

    def get_hash_from_name(self, name: str | None) -> str:
        return self.history.resolve(name)

    def get_hash_from_parent(self, name: str) -> str:
        return self.history.resolve(f"{name}^")

    def get_name_from_hash(self, commit: str) -> str | None:
        return self.history.nickname(commit)

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"

    def get_new_range_spec(self, latest_result: str, branch: str | None = None) -> str:
        return f"{latest_result}..{self.get_branch_name(branch)}"

    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        return self.history.in_range(range_spec)

    def get_branch_commits(self, branch: str | None) -> list[str]:
        return self.history.on_branch(branch)

    def get_new_branch_commits(self, branches: list[str | None], existing: Collection[str]) -> list[str]:
        return self.history.newer_than(set(existing), branches)

    def get_revisions(self, commits: Collection[str]) -> dict[str, int]:
        # asv's pages expect no negative numbers.
        positions = self.history.positions(commits)
        lowest = min([0, *positions.values()])
        return {commit: position - lowest for commit, position in positions.items()}

    def get_tags(self) -> dict[str, str]:
        return dict(self._tags)

    def get_date(self, hash: str) -> int:
        return self.history.date(hash)

    def get_date_from_name(self, name: str) -> int:
        return self.history.date(self._tags.get(name) or self.history.resolve(name))

    @cached_property
    def _tags(self) -> dict[str, str]:
        return self.history.tags()


def config_using(history: History, conf: Config) -> Config:
    """A copy of the config from which asv opens this history. asv passes `repo` to the class that `dvcs` names."""
    conf = copy.copy(conf)
    conf.repo, conf.dvcs = history, AsvRepo.dvcs
    return conf
