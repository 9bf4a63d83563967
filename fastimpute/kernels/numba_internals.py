"""Every use of numba that its public API does not cover. Check these before raising numba's cap.

They are the disk cache; the processor that code is made for; argument types as JSON; the compiler's
events; and the addresses of array items in generated code.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import pkgutil
import re
import zlib
from collections.abc import Callable, Iterator
from importlib import machinery, resources
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import caching, cgutils, compiler, event, registry, runtime, serialize
from numba.misc.appdirs import user_cache_dir

from fastimpute.atomic import atomic_path
from fastimpute.version import package_digest

# Compiler options that leave out entry points which nothing calls, and so shorten the compile.
NO_C_ENTRY = {"no_cfunc_wrapper": True}
NO_PYTHON_ENTRY = {"no_cpython_wrapper": True}

_SIBLING_IMPORT = re.compile(
    r"^from fastimpute\.kernels\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE
)
_MEMBER = re.compile(r"(\w+)(?: as \w+)?")
_NEVER_COMPILED = {"policy", "threads"}


@functools.cache
def processor() -> str:
    """The platform, model and features that kernels are compiled for."""
    return " ".join(registry.cpu_target.target_context.codegen().magic_tuple())


@functools.cache
def _source_digest(module: str) -> str:
    """Hash a kernel module with every kernel module that it imports."""
    kernels = resources.files("fastimpute.kernels")
    file = kernels / f"{module.replace('.', '/')}.py"
    if not file.is_file():  # an install without source
        return package_digest()
    source = file.read_text("utf-8")
    siblings = []
    for name, members in _SIBLING_IMPORT.findall(source):
        if (kernels / name.replace(".", "/") / "__init__.py").is_file():
            siblings += [f"{name}.{member}" for member in _MEMBER.findall(members.split("#")[0])]
        elif name not in _NEVER_COMPILED:
            siblings.append(name)
    return _digest(source, *map(_source_digest, siblings))


def _digest(*parts: object) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:16]


def _candidate_folders() -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "fastimpute")
    elif os.environ.get("NUMBA_CACHE_LOCATOR_CLASSES"):
        with contextlib.suppress(RuntimeError):  # they found no folder
            yield Path(caching.FunctionCache(_digest).cache_path)
    yield Path(__file__).with_name("__pycache__")
    yield Path(user_cache_dir("numba", False), "fastimpute")


@functools.cache
def cache_folders() -> tuple[list[Path], Path | None]:
    """The folders to read, up to the first that is writable; and that one, if there is any."""
    folders = []
    for folder in _candidate_folders():
        folders.append(folder.absolute())
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folders, folders[-1]
    return folders, None


class DiskCache(caching.NullCache):
    """A file for each compiled kernel, named after all that went into it.

    numba's cache watches only a function's own file, is tied to the package's path, must be
    writable to be read, and has an index that two processes can spoil.
    """

    def __init__(self, function: Any, flags: str) -> None:
        module = function.__module__.removeprefix("fastimpute.kernels.")
        self.kernel_name = f"{module}:{function.__name__}"
        self._stem = f"{module}.{function.__name__.strip('<>')}"
        python = machinery.EXTENSION_SUFFIXES[0]
        self._origin = _digest(flags, _source_digest(module), numba.__version__, python)

    @property
    def cache_path(self) -> str:
        return str(cache_folders()[0][-1])

    def _file_name(self, signature: Any) -> str:
        return f"{self._stem}-{_digest(self._origin, processor(), *signature)}.nbc"

    def files(self, signature: Any) -> list[Path]:
        paths = (folder / self._file_name(signature) for folder in cache_folders()[0])
        return list(filter(os.path.isfile, paths))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Loading needs only this part of the compiler's start-up, which is a tenth of it.
        runtime.rtsys.initialize(context)
        for path in self.files(signature):
            with contextlib.suppress(OSError, zlib.error):  # a damaged file fails its checksum
                stored = pickle.loads(zlib.decompress(path.read_bytes()))
                return compiler.CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        folder = cache_folders()[1]
        if folder and not compiled.library.has_dynamic_globals:
            stored = zlib.compress(serialize.dumps(compiled._reduce()), level=0)
            path = folder / self._file_name(signature)
            with contextlib.suppress(OSError), atomic_path(path) as draft:
                draft.write_bytes(stored)


def keep_on_disk(kernel: Any, flags: str) -> Any:
    if hasattr(kernel, "py_func"):  # unless NUMBA_DISABLE_JIT is set
        kernel._cache = DiskCache(kernel.py_func, flags)
    return kernel


def is_on_disk(kernel: Any, arguments: list[Any]) -> bool:
    """Whether a kernel is cached for argument types as `described` gives them."""
    return bool(kernel._cache.files(tuple(map(type_of, arguments))))


def described(kind: Any) -> Any:
    """A numba type as JSON."""
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + " readonly" * (not kind.mutable)
    if hasattr(kind, "instance_class"):
        named = kind.instance_class
        return {f"{named.__module__}:{named.__qualname__}": [described(part) for part in kind]}
    if isinstance(kind, types.Tuple | types.UniTuple):
        return [described(part) for part in kind.types]
    return "generator" if isinstance(kind, types.NumPyRandomGeneratorType) else str(kind)


def type_of(description: Any) -> Any:
    """The inverse of `described`."""
    if isinstance(description, dict):
        ((path, parts),) = description.items()
        return types.BaseTuple.from_types(list(map(type_of, parts)), pkgutil.resolve_name(path))
    if isinstance(description, list):
        return types.BaseTuple.from_types(list(map(type_of, description)))
    if description == "generator":
        return numba.typeof(np.random.default_rng())
    if description.startswith("Literal[int]"):  # a constant that one kernel gives another
        return types.literal(int(description.removeprefix("Literal[int]").strip("()")))
    name, *array = description.split()
    element = types.boolean if name == "bool" else getattr(types, name)
    return types.Array(element, int(array[0]), array[1], len(array) > 2) if array else element


def compile_for(kernel: Any, arguments: list[Any]) -> None:
    """Compile a kernel, without calling it, for argument types as `described` gives them."""
    kernel.compile(tuple(map(type_of, arguments)))


class _Listener(event.Listener):
    def __init__(self, tell: Callable[[bool], None]) -> None:
        self._tell = tell
        self._depth = 0  # a kernel's helpers compile inside it

    def on_start(self, event: event.Event) -> None:
        self._depth += 1
        self._tell(True)

    def on_end(self, event: event.Event) -> None:
        self._depth -= 1
        self._tell(self._depth > 0)


@contextlib.contextmanager
def watch_compiling(tell: Callable[[bool], None]) -> Iterator[None]:
    """Call `tell(True)` when a compile starts and `tell(False)` when it ends.

    Loading a kernel from the disk cache is no compile.
    """
    with event.install_listener("numba:compile", _Listener(tell)):
        yield


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emit a pointer to the item at a flat index, or at a tuple of indices."""
    fields = context.make_array(array_type)(context, builder, array)
    if isinstance(index.type, ir.IntType):
        return builder.gep(fields.data, [index])
    places = cgutils.unpack_tuple(builder, index)
    return cgutils.get_item_pointer(context, builder, array_type, fields, places)
