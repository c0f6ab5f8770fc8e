"""Finds the packages on the index that a user's imports stand for."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from packaging.utils import canonicalize_name
from packaging.version import Version

from ..builds.histories.index import Index, Listing
from ..project.frameworks import FRAMEWORKS, Package
from ..project.settings import Settings
from ..system.console import say
from ..system.errors import OpwatchError
from ..system.text import one_line

# Well-known modules whose own name on the index is another project's, or nobody's.
_DISTRIBUTIONS = {
    **{"attr": "attrs", "Bio": "biopython", "bs4": "beautifulsoup4", "cattr": "cattrs", "Crypto": "pycryptodome"},
    **{"cv2": "opencv-python-headless", "dateutil": "python-dateutil", "docx": "python-docx", "faiss": "faiss-cpu"},
    **{"fitz": "pymupdf", "git": "gitpython", "graphql": "graphql-core", "jwt": "pyjwt", "mpl_toolkits": "matplotlib"},
    **{"OpenSSL": "pyopenssl", "PIL": "pillow", "pkg_resources": "setuptools", "pylab": "matplotlib"},
    **{"pywt": "pywavelets", "serial": "pyserial", "skimage": "scikit-image", "sklearn": "scikit-learn"},
    **{"umap": "umap-learn", "yaml": "pyyaml", "zmq": "pyzmq", "dotenv": "python-dotenv", "google": "protobuf"},
}


def distribution_of(module: str) -> str:
    return (
        FRAMEWORKS[module].distribution
        if module in FRAMEWORKS
        else canonicalize_name(_DISTRIBUTIONS.get(module, module))
    )


def installable(modules: Collection[str], python: str) -> dict[str, str]:
    """The package for each module that has one with a wheel. A guess is no reason to compile anything."""
    found = {module: distribution_of(module) for module in sorted(modules)}
    for (module, name), listings in zip(list(found.items()), _listings_of(list(found.values()), python), strict=True):
        if not any(listing.usable for listing in listings):
            say(f"The index has no wheel of {one_line(name)} for Python {python}, so {module} is not installed.")
            del found[module]
    return found


def having_releases(names: Sequence[str], versions: Collection[Version], python: str) -> list[str]:
    """Those that have all these releases. One that can't be installed here counts only if none can."""
    listed, usable = [], []
    for name, listings in zip(names, _listings_of(names, python), strict=True):
        matching = [one for one in listings if one.version in versions]
        listed += [name] * (len(matching) == len(versions))
        usable += [name] * (sum(bool(one.usable) for one in matching) == len(versions))
    return usable or listed


def _listings_of(names: Sequence[str], python: str) -> list[list[Listing]]:
    def listings(name: str) -> list[Listing]:
        package = next((one for one in FRAMEWORKS.values() if one.distribution == name), Package(name, name))
        try:
            return Index(package, Settings(), python).listings()
        except OpwatchError as error:
            if "has no releases" not in str(error):
                say(str(error))
            return []

    with ThreadPoolExecutor() as pool:
        return list(pool.map(listings, names))
