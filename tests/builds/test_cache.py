"""The cache of builds."""

import os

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
