"""Digests of code, data and settings, which decide whether a stored run may be reused."""

import functools
import hashlib
from importlib.metadata import version
from pathlib import Path

import fastimpute

_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy")


@functools.cache
def code_version() -> str:
    """Our version, a digest of our source, and the versions of the libraries that compute."""
    source = hashlib.sha256()
    root = Path(fastimpute.__file__).parent
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py")):
        source.update((root / name).read_text(encoding="utf-8").encode())
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    return f"fastimpute {fastimpute.__version__} ({source.hexdigest()[:12]}), {libraries}"
