"""The settings that a reader needs to repeat a fill."""

import hashlib
import platform
from importlib import metadata
from pathlib import Path

from fastimpute import __version__
from fastimpute.imputers.base import Imputer

_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy")


def _fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return f"{path.name} (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()})"


def settings_of(imputer: Imputer, inputs: list[Path], command: str) -> dict[str, str]:
    """The command, the files read, every option of the imputer, and the versions, by topic."""
    options = imputer.get_params(deep=False)
    del options["n_jobs"], options["review"]  # one changes no fill, and the other is an input
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    return {
        "Command": command,
        "Input": "; ".join(map(_fingerprint, inputs)),
        "Method": imputer.method,
        "Options": ", ".join(f"{name}={value!r}" for name, value in options.items()),
        "Software": f"fastimpute {__version__}, Python {platform.python_version()}, {versions}",
    }
