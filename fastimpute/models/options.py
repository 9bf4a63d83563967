"""Checks of the options that models and imputers take."""

from numbers import Integral
from typing import Any


def check_count(name: str, value: Any, least: int = 1, optional: bool = False) -> None:
    """Refuse anything but a whole number from `least` up, or None if that is `optional`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
