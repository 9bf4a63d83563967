"""The release, and a digest that also tells apart the code between releases."""

import functools
import hashlib
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

__version__ = "0.3.0"


def _modules(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes().replace(b"\r\n", b"\n")
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _modules(entry)


@functools.cache
def package_digest() -> str:
    """A digest of the package's source or, in an install without it, of its bytecode."""
    code = b"".join(_modules(resources.files("fastimpute")))
    return hashlib.sha256(__version__.encode() + code).hexdigest()[:12]
