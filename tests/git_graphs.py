"""Small real git repositories of any shape."""

import os
import subprocess

from opwatch.builds.histories.git import GitHistory

_WHO = {f"GIT_{role}_{key}": "tests" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
START = 1_600_000_000


class Repo:
    def __init__(self, folder, create=True):
        self.folder = folder
        if create:
            folder.mkdir(parents=True)
            self.git("init", "--quiet", "--initial-branch=main", "--template=")

    def git(self, *args, stdin=""):
        command = ["git", "-c", "protocol.file.allow=always", "-c", "commit.gpgsign=false", *map(str, args)]
        done = subprocess.run(
            command, cwd=self.folder, env=os.environ | _WHO, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, **files):
        for name, text in files.items():
            (self.folder / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        return self.git("rev-parse", "HEAD")

    def grow(self, parents, refs, seconds=None):
        """Make empty commits, and return their hashes. `parents[n]` and the values of `refs` are indices of commits."""
        script = []
        for index, own in enumerate(parents):
            date, subject = START + (seconds[index] if seconds else index), f"Change {index}"
            script += ["reset refs/growing", "commit refs/growing", f"mark :{index + 1}"]
            script += [f"committer tests <tests> {date} +0000", f"data {len(subject)}", subject]
            script += [f"{'merge' if nth else 'from'} :{parent + 1}" for nth, parent in enumerate(own)]
        script += [f"reset refs/{name}\nfrom :{index + 1}" for name, index in refs.items()]
        script += [f"reset refs/growing\nfrom {'0' * 40}", *(f"get-mark :{n + 1}" for n in range(len(parents)))]
        return self.git("fast-import", "--quiet", stdin="\n".join(script) + "\n").split()

    def clone(self, folder, *options):
        self.git("clone", "--quiet", *options, self.folder.as_uri(), folder)
        return Repo(folder, create=False)

    def history(self):
        return GitHistory(str(self.folder))


def line(length):
    return [(), *((index,) for index in range(length - 1))]
