"""The paired ratios that are stored with one revision, which was the head of their comparisons."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from ..model.case import Case
from .notes import Pairing, Ratio
from .provenance import Staleness, Standard


class StoredRatio(NamedTuple):
    ratio: Ratio
    # The factor that it was judged by.
    factor: float
    has_stale_check: bool = False


class Pairings:
    def __init__(self, stored: Iterable[Pairing], standard: Standard) -> None:
        self._standard = standard
        # By the case's name and version, and then by the base's commit and the build.
        self._ratios: dict[tuple[str, str], dict[tuple[str, str | None], StoredRatio]] = defaultdict(dict)
        for pairing in stored:
            for ratio in pairing.ratios:
                self._ratios[ratio.name, ratio.version][pairing.base, pairing.build] = StoredRatio(
                    ratio, pairing.factor
                )

    def of(self, case: Case) -> dict[str, StoredRatio]:
        """Those of the case's current version and build, by the base's commit."""
        found = {}
        for (base, build), one in self._ratios.get((case.name, case.version), {}).items():
            staleness = self._standard.staleness_of(case.name, one.ratio.check, build)
            if staleness != Staleness.BUILD:
                found[base] = one._replace(has_stale_check=staleness is not None)
        return found

    def add(self, base: str, ratio: Ratio, factor: float) -> None:
        """It replaces an earlier ratio between the same two builds, unless it decides less."""
        own, key = self._ratios[ratio.name, ratio.version], (base, self._standard.build)
        old = own.get(key)
        if old is None or ratio.is_decided or (not old.ratio.is_decided and ratio.rounds >= old.ratio.rounds):
            own[key] = StoredRatio(ratio, factor)

    def copy_from(self, other: "Pairings", overwrite: Collection[str]) -> None:
        """Copy the ratios of the cases named in `overwrite`, and any others that are not known here."""
        for (name, version), theirs in other._ratios.items():  # noqa: SLF001 - it is of this class
            ours = self._ratios[name, version]
            ours |= {key: one for key, one in theirs.items() if name in overwrite or key not in ours}

    def as_stored(self) -> tuple[Pairing, ...]:
        groups = defaultdict(list)
        for own in self._ratios.values():
            for (base, build), one in own.items():
                groups[base, build, one.factor].append(one.ratio)
        return tuple(
            Pairing.model_construct(base=base, build=build, factor=factor, ratios=tuple(ratios))
            for (base, build, factor), ratios in groups.items()
        )
