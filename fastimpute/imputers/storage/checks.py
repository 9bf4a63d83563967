"""Hold fitted state to its declarations, so that no index or size can mislead a kernel."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastimpute.imputers.storage.declarations import (
    ELEMENT,
    Declared,
    evaluate,
    fields_of,
    is_imputer,
)

Sizes = dict[str, int]


def check_state(imputer: Any) -> None:
    """Raise ValueError unless every type, shape and range of a fitted imputer is as declared."""
    _check_record(imputer, {}, type(imputer).__name__)


def _check_record(record: Any, outer: Sizes, place: str) -> None:
    fields, sizes = fields_of(record.__class__), dict(outer)
    if is_imputer(type(record)):
        record._check_shared_options()
        record._check_options()
        sizes = {"columns": len(record.schema_.encoding.origin)}
        for name in vars(record).keys() - fields.keys() - {"feature_names_in_"}:
            if name.endswith("_"):
                raise ValueError(f"{place}.{name} is not declared")
        if sizes["columns"] == 0:  # the method had nothing to learn
            fields = {name: fields[name] for name in fields if hasattr(record, name)}
    values = {name: getattr(record, name) for name in fields}
    sizes |= {name: int(n) for name, n in values.items() if type(n) in (int, np.int64)}
    for name, declared in fields.items():
        _check_type(values[name], declared, sizes, f"{place}.{name}")
    for name, declared in fields.items():
        _check_contents(values[name], declared, sizes, record, f"{place}.{name}")
    if hasattr(record, "check_state") and (not is_imputer(type(record)) or sizes["columns"]):
        try:
            record.check_state(sizes)
        except ValueError as error:
            raise ValueError(f"{place}: {error}") from error


def _shape_of(value: Any) -> tuple[int, ...]:
    return value.shape if isinstance(value, np.ndarray) else (len(value),)


def _check_type(value: Any, declared: Declared, sizes: Sizes, place: str) -> None:
    """Check what `value` is, and add to `sizes` the names that it is the first to use."""
    if value is None and declared.optional:
        return
    match declared.form:
        case "array":
            fits = isinstance(value, np.ndarray) and value.dtype == declared.kind
        case "choice":
            fits = value in declared.kind.values()
        case "part":
            fits = value is not None
        case _:
            fits = isinstance(value, declared.kind)
    if not fits:
        found = getattr(value, "dtype", type(value).__name__)
        raise ValueError(f"{place} is of the wrong type, {found}")
    if declared.shape is not None:
        if len(_shape_of(value)) != len(declared.shape):
            raise _wrong_shape(value, declared, place)
        for word, size in zip(declared.shape, _shape_of(value), strict=True):
            if word.isidentifier() and word not in dict(declared.bindings):
                sizes.setdefault(word, size)


def _check_contents(value: Any, declared: Declared, sizes: Sizes, record: Any, place: str) -> None:
    if value is None:
        return
    if declared.bindings:
        sizes = sizes | {name: evaluate(size, sizes, record) for name, size in declared.bindings}
    if declared.shape is not None:
        for word, size in zip(declared.shape, _shape_of(value), strict=True):
            own = word.isidentifier() and isinstance(getattr(type(record), word, None), property)
            if word != "_" and size != evaluate(word, {} if own else sizes, record):
                raise _wrong_shape(value, declared, place)
    for allowed in declared.ranges:
        element = np.array(value) if declared.form == "list" else value
        if not evaluate(allowed, sizes | {ELEMENT: element}, record):
            raise ValueError(f"{place} is outside {allowed!r}")
    if declared.form in ("record", "part"):
        _check_record(value, sizes, place)
    for key, item, of_item in _items(value, declared):
        inner = dict(sizes)
        _check_type(item, of_item, inner, f"{place}[{key!r}]")
        _check_contents(item, of_item, inner, record, f"{place}[{key!r}]")


def _items(value: Any, declared: Declared) -> Iterable[tuple[Any, Any, Declared]]:
    match declared.form:
        case "list":
            return ((k, item, declared.items[0]) for k, item in enumerate(value))
        case "tuple":
            return zip(range(len(value)), value, declared.items, strict=True)
        case "dict":
            return (
                (pair[0], item, of_item)
                for pair in value.items()
                for item, of_item in zip(pair, declared.items, strict=True)
            )
    return ()


def _wrong_shape(value: Any, declared: Declared, place: str) -> ValueError:
    return ValueError(f"{place} has the shape {_shape_of(value)}, not {declared.shape}")
