"""The cache of builds."""

import os
import subprocess
import sys

from opwatch.builds.bytecode import share_bytecode
from opwatch.builds.cache import BuildCache


def test_the_cache_drops_the_least_recently_used_and_never_a_build_in_use(tmp_path):
    built = []

    def make(folder):
        built.append(folder.name)
        (folder / "payload").write_bytes(bytes(100))

    cache = BuildCache(tmp_path, max_bytes=350)
    for age, key in enumerate("abcad"):
        os.utime(cache.get(key, make) / "complete", (age, age))
    assert (built, sorted(os.listdir(tmp_path))) == (list("abcd"), list("acd"))
    tiny = BuildCache(tmp_path, max_bytes=1)
    assert all(folder.exists() for folder in [tiny.get("x", make), tiny.get("y", make)])
    assert sorted(os.listdir(tmp_path)) == ["x", "y"]


def test_a_half_made_build_is_made_again(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "stale").touch()
    folder = BuildCache(tmp_path, 1e9).get("a", lambda folder: (folder / "fresh").touch())
    assert sorted(os.listdir(folder)) == ["complete", "fresh"]


def test_bytecode_is_shared_only_between_equal_files(tmp_path):
    def values(site):
        code = "import same, edited; print(same.f(), edited.f(), same.f.__code__.co_filename)"
        return subprocess.run([sys.executable, "-c", code], cwd=site, capture_output=True, text=True).stdout.split()

    old, new = tmp_path / "old", tmp_path / "new"
    for number, site in enumerate((old, new)):
        site.mkdir()
        (site / "same.py").write_text("def f(): return 7")
        (site / "edited.py").write_text(f"def f(): return {number}")
        # Only their contents tell the two edited files apart.
        os.utime(site / "edited.py", (0, 0))
        os.utime(site / "same.py", (number, number))
    values(old)
    share_bytecode(old, new)
    assert values(new) == ["7", "1", str(new / "same.py")]
    assert {path.name.partition(".")[0] for path in new.rglob("*.pyc") if path.stat().st_nlink == 2} == {"same"}
