"""Digests of code, data and settings, which decide whether a stored run may be reused."""

import functools
import hashlib
import sys
import types
import uuid
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

import fastimpute
from fastimpute.experiments.subject import Subject

_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy")
_VERSIONED = {"fastimpute", "numba", "numpy", "pandas", "sklearn", "scipy"}


def _source_digest(root: Path) -> str:
    """Hash a file, or the Python files of a folder."""
    source = hashlib.sha256()
    for path in sorted(root.rglob("*.py"), key=Path.as_posix) if root.is_dir() else [root]:
        source.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return source.hexdigest()[:12]


@functools.cache
def code_version() -> str:
    """Our version, a digest of our source, and the versions of the libraries that compute."""
    source = _source_digest(Path(fastimpute.__file__).parent)
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    return f"fastimpute {fastimpute.__version__} ({source}), {libraries}"


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def table_digest(subject: Subject) -> str:
    frame = subject.without(False)
    cells = pd.util.hash_pandas_object(pd.DataFrame(frame)).to_numpy()
    return digest(
        hashlib.sha256(cells.tobytes()).hexdigest(),
        [str(name) for name in getattr(frame, "columns", ())],
        [str(subject.index.dtype), subject.sensors.tolist(), list(map(str, subject.drivers))],
    )


def _origin(module_name: str | None) -> str | None:
    """What identifies the code of a module's package, or None if it has no file."""
    package = str(module_name).partition(".")[0]
    if package in _VERSIONED or package in sys.stdlib_module_names:
        return package
    module = sys.modules.get(package)
    file = getattr(module, "__file__", None) or getattr(
        sys.modules.get(str(module_name)), "__file__", None
    )
    if file is None or not Path(file).is_file():
        return None
    root = Path(file).parent if Path(file).name == "__init__.py" else Path(file)
    return f"{getattr(module, '__version__', '')} {_source_digest(root)}"


def _describe_function(function: types.FunctionType, seen: list[int]) -> Any:
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [function.__code__, function.__defaults__, function.__kwdefaults__, closure]
    if (origin := _origin(function.__module__)) is None:  # typed into a notebook
        parts.append([function.__globals__.get(name) for name in function.__code__.co_names])
    return origin, _describe(parts, seen)


def _describe_class(kind: type, seen: list[int]) -> Any:
    return [
        (
            base.__qualname__,
            _origin(base.__module__)
            or _describe({k: v for k, v in vars(base).items() if k not in _CLASS_PLUMBING}, seen),
            # A class made inside a function may differ by what its methods close over.
            "<locals>" in base.__qualname__
            and _describe([v for v in vars(base).values() if callable(v)], seen),
        )
        for base in kind.__mro__
    ]


_CLASS_PLUMBING = {"__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__firstlineno__"}


def _describe(value: Any, seen: list[int]) -> Any:
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    if id(value) in seen:
        return seen.index(id(value))
    seen = [*seen, id(value)]
    if isinstance(value, Mapping):
        return [(repr(key), _describe(item, seen)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_describe(item, seen) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_describe(item, seen)) for item in value)
    if isinstance(value, types.ModuleType):
        return value.__name__, _origin(value.__name__)
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts, seen)
    if isinstance(value, types.FunctionType):
        return _describe_function(value, seen)
    if isinstance(value, types.MethodType):
        return _describe([value.__func__, value.__self__], seen)
    if isinstance(value, staticmethod | classmethod):
        return _describe(value.__func__, seen)
    if isinstance(value, functools.partial):
        return _describe([value.func, value.args, value.keywords], seen)
    if isinstance(value, type):
        return _describe_class(value, seen)
    is_estimator = hasattr(value, "fit") or hasattr(value, "fit_transform") or callable(value)
    if is_estimator and getattr(value, "__dict__", None) is not None:
        return _describe([type(value), vars(value), getattr(value, "__name__", None)], seen)
    return _describe(type(value), seen), joblib.hash(value)


def method_digest(imputer: Any) -> str:
    """Covers an imputer's options and the source of its package. What defies that never matches."""
    try:
        return digest(_describe(imputer, []))
    except Exception:
        return uuid.uuid4().hex
