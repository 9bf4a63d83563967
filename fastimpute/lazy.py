"""Name tables whose entries are imported on first use, which keeps start-up short."""

import functools
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

VARIABLES_AT_IMPORT = frozenset(os.environ)  # for the modules that are imported later

_resolve = functools.cache(pkgutil.resolve_name)


def lookup(table: Mapping[str, str], name: str, kind: str) -> Any:
    """Import the `module:attribute` listed under `name`, or say which names exist."""
    if name not in table:
        raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join(table)}.")
    return _resolve(table[name])


def exports(
    package: str, modules: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Build a package's `__getattr__` and `__dir__` from a table of public name -> submodule."""

    def get(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        submodule = modules[name]
        found = pkgutil.resolve_name(f"{package}.{submodule}:{name if submodule != name else ''}")
        setattr(sys.modules[package], name, found)
        return found

    return get, lambda: sorted({*vars(sys.modules[package]), *modules})
