"""The disk cache of compiled kernels: never stale, and rebuilt or skipped where it fails."""

import contextlib
import functools
import hashlib
import re
import uuid
from pathlib import Path
from typing import Any

import numba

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
    """numba's own `compile`, which a faulty cache cannot stop."""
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


def files_of(kernel: Any) -> list[Path]:
    return list(Path(kernel.stats.cache_path).glob(f"*.{kernel.py_func.__qualname__}-*.nb?"))


def _discard_files(kernel: Any) -> None:
    try:
        for path in files_of(kernel):
            path.unlink(missing_ok=True)
    except OSError:  # they are not ours to delete, so look under another name
        kernel.py_func.__qualname__ += "_" + uuid.uuid4().hex[:6]
        kernel.enable_caching()
