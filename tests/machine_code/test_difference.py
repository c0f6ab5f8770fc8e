"""Small libraries, each built twice. One source holds many independent edits, since compiling is what takes time."""

import platform
import random
import re
import shutil
import subprocess
from itertools import count
from pathlib import Path

import pytest

from opwatch.machine_code import difference
from opwatch.machine_code.difference import LibraryDifference, compare_libraries, differing_functions
from opwatch.machine_code.elf import Library
from opwatch.machine_code.names import shortened

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("g++"), reason="needs g++ on x86-64")

# `EDIT(a, b)` is `a` in the base and `b` in the head. Every function that must be reported is called `edited_...`.
HEADER = """
#define APART __attribute__((noinline))
int outside(int), other_outside(int), print(const char *);
static inline int from_header(int x) { return x * EDIT(3, 7); }
"""
C_SOURCE = r"""
#include "header.h"
EDIT(, int edited_added(int x) { return outside(x) + print("a new string") + x * 9.75; })
EDIT(int edited_removed(int x) { return x - 41; }, )
static APART int edited_helper(int x) { return x * x + EDIT(1, 2); }
int calls_helper(int x) { return edited_helper(x) + 1; }
int edited_callee(int x) { return x + EDIT(1, 2); }
int calls_callee(int x) { return edited_callee(x) + 1; }
int edited_by_header(int x) { return from_header(x); }
int edited_import(int x) { return EDIT(outside, other_outside)(x) + 1; }
int edited_choice(int x) { return EDIT(calls_helper, calls_callee)(x) + 1; }

static const int table[] = {1, 2, 3, EDIT(4, 5)}, same_table[] = {9, 8, 7, 6};
int edited_table(int x) { return table[x]; }
int reads_same_table(int x) { return same_table[x]; }
double edited_float(double x) { return x * EDIT(1.1, 1.2); }
double same_float(double x) { return x * 3.3; }
int edited_string(void) { return print(EDIT("one text", "one test")); }
int same_string(void) { return print("unchanged"); }
int edited_long_string(void) { return print(EDIT("it ends in a tail", "it ends in a tall")); }
int edited_tail(void) { return print(EDIT("a tail", "a tall")); }
static const char *const words[] = {"first", EDIT("second", "other")};
static const char *const *const volatile lists[] = {words, words + 1};
const char *edited_through_tables(int x) { return *lists[x]; }

#define SWITCH(a, b) switch (x) { case 0: return outside(7) + 1; case a: return outside(3) * 3; \
    case b: return outside(9) - 4; case 3: return other_outside(1) ^ 5; case 4: return outside(x) / 3; } return 0;
int edited_switch(int x) { EDIT(SWITCH(1, 2), SWITCH(2, 1)) }
int same_switch(int x) { outside(0); SWITCH(1, 2) }
static int (*const pointers[])(int) = {calls_helper, EDIT(calls_callee, same_switch)};
static int (*const same_pointers[])(int) = {edited_helper, edited_callee};
int edited_pointers(int x) { return pointers[x](x); }
int calls_same_pointers(int x) { return same_pointers[x](x); }

__attribute__((cold)) void complain(int);
int edited_cold(int x) { if (x == 77) { complain(EDIT(1, 2)); outside(x); } return outside(x) + 1; }
int same_cold(int x) { if (x == 78) { complain(3); outside(x); } return outside(x) + 2; }

static struct { int used; EDIT(, int added[20];) } state;
int uses_grown_state(void) { return ++state.used; }
EDIT(, int edited_numbering(void) { static int calls; return calls += 2; })
int counts(void) { static int calls; return ++calls; }
static APART int twin(int x) { return x * x + 5; }
int calls_twin(int x) { return twin(x) + 1; }
"""
SECOND_C_SOURCE = """
static __attribute__((noinline)) int twin(int x) { return x * x + EDIT(6, 7); }
int calls_other_twin(int x) { return twin(x) + 1; }
"""
CPP_SOURCE = """
int outside(int);
struct A {};
struct B {};
template <class T> __attribute__((noinline)) T edited_template(T x) { return x * EDIT(3, 5); }
int instantiates(int x) { return edited_template(x) + edited_template<long>(x); }
int edited_catch(int x) { try { return outside(x); } catch (EDIT(A, B) &) { return 1; } }
int same_catch(int x) { try { return outside(x); } catch (A &) { return 2; } catch (B &) { return 3; } }
"""
# A compiler's clones, which differ only in a number and in what they hold.
CLONES = r"""
#define FUNCTION(name, code) ".type " name ",@function\n" name ": " code "\n.size " name ",.-" name "\n"
__asm__(".text\n"
    FUNCTION("f.constprop.0", "mov $" EDIT("1", "2") ",%eax; ret")
    FUNCTION("f.constprop.1", "mov $" EDIT("2", "1") ",%eax; ret")
    FUNCTION("edited_clone", "call f.constprop.0; ret")
    FUNCTION("same_clone", "call f.constprop." EDIT("0", "1") "; ret")
    FUNCTION("edited_folded_index", "lea table-8(%rip),%rax; ret")
    ".section .rodata\n.zero 16\n.type table,@object\ntable: .quad " EDIT("1", "2") "\n.size table,8\n");
"""
PLAIN = "int plain(int x) { return x + 1; }\n"


class Workshop:
    def __init__(self, folder: Path) -> None:
        self.folder, self.cache, self._numbers = folder, folder / "cache", count()
        (folder / "header.h").write_text(HEADER)

    def build(self, *sources: str, flags: str = "", is_head: bool = False, suffix: str = "c") -> Path:
        paths = [self.folder / f"source{index}.{suffix}" for index in range(len(sources))]
        for path, source in zip(paths, sources, strict=True):
            path.write_text(source)
        library = self.folder / f"lib{next(self._numbers)}.so"
        edit = f"-DEDIT(a,b)={'b' if is_head else 'a'}"
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", edit, *paths, *flags.split(), "-o", library], check=True)
        return library

    def pair(self, *sources: str, **options: str) -> tuple[Path, Path]:
        return self.build(*sources, **options), self.build(*sources, **options, is_head=True)

    def compare(self, *sources: str, **options: str) -> LibraryDifference:
        return compare_libraries(*self.pair(*sources, **options), self.cache)


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("libraries"))


@pytest.fixture(scope="module")
def edited(workshop):
    return workshop.pair(C_SOURCE, SECOND_C_SOURCE)


def names(functions):
    return sorted(function.symbol for function in functions)


def assert_finds_the_edits(found):
    expected = {*re.findall(r"edited_\w+", C_SOURCE), "twin"}
    assert found.doubt is None
    assert names(found.base) == sorted(expected - {"edited_added", "edited_numbering"})
    assert names(found.head) == sorted(expected - {"edited_removed"})


def test_the_edited_functions_are_found_and_no_others(workshop, edited):
    assert b"edited_cold.cold" in edited[0].read_bytes()
    found = compare_libraries(*edited, workshop.cache)
    assert_finds_the_edits(found)
    for path, functions in zip(edited, (found.base, found.head), strict=True):
        library = Library(path)
        entries = {(library.name_of(one), one["address"]) for one in library.functions}
        assert entries >= set(functions)


def test_other_ways_of_linking_give_the_same_answer(workshop):
    flags = "-fno-plt -fcf-protection -ffunction-sections -fdata-sections -Wl,-z,now,-z,pack-relative-relocs"
    assert_finds_the_edits(workshop.compare(C_SOURCE, SECOND_C_SOURCE, flags=flags))


def test_moved_code_and_debug_information_are_no_change(workshop, edited):
    flags = "-g -falign-functions=64 -Wl,-rpath,/elsewhere"
    moved = workshop.build(SECOND_C_SOURCE, "\n\n" + C_SOURCE, flags=flags)
    assert compare_libraries(edited[0], moved, workshop.cache) == LibraryDifference()


def test_templates_and_caught_types_count(workshop):
    found = workshop.compare(CPP_SOURCE, suffix="cpp")
    assert found.doubt is None
    assert sorted(map(shortened, names(found.head))) == [
        "edited_catch",
        "edited_template<int>",
        "edited_template<long>",
    ]


def test_clones_go_by_what_they_hold_and_an_address_may_lie_before_its_table(workshop):
    found = workshop.compare(CLONES)
    assert (names(found.head), found.doubt) == (["edited_clone", "edited_folded_index"], None)


@pytest.mark.parametrize(
    ("source", "doubt"),
    [
        ("int shared[] = {EDIT(1, 2)};", "differs in data that it exports, such as shared"),
        ("__attribute__((used)) static int lost[] = {[99] = EDIT(1, 2)};", "no function is seen to use, such as lost"),
        ("__thread int own = EDIT(1, 2);", "differs in its section .tdata"),
        ("EDIT(, __attribute__((constructor))) void start(void) { plain(1); }", "differs in its section .init_array"),
        ('__attribute__((used, section(".nv_fatbin"))) static char gpu[] = {EDIT(1, 2)};', "its section .nv_fatbin"),
        ('__asm__(".text; .globl a; a: mov $" EDIT("1", "2") ",%eax; ret");', "code that belongs to no function"),
    ],
)
def test_what_no_function_accounts_for_is_doubted(workshop, source, doubt):
    assert workshop.compare(PLAIN + source).doubt.endswith(doubt)


def test_needed_libraries_count_without_the_hash_of_a_vendored_one(workshop, edited):
    needy = workshop.build(PLAIN, flags=f"-Wl,--no-as-needed {workshop.build('', flags='-Wl,-soname,a-0123abcd.so')}")
    other = workshop.folder / "other.so"
    for name, doubt in ((b"a-4567cdef.so", None), (b"b-0123abcd.so", "needs other libraries")):
        other.write_bytes(needy.read_bytes().replace(b"a-0123abcd.so", name))
        assert compare_libraries(needy, other, workshop.cache) == LibraryDifference(doubt=doubt)


def test_a_stripped_library_is_doubted_only_if_what_it_loads_differs(workshop, edited):
    stripped = workshop.folder / "stripped.so"
    subprocess.run(["strip", "-o", stripped, edited[0]], check=True)
    assert compare_libraries(stripped, edited[0], workshop.cache) == LibraryDifference()
    assert compare_libraries(stripped, edited[1], workshop.cache).doubt == "is stripped of its symbols"


def test_another_architecture_is_doubted(workshop, edited):
    paths = [workshop.folder / f"arm{index}.so" for index in range(2)]
    for path, content in zip(paths, map(Path.read_bytes, edited), strict=True):
        path.write_bytes(content[:18] + bytes([183]) + content[19:])
    assert compare_libraries(*paths, workshop.cache).doubt == "is not a shared library for x86-64"


@pytest.mark.parametrize("kept", [0, 3, 100, 5000, -100])
def test_a_truncated_file_is_doubted(workshop, edited, tmp_path, kept):
    (short := tmp_path / "short.so").write_bytes(edited[1].read_bytes()[:kept])
    assert compare_libraries(edited[0], short, workshop.cache).doubt == "can't be read as a shared library"
    assert differing_functions(edited[0], short, ["edited_callee"]) == set()


def test_damaged_headers_raise_nothing(workshop, edited, tmp_path):
    generator, content = random.Random(0), edited[1].read_bytes()
    for _ in range(10):
        damaged = bytearray(content)
        damaged[-generator.randrange(1, 1500)] = generator.randrange(256)
        (tmp_path / "damaged.so").write_bytes(damaged)
        assert compare_libraries(edited[0], tmp_path / "damaged.so", workshop.cache) != LibraryDifference()


def test_the_cache_goes_by_content_survives_damage_and_is_bounded(edited, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    found = compare_libraries(*edited, cache)
    (entry,) = cache.iterdir()
    entry.write_text("{")
    assert compare_libraries(*edited, cache) == found
    with monkeypatch.context() as patch:
        patch.delattr(difference, "_compare")
        assert compare_libraries(Path(shutil.copy(edited[0], tmp_path)), edited[1], cache) == found
    monkeypatch.setattr(difference, "MAX_CACHE_BYTES", 5000)
    compare_libraries(*reversed(edited), cache)
    assert len(list(cache.iterdir())) == 1


def test_a_few_functions_are_compared_alone(edited):
    differing = {f"edited_{name}" for name in ("added", "removed", "import", "choice", "table", "float", "string")}
    differing |= {"edited_cold", "edited_cold.cold", "twin"}
    same = {"calls_helper", "calls_callee", "same_float", "same_string", "same_switch", "same_cold", "counts", "absent"}
    assert differing_functions(*edited, differing | same) == differing
