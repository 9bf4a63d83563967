"""Check the options that models and imputers take, and read them from text."""

import ast
import contextlib
import math
import re
from collections.abc import Container, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}


def check_count(name: str, value: Any, least: int = 1, optional: bool = False) -> None:
    """Refuse anything but a whole number from `least` up, or None if that is `optional`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"Unknown {name} {value!r}. Choose from: {', '.join(choices)}.")


def check_flag(name: str, value: Any) -> None:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}.")


def check_between(name: str, value: Any, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise ValueError(f"{name} must lie between {low} and {high}, not {value!r}.")


def check_positive(name: str, value: Any) -> None:
    """Refuse anything but a positive number or None."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name} must be a positive number, or None to tune it, not {value!r}.")


def plain_value(text: str) -> Any:
    """A number, truth value, list or mapping as Python spells it, and anything else as text."""
    for kind in (int, float, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return kind(text)
    return _WORDS.get(text.lower(), text)


def split_names(items: Iterable[str], known: Container[str] = ()) -> list[str]:
    """Names given singly or with commas. A `known` name stays whole, even if it has a comma.

    >>> split_names(["a, b", "c, d", "水位，温度"], known=["c, d"])
    ['a', 'b', 'c, d', '水位', '温度']
    """
    lists = ([item] if item in known else re.split("[,，、]", item) for item in items)
    names = [name for listed in lists for name in listed]
    return [name if name in known else name.strip() for name in names if name.strip()]
