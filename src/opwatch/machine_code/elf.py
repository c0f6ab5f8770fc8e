"""One ELF file, with its symbols as arrays, since a library may have half a million."""

import mmap
from functools import cached_property
from pathlib import Path

import numpy as np
from elftools.elf.elffile import ELFFile

MAGIC = b"\x7fELF"
STT_OBJECT, STT_FUNC, STT_FILE, STT_TLS, STT_GNU_IFUNC = 1, 2, 4, 6, 10
_SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("address", "<u8"), ("size", "<u8")]
)


def is_elf(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


class Library:
    """A 64-bit, little-endian library or program. Addresses are the file's own, before it is loaded anywhere."""

    def __init__(self, path: Path) -> None:
        """Raises OSError or elftools' ELFError."""
        self.path = path
        with path.open("rb") as stream:
            self.content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        self.elf = ELFFile(self.content)  # type: ignore[arg-type]
        self.sections = {section.name: section for section in self.elf.iter_sections()}
        self._segments = [one.header for one in self.elf.iter_segments("PT_LOAD")]

    @property
    def is_stripped(self) -> bool:
        """If so, only the functions that it exports have names."""
        return ".symtab" not in self.sections

    @cached_property
    def symbols(self) -> np.ndarray:
        """In the order of the file."""
        return self._symbols_in(self._symbol_table)

    @cached_property
    def dynamic_symbols(self) -> np.ndarray:
        """What it exports and imports."""
        return self._symbols_in(".dynsym")

    @cached_property
    def functions(self) -> np.ndarray:
        """The symbols of the functions that it defines, by address. One address may have several."""
        symbols = self.symbols
        is_code = np.isin(symbols["info"] & 0xF, (STT_FUNC, STT_GNU_IFUNC))
        found = symbols[is_code & (symbols["section"] != 0) & (symbols["size"] > 0)]
        return found[np.argsort(found["address"], kind="stable")]

    def name_of(self, symbol: np.void) -> str:
        start = self._names_offset + int(symbol["name"])
        return self.content[start : self.content.find(b"\0", start)].decode(errors="replace")

    def names_in(self, table: str) -> list[bytes]:
        """Of all the symbols in `.symtab` or `.dynsym`."""
        names = self.elf.get_section(self.sections[table]["sh_link"]).data()
        return [names[start : names.find(b"\0", start)] for start in self._symbols_in(table)["name"].tolist()]

    def function_at(self, address: int) -> np.void | None:
        index = int(self._starts.searchsorted(np.uint64(address), "right")) - 1
        found = self.functions[index] if index >= 0 else None
        return found if found is not None and address < int(found["address"]) + int(found["size"]) else None

    def address_at(self, offset: int) -> int | None:
        """Where this byte of the file is loaded."""
        for segment in self._segments:
            if 0 <= offset - segment.p_offset < segment.p_filesz:
                return offset - segment.p_offset + segment.p_vaddr
        return None

    def _symbols_in(self, name: str) -> np.ndarray:
        if (table := self.sections.get(name)) is None:
            return np.zeros(0, _SYMBOL)
        return np.frombuffer(self.content, _SYMBOL, table["sh_size"] // _SYMBOL.itemsize, table["sh_offset"])

    @property
    def _symbol_table(self) -> str:
        return ".dynsym" if self.is_stripped else ".symtab"

    @cached_property
    def _names_offset(self) -> int:
        return self.elf.get_section(self.sections[self._symbol_table]["sh_link"])["sh_offset"]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.ascontiguousarray(self.functions["address"])
