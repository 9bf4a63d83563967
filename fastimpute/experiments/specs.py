"""Read what users name in a comparison: lists, and specs of the form `name:option=value`."""

import contextlib
import functools
import os
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from fastimpute.messages import Message, Option
from fastimpute.options import plain_value, split_names

_IMPORTABLE = re.compile(r"\s*(\w+(?:\.\w+)*:[\w.]+|\w+(?:\.\w+)+)\s*(:.*)?")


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


def is_importable_spec(spec: Any) -> bool:
    """Whether a spec starts with `module.name` or `module:name`."""
    return isinstance(spec, str) and _IMPORTABLE.fullmatch(spec) is not None


@contextlib.contextmanager
def user_code(failure: str) -> Iterator[None]:
    """Turn whatever the user's code raises into a ValueError that begins with `failure`."""
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(".")
        raise ValueError(f"{failure}: {cause}.") from error


def import_spec(spec: str, kind: str) -> Any:
    """The instance of a class, or the function, that a spec names, with its options set.

    >>> import_spec("fractions.Fraction:numerator=3", "number")
    Fraction(3, 1)
    """
    if (match := _IMPORTABLE.fullmatch(spec)) is None:
        raise ValueError(f"Write the {kind} as module.name, not {spec!r}.")
    options = parse_spec(match[2] or "")[1]
    with user_code(f"Cannot use the {kind} {spec!r}"):
        thing = pkgutil.resolve_name(match[1])
        if isinstance(thing, type):
            return thing(**options)
        return functools.partial(thing, **options) if options else thing


@contextlib.contextmanager
def importing_from(folder: str | os.PathLike[str], *, first: bool = True) -> Iterator[None]:
    """Let specs name the modules in `folder`, here and in the workers started meanwhile."""
    sys.path.insert(0 if first else len(sys.path), entry := os.path.abspath(folder))
    try:
        yield
    finally:
        sys.path.remove(entry)


def as_list(given: Any) -> list[Any]:
    """One thing or several, as a list. Text is split at commas."""
    if given is None:
        return []
    if isinstance(given, str):
        return split_names([given])
    several = isinstance(given, Iterable) and not isinstance(given, Mapping)
    return list(given) if several and not hasattr(given, "fit") else [given]


def named(given: Any) -> list[tuple[str, Any]]:
    """Read a mapping of names to things, or a list of things and (name, thing) pairs."""
    return [
        (str(one[0]), one[1]) if isinstance(one, tuple) and len(one) == 2 else (name_of(one), one)
        for one in as_list(given.items() if isinstance(given, Mapping) else given)
    ]


def check_share(subject: str | Option, given: Any, example: str) -> None:
    if not (isinstance(given, Real) and 0 < float(given) < 1):
        cause = f" must lie between 0 and 1, like {example}, not {given!r}."
        raise ValueError(Message(subject, cause))


def name_of(thing: Any) -> str:
    """A name that is the same in every process.

    >>> name_of(len), name_of(0.5), name_of(object())
    ('len', '0.5', 'object')
    """
    if isinstance(thing, functools.partial):
        options = (f"{option}={name_of(value)}" for option, value in thing.keywords.items())
        return ":".join([name_of(thing.func), *options])
    text = str(getattr(thing, "__name__", None) or " ".join(str(thing).split()))
    return type(thing).__name__ if " at 0x" in text else text.removesuffix("()")


def check_distinct(kind: str, names: list[Any]) -> None:
    if not names:
        raise ValueError(f"Give at least one {kind}.")
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"The {kind} {name!r} is given twice.")
