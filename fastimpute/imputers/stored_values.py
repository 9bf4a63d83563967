"""A fitted imputer <-> a JSON tree and a list of plain arrays.

None, booleans, numbers and text stand for themselves. Anything else is `[tag, *contents]`.
"""

import dataclasses
import datetime as dt
import pkgutil
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from fastimpute.imputers.stored_classes import STORED_CLASSES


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
    "index": _Form(pd.Index, iter, lambda *items: pd.Index(items)),
    "series": _Form(pd.Series, lambda series: (series.to_numpy(), series.index), pd.Series),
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
_NAMES = {path: name for name, path in STORED_CLASSES.items()}


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseEstimator):
        return vars(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value._asdict())


def _refusal(value: Any, place: str) -> ValueError:
    kind = type(value)
    if hasattr(value, "predict"):
        remedy = "Choose a core by name, or pickle the imputer if you trust where it is kept."
    elif kind.__module__.startswith("fastimpute."):
        remedy = "Its class is missing from fastimpute.imputers.stored_classes."
    else:
        remedy = "Use text, numbers or dates instead, or pickle the imputer."
    return ValueError(
        f"Cannot store {place}, of class {kind.__name__}: a model file holds only data, so that "
        f"loading it runs no code. {remedy}"
    )


def take_apart(value: Any, arrays: list[np.ndarray], place: str) -> Any:
    """Return the JSON tree of `value`, and append its arrays to `arrays`."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # the fit has drawn its own seed from it, and fills use that
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        arrays.append(np.asarray(value))
        return ["array" if isinstance(value, np.ndarray) else "scalar", len(arrays) - 1]
    if name := _NAMES.get(f"{kind.__module__}:{kind.__qualname__}"):
        fields = _fields(value).items()
        return ["class", name, {key: take_apart(v, arrays, f"{place}.{key}") for key, v in fields}]
    if not kind.__module__.startswith("fastimpute."):  # our named tuples must keep their names
        for tag, form in _FORMS.items():
            if isinstance(value, form.kind):
                return [tag, *(take_apart(part, arrays, place) for part in form.parts(value))]
    raise _refusal(value, place)


def put_together(tree: Any, arrays: list[np.ndarray]) -> Any:
    """The inverse of `take_apart`."""
    if not isinstance(tree, list):
        return tree
    tag, *contents = tree
    if tag in ("array", "scalar"):
        return arrays[contents[0]] if tag == "array" else arrays[contents[0]][()]
    if tag != "class":
        return _FORMS[tag].build(*(put_together(part, arrays) for part in contents))
    kind = pkgutil.resolve_name(STORED_CLASSES[contents[0]])
    fields = {key: put_together(part, arrays) for key, part in contents[1].items()}
    if not issubclass(kind, BaseEstimator):
        return kind(**fields)
    estimator = kind()  # options added since the file was written keep their defaults
    vars(estimator).update(fields)
    return estimator
