"""What the dynamic loader makes of a library: its bytes in memory, the pointers it fills in, and what it needs."""

import re
from functools import cached_property
from typing import Any

import numpy as np
from elftools.elf.constants import SH_FLAGS
from elftools.elf.enums import ENUM_RELOC_TYPE_x64
from xxhash import xxh3_64, xxh3_64_intdigest

from .elf import STT_TLS, Library
from .instructions import numbers_at, references_in

# `target` is an address in the library. If there is none, it is -1, and `outside` is a digest of what is meant.
POINTER = np.dtype([("place", "i8"), ("target", "i8"), ("outside", "u8")])
_RELOCATION = np.dtype([("place", "<i8"), ("kind", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_TO_ADDRESS = [ENUM_RELOC_TYPE_x64[f"R_X86_64_{kind}"] for kind in ("RELATIVE", "IRELATIVE")]
_TO_SYMBOL = [ENUM_RELOC_TYPE_x64[f"R_X86_64_{kind}"] for kind in ("64", "GLOB_DAT", "JUMP_SLOT")]
# Tools such as patchelf rewrite these, so what they say is compared, and not their bytes.
_LOADERS_TABLES = re.compile(r"\.(dynamic|dynsym|dynstr|hash|gnu\.hash|gnu\.version.*|note\..*)")
_VENDORING_HASH = re.compile(r"(-[0-9a-f]{8})+(?=\.)")


def mixed(numbers: np.ndarray) -> np.ndarray:
    """A digest of each number, by SplitMix64's last step. Sums of these stand for sets."""
    numbers = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers ^= numbers >> np.uint64(shift)
        numbers *= np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


def is_among(numbers: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As `np.isin`, which on arrays like ours is slower and may take hundreds of megabytes."""
    others = np.sort(others)
    return (
        others[others.searchsorted(numbers) % len(others)] == numbers if len(others) else np.zeros(len(numbers), bool)
    )


class LinkedLibrary(Library):
    @cached_property
    def loaded_sections(self) -> list[Any]:
        """By address, and without the loader's own tables."""
        found = [one for one in self.elf.iter_sections() if one["sh_flags"] & SH_FLAGS.SHF_ALLOC and one["sh_size"]]
        return sorted((one for one in found if not _LOADERS_TABLES.fullmatch(one.name)), key=lambda one: one["sh_addr"])

    @property
    def stored_sections(self) -> list[Any]:
        return [one for one in self.loaded_sections if one["sh_type"] != "SHT_NOBITS"]

    @cached_property
    def image(self) -> np.ndarray:
        """A private copy of the bytes at their addresses, with room to read past the last."""
        image = np.zeros(max(one["sh_addr"] + one["sh_size"] for one in self.loaded_sections) + 64, np.uint8)
        with self.path.open("rb") as stream:
            for section in self.stored_sections:
                stream.seek(section["sh_offset"])
                if stream.readinto(image.data[slice(*span_of(section))]) != section["sh_size"]:
                    raise ValueError(f"{section.name} is cut short")
        return image

    @cached_property
    def exported_addresses(self) -> np.ndarray:
        symbols = self.dynamic_symbols
        return symbols["address"][(symbols["section"] != 0) & (symbols["info"] & 0xF != STT_TLS)].astype(np.int64)

    @cached_property
    def needs(self) -> list[str]:
        """The libraries that it loads, in the order in which they are searched."""
        return [_VENDORING_HASH.sub("", tag.needed) for tag in self._tags if tag["d_tag"] == "DT_NEEDED"]

    @cached_property
    def loading_rules(self) -> list[object]:
        """How its symbols are bound, and what the loader calls besides the arrays of constructors."""
        rules: list[object] = []
        for tag in self._tags:
            if tag["d_tag"] in ("DT_FLAGS", "DT_FLAGS_1", "DT_SYMBOLIC", "DT_BIND_NOW"):
                rules.append((tag["d_tag"], tag["d_val"]))
            elif tag["d_tag"] in ("DT_INIT", "DT_FINI") and (function := self.function_at(tag["d_val"])) is not None:
                rules.append((tag["d_tag"], self.name_of(function)))
        return rules

    @cached_property
    def pointers(self) -> np.ndarray:
        """By place."""
        tables = [
            np.frombuffer(one.data(), _RELOCATION) for one in self.loaded_sections if one["sh_type"] == "SHT_RELA"
        ]
        relocations = np.concatenate([*tables, self._packed_relocations()])
        relocations = relocations[np.argsort(relocations["place"])]
        kinds, addends, symbols = (
            relocations["kind"],
            relocations["addend"],
            self.dynamic_symbols[relocations["symbol"]],
        )
        is_inside = np.isin(kinds, _TO_ADDRESS) | (np.isin(kinds, _TO_SYMBOL) & (symbols["section"] != 0))
        outside = mixed(self._dynamic_names[relocations["symbol"]] + mixed(addends)) + kinds * ~np.isin(
            kinds, _TO_SYMBOL
        )
        found = np.zeros(len(relocations), POINTER)
        found["place"] = relocations["place"]
        found["target"] = np.where(is_inside, symbols["address"].astype(np.int64) + addends, -1)
        found["outside"] = np.where(is_inside, np.uint64(0), outside)
        return found

    def resolve(self, references: np.ndarray) -> np.ndarray:
        """The references as pointers. One to a stub in the PLT leads to where the stub does."""
        found = np.zeros(len(references), POINTER)
        found["place"], found["target"] = references["place"], references["target"]
        for start, end in (span_of(one) for one in self.loaded_sections if is_plt(one)):
            jumps = references_in(self.image, [(start, end)])
            jumps = jumps[is_among(jumps["target"], self.pointers["place"])]
            if len(jumps):
                calls = np.flatnonzero((references["target"] >= start) & (references["target"] < jumps["place"][-1]))
                slots = jumps["target"][jumps["place"].searchsorted(references["target"][calls])]
                for field in ("target", "outside"):
                    found[field][calls] = self.pointers[field][self.pointers["place"].searchsorted(slots)]
        return found

    def is_in_got(self, addresses: np.ndarray) -> np.ndarray:
        found = np.zeros(len(addresses), bool)
        for start, end in (span_of(one) for one in self.loaded_sections if one.name.startswith(".got")):
            found |= (addresses >= start) & (addresses < end)
        return found

    def loaded_digest(self) -> int:
        """Equal for libraries that load the same bytes at the same addresses, and link them in the same way."""
        digest = xxh3_64(repr((self.elf["e_machine"], self.needs, self.loading_rules)).encode())
        digest.update(repr([(section.name, span_of(section)) for section in self.loaded_sections]).encode())
        for section in self.stored_sections:
            digest.update(self.image.data[slice(*span_of(section))])
        is_named = self.dynamic_symbols["name"] != 0
        for column in (self._dynamic_names, *(self.dynamic_symbols[field] for field in ("address", "size", "info"))):
            digest.update(column[is_named].tobytes())
        return digest.intdigest()

    @cached_property
    def _tags(self) -> list[Any]:
        return list(self.sections[".dynamic"].iter_tags())  # type: ignore[attr-defined]

    @cached_property
    def _dynamic_names(self) -> np.ndarray:
        """A digest of each dynamic symbol's name and version, since `exp@GLIBC_2.29` is not the older `exp`."""
        versions, numbers = {}, [0] * len(self.dynamic_symbols)
        if needed := self.sections.get(".gnu.version_r"):
            groups = needed.iter_versions()  # type: ignore[attr-defined]
            versions = {one["vna_other"]: one.name.encode() for _, group in groups for one in group}
            numbers = np.frombuffer(self.sections[".gnu.version"].data(), "<u2").tolist()
        names = self.names_in(".dynsym")
        full_names = (name + b"@" + versions.get(number, b"") for name, number in zip(names, numbers, strict=True))
        return np.fromiter(map(xxh3_64_intdigest, full_names), np.uint64)

    def _packed_relocations(self) -> np.ndarray:
        tables: Any = self.elf.iter_sections("SHT_RELR")
        places = [one["r_offset"] for table in tables for one in table.iter_relocations()]
        found = np.zeros(len(places), _RELOCATION)
        found["place"], found["kind"] = places, _TO_ADDRESS[0]
        found["addend"] = numbers_at(self.image, 8)[found["place"]]
        return found


def span_of(section: Any) -> tuple[int, int]:
    return section["sh_addr"], section["sh_addr"] + section["sh_size"]


def is_plt(section: Any) -> bool:
    return section.name.startswith((".plt", ".iplt"))
