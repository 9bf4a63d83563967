"""The short text form of a method or a gap pattern: `name:option=value:option=value`."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}


def plain_value(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return _WORDS.get(text.lower(), text)


def parse_spec(text: str) -> tuple[str, dict[str, Any]]:
    """Split a spec into its name and options.

    >>> parse_spec("correlation:core=svr:threshold=0.9")
    ('correlation', {'core': 'svr', 'threshold': 0.9})
    """
    name, *parts = (part.strip() for part in text.split(":"))
    options = {}
    for part in parts:
        option, equals, value = part.partition("=")
        if not equals:
            raise ValueError(f"Cannot read {part!r} in {text!r}. Write name:option=value.")
        options[option.strip()] = plain_value(value.strip())
    return name, options


def as_list(given: Any) -> list[Any]:
    """One thing or several, as a list. Text is split at commas."""
    if given is None:
        return []
    if isinstance(given, str):
        return [part.strip() for part in given.split(",") if part.strip()]
    several = isinstance(given, Iterable) and not isinstance(given, Mapping)
    return list(given) if several and not hasattr(given, "fit") else [given]


def check_distinct(kind: str, names: list[Any]) -> None:
    if not names:
        raise ValueError(f"Give at least one {kind}.")
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"The {kind} {name!r} is given twice.")
