"""Measures the comparison of two builds of a shared library, such as libtorch_cpu.so. Run nothing else meanwhile."""

import resource
import tempfile
import time
from pathlib import Path

import click

from opwatch.machine_code.difference import compare_libraries, differing_functions
from opwatch.machine_code.elf import Library
from opwatch.machine_code.names import shortened

LIBRARY = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("base", type=LIBRARY)
@click.argument("head", type=LIBRARY)
@click.option("--names", default=10, show_default=True, help="How many of the changed functions to name.")
def main(base: Path, head: Path, names: int) -> None:
    with tempfile.TemporaryDirectory() as cache:
        started = time.perf_counter()
        difference = compare_libraries(base, head, Path(cache))
        compared = time.perf_counter()
        compare_libraries(base, head, Path(cache))
        cached = time.perf_counter()
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{compared - started:.1f} s, {gigabytes:.2f} GB of peak RSS, {cached - compared:.2f} s from the cache")
    for side, path, changed in (("base", base, difference.base), ("head", head, difference.head)):
        print(f"{side}: {len(changed):,} of {len(Library(path).functions):,} functions differ")
    print(f"doubt: {difference.doubt or 'none'}")

    symbols = [function.symbol for function in difference.head[:names]]
    started = time.perf_counter()
    marked = differing_functions(base, head, symbols)
    print(f"A profile would mark {len(marked)} of these, in {time.perf_counter() - started:.1f} s:")
    for symbol in symbols:
        print(f"  {shortened(symbol)}")


if __name__ == "__main__":
    main()
