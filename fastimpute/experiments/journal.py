"""The journal of finished runs, from which a comparison resumes, and the digests that key it.

A stored run is reused only if its data, settings and code are unchanged. Code is never inspected,
since it may read anything: it must be an estimator of an installed release, or have a version key.
"""

import contextlib
import datetime
import functools
import hashlib
import inspect
import json
import os
import sys
from collections.abc import Iterator, Mapping
from importlib import metadata
from numbers import Number
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO

import joblib
import numpy as np
import pandas as pd

from fastimpute.experiments.preparation import Dataset
from fastimpute.methods.base import FillMethod
from fastimpute.version import __version__, package_digest

_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy")
_IN_CODE_VERSION = {"builtins", "fastimpute", "numba", "numpy", "pandas", "sklearn", "scipy"}
_PLAIN = (type(None), str, bytes, Number, np.generic, range, datetime.date, datetime.timedelta)
_HASHED = (np.ndarray, pd.Index, pd.Series, pd.DataFrame, np.random.RandomState)
_FORMAT = b"fastimpute runs "
_HEADER = _FORMAT + b"1\n"

_distributions = functools.cache(metadata.packages_distributions)


@functools.cache
def code_version() -> str:
    """Our version, a digest of our source, and the versions of the libraries that compute."""
    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    return f"fastimpute {__version__} ({package_digest()}), {libraries}"


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _cells_digest(table: Any) -> str:
    cells = pd.util.hash_pandas_object(pd.DataFrame(table)).to_numpy()
    return hashlib.sha256(cells.tobytes()).hexdigest()


def table_digest(dataset: Dataset) -> str:
    frame = dataset.values if dataset.is_array else dataset.without(False)
    return digest(
        _cells_digest(frame),
        [str(name) for name in getattr(frame, "columns", ())],
        [str(dataset.index.dtype), dataset.sensors.tolist(), list(map(str, dataset.drivers))],
        *([] if dataset.target is None else [_cells_digest(dataset.target)]),
        *([] if dataset.steps is None else [dataset.steps]),
    )


def _release(module: str) -> str | None:
    """The version of the package that holds `module`, if that came from a package index."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "").resolve()
    package = module.partition(".")[0]
    for name in _distributions().get(package, ()):
        release = metadata.distribution(name)
        home = Path(str(release.locate_file(package))).resolve()
        # A package installed from a folder or a commit may change and keep its version.
        from_index = release.read_text("RECORD") and not release.read_text("direct_url.json")
        if from_index and (home in file.parents or home == file.with_suffix("")):
            return f"{name} {release.version}"
    return None


def _code_words(code: Any) -> Iterator[str | None]:
    """A class or function by name. A closure cannot be found by its name, so it is not known."""
    module = getattr(code, "__module__", None) or ""
    name = getattr(code, "__qualname__", None) or type(code).__qualname__
    yield f"{module}:{name}"
    try:
        is_named = attrgetter(name)(sys.modules[module]) is code
    except (KeyError, AttributeError):
        is_named = False
    if not is_named or module.partition(".")[0] not in _IN_CODE_VERSION:
        yield _release(module) if is_named and hasattr(code, "get_params") else None


def _words(value: Any) -> Iterator[str | None]:
    """What describes a value, with None for each piece of code in it that may have changed."""
    parts: list[Any] = []
    attributes = getattr(value, "__dict__", {})
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif isinstance(value, _HASHED):
        yield joblib.hash(value)
    elif isinstance(value, list | tuple | Mapping):
        yield f"{type(value).__name__} of {len(value)}"
        parts += value.items() if isinstance(value, Mapping) else value
    elif isinstance(value, functools.partial):
        parts += value.func, value.args, value.keywords
    elif inspect.ismethod(value):
        parts += value.__self__, value.__func__
    elif hasattr(value, "__name__"):
        yield from _code_words(value)
    elif hasattr(value, "get_params"):
        # A frozen estimator keeps what it has learnt, which its parameters do not show.
        yield from (None for name in attributes if name.endswith("_") and name[0] != "_")
        parts += type(value), value.get_params(deep=False)
    elif isinstance(value, FillMethod):
        parts += type(value), value.options()
    else:
        yield None
        parts += (
            type(value),
            {n: item for n, item in attributes.items() if isinstance(item, _PLAIN)},
        )
    for part in parts:
        yield from _words(part)


def fingerprint(value: Any, name: str, version_key: Any) -> str | None:
    """A digest of a method, metric or mask, or None if it cannot be known to be unchanged.

    `version_key` is the version of the user's code: one key for all, or a mapping by `name`.
    """
    key = version_key.get(name) if isinstance(version_key, Mapping) else version_key
    if None not in (words := list(_words(value))):
        return digest(words)
    return None if key is None else digest(name, str(key), words)


class Journal:
    """An append-only file of (key, run, values, error). The key stands for all that made a run.

    Each line ends in a checksum. One that was cut short by a kill, or altered, is passed over.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def entries(self) -> Iterator[tuple[str, int, list[float], str]]:
        self._file.seek(len(_HEADER))
        for line in self._file:
            with contextlib.suppress(ValueError, TypeError):
                key, run, values, error, checksum = json.loads(line)
                if checksum == digest(key, run, values, error):
                    yield key, run, values, error

    def add(self, key: str, run: int, values: list[float], error: str) -> None:
        entry = key, run, list(map(float, values)), error
        # The line break comes first, so that a cut line cannot spoil the next one.
        self._file.write(b"\n" + json.dumps([*entry, digest(*entry)]).encode())
        self._file.flush()


@contextlib.contextmanager
def open_journal(path: str | os.PathLike[str], *, fresh: bool = False) -> Iterator[Journal]:
    """Open or start a journal. `fresh` empties it. Any other kind of file is left alone."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(Path(path).open("a+b"))
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error.strerror}.") from error
        file.seek(0)
        header = file.read(len(_HEADER))
        if not _HEADER.startswith(header):
            kind = "from a newer fastimpute" if header.startswith(_FORMAT) else "no journal of runs"
            raise ValueError(f"{path} is {kind}. Move it, or choose another name.")
        if fresh or header != _HEADER:
            file.truncate(0)
            file.write(_HEADER)
            file.flush()
        yield Journal(file)
