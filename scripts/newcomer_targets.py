"""Runs the README's commands as a newcomer would: on the Python that runs this script, with an empty home folder.

It needs only the standard library, and installs this checkout's last commit. It exits with 1 if a command fails.
"""

import argparse
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
README = (ROOT / "README.md").read_text(encoding="utf-8")
# A pull request of Chainer that reaches few cases.
MERGE = "05657549a2"
# packaging 22.0 got a new and much quicker parser.
FILES = {
    "old.txt": "packaging==21.3\npyparsing==3.1.4\nsix==1.16.0\n",
    "new.txt": "packaging==23.2\npyparsing==3.1.4\nsix==1.17.0\n",
    "slow.py": "from packaging.requirements import Requirement\nfor n in range(200): Requirement(f'a>={n},<999')\n",
    "library/pyproject.toml": '[project]\nname = "tally"\nversion = "1"\n',
    "library/tally.py": "def tally(): return sum(range(1000))\n",
    "library/tests/test_speed.py": "from tally import tally\ndef test_tally(benchmark): benchmark(tally)\n",
}
KERNEL = "import {0}\ndef mine(x, weight): return x / {0}.sqrt((x * x).mean(-1)[..., None] + 1e-5) * weight\n"


class Newcomer:
    def __init__(self, home: Path) -> None:
        self.home, self.failures, self.log = home, 0, home / "output"
        path = os.pathsep.join([str(home / "venv/bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        inherited = {name: value for name, value in os.environ.items() if not re.fullmatch("XDG_.*_HOME", name)}
        who = {f"GIT_{role}_{key}": "newcomer" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}
        self.environ = inherited | who | {"HOME": str(home), "PATH": path, "PYTHONUNBUFFERED": "1"}
        # What stands for the word `opwatch` in a command.
        self.program = "opwatch"

    def prepare(self, command: str) -> None:
        subprocess.run(["bash", "-ec", command], cwd=self.home, env=self.environ, check=True)

    def follow(
        self, shown: str, folder: str = "", codes: tuple[int, ...] = (0,), prints: str = "", typed: str = ""
    ) -> None:
        """Run a command that the README shows. `typed` is the command with its placeholders filled in."""
        if shown not in README:
            raise SystemExit(f"The README no longer shows: {shown}")
        command = re.sub("^opwatch", lambda _: self.program, typed or shown)
        started = time.monotonic()
        with self._start(command, folder) as process:
            if shown == "make site":
                self._visit_and_stop(process)
        output = self.log.read_text(errors="replace")
        is_right = process.returncode in codes and prints in output and "Traceback" not in output
        print(f"{'ok    ' if is_right else 'FAILED'} {time.monotonic() - started:4.0f} s  {shown}", flush=True)
        if not is_right:
            self.failures += 1
            print(f"It exited with {process.returncode}:\n{output[-4000:]}", flush=True)

    def _start(self, command: str, folder: str) -> subprocess.Popen[bytes]:
        with self.log.open("wb") as log:
            return subprocess.Popen(
                ["bash", "-c", command],
                cwd=self.home / folder,
                env=self.environ,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _visit_and_stop(self, process: subprocess.Popen[bytes]) -> None:
        while process.poll() is None:
            if address := re.search(r"http://127\.0\.0\.1:\d+/", self.log.read_text(errors="replace")):
                try:
                    with urllib.request.urlopen(address[0], timeout=60) as page, self.log.open("a") as log:
                        log.write(f"\nThe front page answered with {page.status}.\n")
                finally:
                    os.killpg(process.pid, signal.SIGINT)
                return
            time.sleep(0.2)


def install(newcomer: Newcomer, source: str) -> None:
    url = shlex.quote(f"git+{(newcomer.home / 'opwatch').as_uri()}")
    newcomer.prepare(f"git clone --quiet --no-local {shlex.quote(str(ROOT))} opwatch")
    if source == "make":
        newcomer.follow("make site", "opwatch", (0, 130, -signal.SIGINT), "answered with 200")
        newcomer.follow("make demo", "opwatch", prints="upsampling_2d")
        newcomer.prepare("ln -s opwatch/.venv venv")
        return
    newcomer.prepare(f"{shlex.quote(sys.executable)} -m venv venv")
    if source == "wheel":
        newcomer.prepare("pip wheel --quiet --no-deps ./opwatch")
        newcomer.follow("pip install SOURCE", typed="pip install opwatch-*.whl")
    elif source == "git":
        newcomer.follow("pip install SOURCE", typed=f"pip install {url}")
    else:
        newcomer.prepare("pip install --quiet uv")
        newcomer.program = f"uvx --from {url} opwatch"
        newcomer.follow("uvx --from SOURCE opwatch", typed="opwatch --help")


def use(newcomer: Newcomer, chainer: Path, with_torch: bool) -> None:
    for name, text in {**FILES, "norm.py": KERNEL.format("torch" if with_torch else "numpy")}.items():
        (newcomer.home / name).parent.mkdir(parents=True, exist_ok=True)
        (newcomer.home / name).write_text(text)
    newcomer.prepare(
        "cd library; git init -qb main; git add .; git commit -qm Start; git switch -qc slower; "
        "sed -i s/1000/2000/ tally.py; git commit -qam 'Count further'; mkdir ../work; mv ../*.txt ../*.py ../work"
    )
    # A server must allow the filter, so this one is told to.
    server = "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack"
    newcomer.prepare(
        f"git clone -qn --filter=blob:none -u '{server}' -c remote.origin.uploadpack='{server}' {chainer.as_uri()} "
        f"chainer; cd chainer; git switch -q --detach {MERGE}; git branch -f main HEAD^"
    )
    if with_torch:
        newcomer.follow("pip install torch")
        (newcomer.home / "work/snippet.py").write_text(re.findall(r"```python\n(.*?)```", README, re.DOTALL)[0])
        newcomer.follow("import opwatch, torch", "work", prints="95% interval", typed="python snippet.py")
    newcomer.follow("opwatch bisect old.txt new.txt --script slow.py", "work", prints="packaging 22.0")
    newcomer.follow("opwatch compare main HEAD", "library", (1,), "test_tally")
    newcomer.follow("opwatch versus rms_norm --kernel norm.py:mine", "work", prints="mine")
    shown = "opwatch compare main HEAD --repo PATH"
    newcomer.follow(shown, "work", (0, 1), "unchanged", typed=shown.replace("PATH", "../chainer"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["make", "wheel", "git", "uvx"], help="How opwatch is installed.")
    parser.add_argument("chainer", type=Path, help="A clone of Chainer's repository.")
    parser.add_argument("--torch", action="store_true", help="Also install PyTorch, and run the Python example.")
    arguments = parser.parse_args()
    print(f"Python {sys.version.split()[0]}, from {arguments.source}, as user {os.geteuid()}", flush=True)
    with tempfile.TemporaryDirectory() as home:
        newcomer = Newcomer(Path(home))
        install(newcomer, arguments.source)
        use(newcomer, arguments.chainer.resolve(), arguments.torch)
    raise SystemExit(bool(newcomer.failures))


if __name__ == "__main__":
    main()
