"""Every use of numba that its public API does not cover. Check these before raising numba's cap.

They are the disk cache, which here is never stale and is rebuilt where it fails; argument types as
JSON; the compiler's events; and the addresses of array items in generated code.
"""

import contextlib
import functools
import hashlib
import pkgutil
import re
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event

# Compiler options that leave out entry points which nothing calls, and so shorten the compile.
NO_C_ENTRY = {"no_cfunc_wrapper": True}
NO_PYTHON_ENTRY = {"no_cpython_wrapper": True}

_SIBLING_IMPORT = re.compile(
    r"^from fastimpute\.kernels\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE
)
_MEMBER = re.compile(r"(\w+)(?: as \w+)?")
_NEVER_COMPILED = {"policy", "threads"}


@functools.cache
def _source_digest(module: str) -> str:
    """Hash a kernel module with every kernel module that it imports."""
    path = Path(__file__).parent.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text("utf-8")
    siblings = []
    for name, members in _SIBLING_IMPORT.findall(source):
        if Path(__file__).parent.joinpath(*name.split("."), "__init__.py").exists():
            siblings += [f"{name}.{member}" for member in _MEMBER.findall(members.split("#")[0])]
        elif name not in _NEVER_COMPILED:
            siblings.append(name)
    return _digest(source + "".join(map(_source_digest, siblings)))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def keep_on_disk(kernel: Any, flags: str) -> Any:
    """Cache what numba compiles for `kernel`, if any cache folder is writable."""
    if not hasattr(kernel, "py_func"):  # NUMBA_DISABLE_JIT is set
        return kernel
    # numba names cache files after the function, and watches only the function's own file.
    module = kernel.py_func.__module__.removeprefix("fastimpute.kernels.")
    kernel.py_func.__qualname__ += "_" + _digest(flags + _source_digest(module))
    with contextlib.suppress(RuntimeError):  # no folder is writable
        kernel.enable_caching()
        kernel.compile = lambda signature: load_or_compile(kernel, signature)
    return kernel


def load_or_compile(kernel: Any, signature: Any) -> Any:
    """Call numba's `compile`. If the cache is damaged or cannot be written, compile without it."""
    try:
        return type(kernel).compile(kernel, signature)
    except numba.NumbaError:
        raise
    except Exception:  # pickle and the file system each have many ways to fail
        _discard_files(kernel)
    # A kernel that compiled but could not be saved is in memory, so this returns it at once.
    with contextlib.suppress(OSError):
        type(kernel).compile(kernel, signature)
    return type(kernel).compile(kernel, signature)


def cache_folder(kernel: Any) -> str:
    """Empty if the kernel is not cached."""
    return kernel.stats.cache_path or ""


def files_of(kernel: Any) -> list[Path]:
    return list(Path(cache_folder(kernel)).glob(f"*.{kernel.py_func.__qualname__}-*.nb?"))


def _discard_files(kernel: Any) -> None:
    try:
        for path in files_of(kernel):
            path.unlink(missing_ok=True)
    except OSError:  # they are not ours to delete, so look under another name
        kernel.py_func.__qualname__ += "_" + uuid.uuid4().hex[:6]
        kernel.enable_caching()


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
