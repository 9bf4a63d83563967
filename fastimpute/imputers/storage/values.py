"""Plain data <-> a JSON tree, and one block of bytes that holds its arrays.

None, booleans, numbers and text stand for themselves, and `Fields` is a JSON object. Anything else
is `[tag, *contents]`, so that a user's labels and options keep their types.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from fastimpute.imputers.storage.errors import UnknownNameError

_ALIGNMENT = 16


class Fields(dict[str, Any]):
    """Values by name: all that a file keeps of one of our objects."""


class _Form(NamedTuple):
    """How to take a type apart into simpler values, and to build it from them."""

    kind: type
    parts: Callable[[Any], Any]
    build: Callable[..., Any]


def _stamp_parts(stamp: pd.Timestamp) -> tuple[Any, Any]:
    """The instant, and the zone's name, or its offset if it has none."""
    name = getattr(stamp.tzinfo, "key", None) or getattr(stamp.tzinfo, "zone", None)
    return stamp.to_datetime64(), name or stamp.utcoffset()


def _stamp(instant: np.datetime64, zone: str | dt.timedelta | None) -> pd.Timestamp:
    if zone is None:
        return pd.Timestamp(instant)
    local = ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)
    return pd.Timestamp(instant, tz="UTC").tz_convert(local)


def _objects(shape: tuple[int, ...], *items: Any) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


# A subclass comes before its base: the first form that fits is taken.
_FORMS = {
    "list": _Form(list, iter, lambda *items: list(items)),
    "tuple": _Form(tuple, iter, lambda *items: items),
    "set": _Form(set, iter, lambda *items: set(items)),
    "frozenset": _Form(frozenset, iter, lambda *items: frozenset(items)),
    "dict": _Form(Mapping, lambda entries: entries.items(), lambda *pairs: dict(pairs)),
    "range": _Form(range, lambda span: (span.start, span.stop, span.step), range),
    "objects": _Form(np.ndarray, lambda array: (array.shape, *array.flat), _objects),
    "transposed": _Form(np.ndarray, lambda array: (array.T,), np.transpose),
    "index": _Form(pd.Index, iter, lambda *items: pd.Index(items)),
    "series": _Form(pd.Series, lambda series: (series.to_numpy(), series.index), pd.Series),
    "frame": _Form(
        pd.DataFrame,
        lambda frame: (frame.to_numpy(object), frame.index, frame.columns),
        lambda *parts: pd.DataFrame(*parts).infer_objects(),
    ),
    "NA": _Form(type(pd.NA), lambda _: (), lambda: pd.NA),
    "NaT": _Form(type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "Timestamp": _Form(pd.Timestamp, _stamp_parts, _stamp),
    "Timedelta": _Form(pd.Timedelta, lambda span: (span.to_timedelta64(),), pd.Timedelta),
    "Period": _Form(
        pd.Period,
        lambda period: (period.ordinal, period.freqstr),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "Interval": _Form(pd.Interval, lambda span: (span.left, span.right, span.closed), pd.Interval),
    "datetime": _Form(
        dt.datetime, lambda stamp: (pd.Timestamp(stamp),), lambda stamp: stamp.to_pydatetime()
    ),
    "date": _Form(dt.date, lambda day: (day.isoformat(),), dt.date.fromisoformat),
    "time": _Form(dt.time, lambda time: (time.isoformat(),), dt.time.fromisoformat),
    "timedelta": _Form(
        dt.timedelta, lambda span: (span.days, span.seconds, span.microseconds), dt.timedelta
    ),
    "bytes": _Form(bytes, lambda data: (data.hex(),), bytes.fromhex),
    "Decimal": _Form(Decimal, lambda number: (str(number),), Decimal),
    "UUID": _Form(UUID, lambda key: (str(key),), UUID),
}


def refusal(value: Any, place: str) -> ValueError:
    if hasattr(value, "predict"):
        remedy = "Choose a core by name, or pickle the imputer if you trust where it is kept."
    else:
        remedy = "Use text, numbers or dates instead, or pickle the imputer."
    return ValueError(
        f"Cannot store {place}, of class {type(value).__name__}: a model file holds only data, so "
        f"that loading it runs no code. {remedy}"
    )


def encode(value: Any) -> tuple[Any, np.ndarray]:
    """The JSON tree of `value`, and the bytes of its arrays in the order of the tree."""
    blocks = [np.empty(0, np.uint8)]

    def tree(value: Any, place: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind is Fields:
            return {name: tree(part, f"{place}.{name}") for name, part in value.items()}
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            array = np.asarray(value)
            if np.isfortran(array):  # BLAS would round differently in the other order
                return ["transposed", tree(array.T, place)]
            blocks.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
            blocks.append(np.zeros(-array.nbytes % _ALIGNMENT, np.uint8))
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return [tag, array.dtype.str, *array.shape]
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None  # the fit has drawn its own seed from it, and fills use that
        for tag, form in _FORMS.items():
            if isinstance(value, form.kind):
                return [tag, *(tree(part, place) for part in form.parts(value))]
        raise refusal(value, place.lstrip("."))

    return tree(value, ""), np.concatenate(blocks)


def decode(tree: Any, array_at: Callable[..., np.ndarray]) -> Any:
    """The inverse of `encode`. `array_at` gives the array that an entry describes."""
    if isinstance(tree, dict):
        return Fields({name: decode(part, array_at) for name, part in tree.items()})
    if not isinstance(tree, list):
        return tree
    tag, *contents = tree
    if tag in ("array", "scalar"):
        return array_at(*contents) if tag == "array" else array_at(*contents)[()]
    if tag not in _FORMS:
        raise UnknownNameError(f"a value of the type {tag!r}")
    return _FORMS[tag].build(*(decode(part, array_at) for part in contents))


def arrays_in(data: np.ndarray) -> Callable[..., np.ndarray]:
    """Hands out the arrays of `encode`'s bytes in turn, with no copy."""
    start = 0

    def next_array(dtype: str, *shape: int) -> np.ndarray:
        nonlocal start
        size = np.dtype(dtype).itemsize * math.prod(shape)
        array = data[start : start + size].view(dtype).reshape(shape)
        if array.shape != shape:
            raise ValueError(f"an array has the shape {shape}")
        start += size + -size % _ALIGNMENT
        return array

    return next_array
