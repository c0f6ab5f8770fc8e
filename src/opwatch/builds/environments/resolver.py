"""Chooses the packages that some requirements need, without ever choosing the framework.

pip can't be told to leave one dependency out. So the packages that lead to the framework are chosen here, each as the
newest that fits, and pip resolves all the others.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv import util
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ...system.errors import BuildError
from .processes import describe_failure

# Each costs a call to pip, and a package that needs more is better pinned by its user.
_MAX_RETRIES = 25


@dataclass(frozen=True)
class _Choice:
    name: str
    version: str
    # The requirement that installs exactly this.
    exact: str
    requires: tuple[str, ...]


# Each package that was reached, with what it requires here.
_Graph = dict[str, tuple[_Choice, list[Requirement]]]


def name_of(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


class Resolver:
    def __init__(
        self, python: str, environ: Mapping[str, str], pins: Mapping[str, str], is_provided: Callable[[str], bool]
    ) -> None:
        """`pins` are installed versions that must stay. `is_provided` tells the packages that come from elsewhere."""
        self._python, self._is_provided = python, is_provided
        self._environ = {name: value for name, value in environ.items() if name != "PYTHONPATH"}
        self._pins = {str(canonicalize_name(name)): pin for name, pin in pins.items()}
        # What markers are evaluated against. Each of pip's reports has it.
        self._markers: dict[str, str] = {}
        # None for a requirement that the environment meets already.
        self._choices: dict[str, _Choice | None] = {}

    def missing(self, requirements: Sequence[Requirement], never: Iterable[str]) -> list[str]:
        """What to install with --no-deps. `never` names provided packages, to keep pip's own search from them."""
        wanted, never = self._applying(requirements, ()), [name for name in never if name not in self._pins]
        graph = self._settled_graph(wanted) if never else {}
        dependants = self._leading_to_provided(graph)
        needed = [*wanted, *(one for name in sorted(dependants) for one in graph[name][1])]
        free = [one for one in needed if name_of(one) not in dependants and not self._is_left_out(one)]
        limits = [*(f"{name}=={pin}" for name, pin in self._pins.items()), *(f"{name}<0" for name in never)]
        chosen = self._choose(free, limits) if free else []
        return [one.exact for one in (*chosen, *(graph[name][0] for name in sorted(dependants)))]

    def _is_left_out(self, requirement: Requirement) -> bool:
        return self._is_provided(name_of(requirement)) and name_of(requirement) not in self._pins

    def _settled_graph(self, wanted: Sequence[Requirement]) -> _Graph:
        limits: dict[str, str] = {}
        first_conflict = None
        for _ in range(_MAX_RETRIES):
            try:
                graph = self._graph(wanted, limits)
            except BuildError:
                if first_conflict is None:
                    raise
                break
            if (conflict := self._conflict(wanted, graph)) is None:
                return graph
            name, specifier, reason = conflict
            limits[name], first_conflict = f"{limits.get(name, '')},{specifier}", first_conflict or reason
        raise BuildError(f"{first_conflict}, and no other version was found that fits")

    def _conflict(self, wanted: Sequence[Requirement], graph: _Graph) -> tuple[str, str, str] | None:
        """A package that needs another version, the versions to try instead, and why."""
        dependants = self._leading_to_provided(graph)
        needs = [(None, one) for one in wanted]
        needs_of_dependants = [(graph[name][0], one) for name in sorted(dependants) for one in graph[name][1]]
        for owner, one in (*needs, *needs_of_dependants):
            name = name_of(one)
            if owner and name in self._pins and not one.specifier.contains(self._pins[name], prereleases=True):
                reason = f"{owner.name} {owner.version} needs {one}, but the environment has {self._pins[name]}"
                return owner.name, f"<{owner.version}", reason
            if name in dependants and not one.specifier.contains(graph[name][0].version, prereleases=True):
                return name, str(one.specifier), f"{one} is needed, and so is {name} {graph[name][0].version}"
        return None

    def _graph(self, wanted: Sequence[Requirement], limits: Mapping[str, str]) -> _Graph:
        """Reads the requirements level by level, so that pip is called once for each level."""
        graph: _Graph = {}
        asked: dict[str, str] = {}
        seen: set[tuple[str, frozenset[str]]] = set()
        level = list(wanted)
        while level := [one for one in level if not self._is_provided(name_of(one)) and name_of(one) not in self._pins]:
            for one in level:
                name = name_of(one)
                versions = f"{one.specifier}{limits.get(name, '')}".lstrip(",")
                asked.setdefault(name, f"{name} @ {one.url}" if one.url else name + versions)
            self._look_up(asked.values())
            following = []
            for one in level:
                name = name_of(one)
                if (choice := self._choices[asked[name]]) and (name, frozenset(one.extras)) not in seen:
                    seen.add((name, frozenset(one.extras)))
                    requires = self._applying(map(Requirement, choice.requires), one.extras)
                    graph.setdefault(name, (choice, []))[1].extend(requires)
                    following += requires
            level = following
        return graph

    def _leading_to_provided(self, graph: _Graph) -> set[str]:
        found: set[str] = set()
        while more := {
            name
            for name, (_, requires) in graph.items()
            if name not in found and any(self._is_left_out(one) or name_of(one) in found for one in requires)
        }:
            found |= more
        return found

    def _applying(self, requirements: Iterable[Requirement], extras: Iterable[str]) -> list[Requirement]:
        """Those whose markers hold in the environment, without the markers, which may name an extra."""
        found = [Requirement(str(one)) for one in requirements if not one.marker or self._holds(one.marker, extras)]
        for one in found:
            one.marker = None
        return found

    def _holds(self, marker: Marker, extras: Iterable[str]) -> bool:
        if not self._markers:
            self._report(["--no-deps", "pip"])
        return any(marker.evaluate({**self._markers, "extra": extra}) for extra in ("", *extras))

    def _look_up(self, requirements: Iterable[str]) -> None:
        if new := {text: Requirement(text) for text in requirements if text not in self._choices}:
            chosen = {one.name: one for one in self._choose(list(new.values()), [], "--no-deps")}
            self._choices |= {text: chosen.get(name_of(one)) for text, one in new.items()}

    def _choose(self, requirements: Sequence[Requirement], limits: Sequence[str], *options: str) -> list[_Choice]:
        # pip's report hides the credentials in a URL, so the URL is kept as it was given.
        urls = {name_of(one): one.url for one in requirements}
        choices = []
        for item in self._report([*options, *map(str, requirements)], limits)["install"]:
            metadata = item["metadata"]
            name, version = canonicalize_name(metadata["name"]), metadata["version"]
            is_direct = item.get("is_direct")
            exact = (
                f"{name} @ {urls.get(name) or _url_of(item['download_info'])}" if is_direct else f"{name}=={version}"
            )
            choices.append(_Choice(name, version, exact, tuple(metadata.get("requires_dist", ()))))
        return choices

    def _report(self, arguments: Sequence[str], limits: Sequence[str] = ()) -> Any:
        with tempfile.TemporaryDirectory(prefix="opwatch-resolve-") as folder:
            constraints, report = Path(folder, "constraints.txt"), Path(folder, "report.json")
            constraints.write_text(os.linesep.join(limits))
            command = [
                self._python,
                "-m",
                "pip",
                "install",
                "--dry-run",
                "--report",
                str(report),
                "-c",
                str(constraints),
            ]
            try:
                util.check_output(
                    [*command, *arguments], env=self._environ, cwd=folder, timeout=None, display_error=False, dots=False
                )
            except util.ProcessError as error:
                raise BuildError(describe_failure(error)) from error
            answer = json.loads(report.read_text("utf-8"))
        self._markers = answer["environment"]
        return answer


def _url_of(download: Mapping[str, Any]) -> str:
    vcs, folder = download.get("vcs_info"), download.get("subdirectory")
    url = f"{vcs['vcs']}+{download['url']}@{vcs['commit_id']}" if vcs else download["url"]
    return f"{url}#subdirectory={folder}" if folder else str(url)
