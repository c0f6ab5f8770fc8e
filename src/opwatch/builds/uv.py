"""Resolves and installs packages with uv, from the places and under the limits that the user has set for pip.

uv reads none of pip's settings, so they are translated here. Its own settings are shut out, because they could send it
to another index than the one whose releases opwatch listed.
"""

import math
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from ..project.pip_settings import PipSettings, local_path
from ..system.console import say
from ..system.credentials import hide, with_credentials
from ..system.errors import BuildError

# These change where uv keeps files and how much it does at once, but not what it installs.
_HARMLESS_VARIABLES = ("UV_CACHE_DIR", "UV_NO_CACHE", "UV_CONCURRENT_")
_PROGRESS = re.compile(r"\s*(Using|Resolved|Prepared|Downloading|Downloaded|Building|Built) ")
_LINES_SHOWN = 16
_INSTALL, _COMPILE = ("install",), ("compile", "--no-header", "--no-annotate")
# A cached page of an index may lack a new release, or list a file that is gone. So may a cached wheel's files be.
_MAYBE_DUE_TO_CACHE = re.compile("Failed to initialize cache|No solution found|404 Not Found|failed to read directory")

# For each package, by its canonical name: a line such as `numpy==2.1.3`, or one with a URL.
Pins = Mapping[str, str]


@dataclass(frozen=True)
class InstallRequest:
    """What to install, with its dependencies. Each requirement is a line as in a requirements file."""

    requirements: Sequence[str]
    # Limits on versions, which don't themselves cause a package to be installed.
    constraints: Sequence[str] = ()
    # Packages that are left out whatever requires them, and so are their own dependencies.
    excluded: Sequence[str] = ()
    # Packages that must come as wheels.
    only_binary: Sequence[str] = ()
    with_dependencies: bool = True
    # uv's cache has no size limit, so the many large builds of the code under test stay out of it.
    is_cached: bool = True
    prefers_oldest: bool = False


@dataclass(frozen=True)
class Uv:
    """Installs for one interpreter. A failure raises BuildError, whose message holds no secret."""

    python: str
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)
    timeout: float | None = None
    # Relative paths in requirements start here.
    cwd: Path | None = None
    # A cache in place of the user's. Installed files are then links to it, which takes no time and no space.
    own_cache: Path | None = None

    @cached_property
    def pip(self) -> PipSettings:
        return PipSettings.read(self.environ)

    def install(self, request: InstallRequest, target: Path | None = None, pip: PipSettings | None = None) -> None:
        """Into the interpreter's virtualenv, or into the folder `target`. `pip` replaces the user's settings.

        Packages that are there already stay if they fit. No bytecode is written: Python does that on first import.
        """
        if target is None:
            self._run(request, pip or self.pip, [*_INSTALL])
            return
        # The files are unpacked beside the target, since PyTorch's 5 GB may not fit in the usual temporary folder.
        self._run(request, pip or self.pip, [*_INSTALL, "--target", str(target)], target.parent)
        # It would count as a difference from a build that lacks it.
        (target / ".lock").unlink(missing_ok=True)

    def add_dependencies(self, target: Path, pip: PipSettings | None = None) -> None:
        """Install into a folder what the packages in it require. Those packages stay as they are."""
        present = [f"{one.name}==={one.version}" for one in distributions(path=[str(target)])]
        self.install(InstallRequest(present), target, pip)

    def missing(self, request: InstallRequest) -> dict[str, str]:
        """What `install` would add to the virtualenv or replace in it: a requirement for each package, by name."""
        plan = self._run(request, self.pip, [*_INSTALL, "--dry-run"]).stderr
        return {name: name + pin for name, pin in re.findall(r"^ \+ ([\w.-]+)(==\S+)?", plan, re.MULTILINE)}

    def resolve(self, request: InstallRequest, preferred: Pins, pip: PipSettings) -> Pins:
        """All that the request needs. A package keeps its preferred version if that fits."""
        if not request.requirements:
            return {}
        with tempfile.TemporaryDirectory(prefix="opwatch-uv-") as folder:
            # uv prefers what its output file holds.
            (file := Path(folder, "pins.txt")).write_text(
                "\n".join(one for one in preferred.values() if "@" not in one)
            )
            lines = self._run(request, pip, [*_COMPILE, "--output-file", str(file)]).stdout.splitlines()
        named = ((re.match(r"[\w.-]*", line), line) for line in lines if line[:1] not in ("", "#"))
        return {canonicalize_name(found[0]) if found and found[0] else line: line for found, line in named}

    def export_lock(self, lock: Path) -> str:
        """A uv.lock as a requirements file, with what `uv sync` would install."""
        with tempfile.TemporaryDirectory(prefix="opwatch-uv-") as folder:
            # Beside its pyproject.toml, which may name default groups. Alone, it may have any name.
            project = lock.parent if lock.name == "uv.lock" else Path(folder)
            shutil.copy(lock, Path(folder, "uv.lock"))
            command = [find_uv_bin(), "export", "--frozen", "--offline", "--no-cache", "--python", self.python]
            done = subprocess.run(
                command, cwd=project, env=_variables(self.environ, self.pip), capture_output=True, encoding="utf-8"
            )
        if done.returncode:
            raise BuildError(_describe_failure("export", hide(done.stderr), self.pip))
        return done.stdout

    def _run(
        self, request: InstallRequest, pip: PipSettings, options: list[str], scratch: Path | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Like pip, it goes on without a cache that fails it, and without an index that it can't reach."""
        done = self._attempt(request, pip, options, scratch)
        if done.returncode == 0:
            return done
        output = hide(done.stderr) or f"uv exited with {done.returncode}"
        if request.is_cached and _MAYBE_DUE_TO_CACHE.search(output):
            return self._run(replace(request, is_cached=False), pip, options, scratch)
        failure = _describe_failure(f"pip {options[0]}", output, pip)
        page = re.search(r"Failed to fetch: `?([^\s`]+)", output)
        if page and (others := _without_place_of(page[1], pip)):
            try:
                done = self._run(request, others, options, scratch)
            except BuildError:
                raise BuildError(failure) from None
            say(f"Can't read {page[1]}, so the packages come from the other indexes.")
            return done
        raise BuildError(failure)

    def _attempt(
        self, request: InstallRequest, pip: PipSettings, options: list[str], scratch: Path | None
    ) -> subprocess.CompletedProcess[str]:
        # These go in through a pipe, so their credentials are in no file and not in the list of processes.
        lines = [*_location_lines(pip), *request.requirements]
        is_cached = request.is_cached and not pip.no_cache and not any(map(_would_be_cached_with_secret, lines))
        command = [find_uv_bin(), "pip", *options, *["--requirements"] * (options[0] in _INSTALL), "-"]
        command += ["--python", self.python, *_options(request, pip)]
        if not is_cached:
            command += ["--link-mode=hardlink", "--no-cache"]
        elif self.own_cache:
            command += ["--link-mode=hardlink", "--cache-dir", str(self.own_cache)]
        else:
            # A link to the user's cache would let an edit of one build reach their environments.
            command += ["--link-mode=copy"]
        with tempfile.TemporaryDirectory(prefix="opwatch-uv-", dir=scratch) as folder:
            for option, entries in (("constraints", request.constraints), ("excludes", request.excluded)):
                if entries:
                    Path(folder, option).write_text("\n".join(entries), "utf-8")
                    command += [f"--{option}", Path(folder, option).as_uri()]
            try:
                return subprocess.run(
                    command,
                    input="\n".join(lines),
                    env=_variables(self.environ, pip) | {"TMPDIR": folder},
                    cwd=self.cwd,
                    timeout=self.timeout,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                )
            except subprocess.TimeoutExpired:
                raise BuildError(f"uv took longer than the `install_timeout` of {self.timeout:g} s") from None


def _location_lines(pip: PipSettings) -> Iterable[str]:
    if pip.no_index:
        yield "--no-index"
    else:
        yield from (f"--index-url {_as_url(url)}" for url in filter(None, [pip.index_url]))
        yield from (f"--extra-index-url {_as_url(url)}" for url in pip.extra_index_urls)
    # pip passes over a folder that is not there, while uv would stop.
    links = (one for one in pip.find_links if (path := local_path(one)) is None or path.exists())
    yield from (f"--find-links {_as_url(link)}" for link in links)
    yield from (f"--constraint {_as_url(file)}" for file in pip.constraint_files)


def _as_url(place: str) -> str:
    path = local_path(place)
    return path.absolute().as_uri() if path else with_credentials(place)


def _options(request: InstallRequest, pip: PipSettings) -> Iterable[str]:
    # As pip does, take the best version on any index. uv's default stops at the first index that has the package.
    yield from ("--no-config", "--no-sources", "--color=never", "--index-strategy=unsafe-best-match")
    yield from ["--no-deps"] * (not request.with_dependencies)
    yield from ["--resolution=lowest"] * request.prefers_oldest
    yield from ["--prerelease=allow"] * pip.pre
    yield from ["--keyring-provider=subprocess"] * pip.uses_keyring
    yield from (f"--allow-insecure-host={host}" for host in pip.trusted_hosts)
    yield from (f"--only-binary={name}" for name in (*pip.only_binary, *request.only_binary))
    yield from (f"--no-binary={name}" for name in pip.no_binary if name not in request.only_binary)


def _variables(environ: Mapping[str, str], pip: PipSettings) -> dict[str, str]:
    dropped = ("UV_", "PYTHONPATH", *(("NO_PROXY", "HTTP_PROXY", "HTTPS_PROXY") if pip.proxy else ()))
    kept = {
        name: value
        for name, value in environ.items()
        if name.startswith(_HARMLESS_VARIABLES) or not name.upper().startswith(dropped)
    }
    cert = pip.cert or environ.get("REQUESTS_CA_BUNDLE") or environ.get("CURL_CA_BUNDLE")
    translated = {
        "SSL_CERT_DIR" if cert and os.path.isdir(cert) else "SSL_CERT_FILE": cert,
        "SSL_CLIENT_CERT": pip.client_cert,
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), pip.proxy and with_credentials(pip.proxy)),
        "UV_BUILD_CONSTRAINT": " ".join(map(_as_url, pip.build_constraint_files)),
        "UV_HTTP_TIMEOUT": pip.timeout and str(math.ceil(pip.timeout)),
        "UV_HTTP_RETRIES": pip.retries,
        "UV_EXCLUDE_NEWER": pip.uploaded_prior_to,
        "UV_TLS_CA_STORE": "system,bundled",
        "UV_NO_WRAP": "1",
    }
    return kept | {name: value for name, value in translated.items() if value}


def _would_be_cached_with_secret(line: str) -> bool:
    """uv's cache leaves out an index's login, but it keeps the path and the query of a URL."""
    kept = re.sub(r"://[^/]*@", "://", line) if line.startswith("--") else line
    return "?" in kept or hide(kept) != kept


def _without_place_of(page: str, pip: PipSettings) -> PipSettings | None:
    """The settings without the index or list of links that this page belongs to. None if it is a package's file."""
    links = tuple(one for one in pip.find_links if hide(one) != page.partition("?")[0])
    if links != pip.find_links:
        return replace(pip, find_links=links)
    if pip.no_index or not page.endswith("/"):
        return None
    extras = tuple(one for one in pip.extra_index_urls if hide(one).rstrip("/") != page.rsplit("/", 2)[0])
    if extras != pip.extra_index_urls:
        return replace(pip, extra_index_urls=extras)
    if extras:
        return replace(pip, index_url=extras[0], extra_index_urls=extras[1:])
    return replace(pip, no_index=True) if links else None


def _describe_failure(command: str, output: str, pip: PipSettings) -> str:
    """uv gives the cause first, and then the output of a failed build, whose own cause comes last."""
    # A hint about uv's own settings would mislead, since they are shut out.
    output = "hint:".join(part for part in output.split("hint:") if "[tool.uv" not in part) or output
    lines = [line.strip() for line in output.splitlines() if line.strip() and not _PROGRESS.match(line)]
    if len(lines) > _LINES_SHOWN:
        lines[_LINES_SHOWN // 4 : -_LINES_SHOWN * 3 // 4] = ["..."]
    if "not found in the package registry" in output:
        # uv says the same if an index refuses the login.
        lines.append(hide(f"Check the name, and the login for pip's indexes: {pip.places}"))
    return "\n  ".join([f"`uv {command}` failed", *lines])
