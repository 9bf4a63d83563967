"""The file itself: an .npz of a version, a JSON manifest, arrays and a checksum.

In the manifest, None, booleans, numbers and text stand for themselves, and `Fields` is an object.
Anything else is `[tag, *contents]`, so that a user's labels and options keep their types.
"""

import datetime as dt
import hashlib
import math
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import IO, Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from fastimpute.atomic import atomic_path

_VERSION_ENTRY = "fastimpute_format_version"
# We do not compress, so only a file that someone packed again holds more than its own size.
_SPARE_BYTES = 64 * 2**20
_ALIGNMENT = 16


class ModelFileError(ValueError):
    """A file that `load` cannot use. Its subclasses say why."""


class ForeignFileError(ModelFileError):
    """The file is not a fastimpute model."""


class DamagedFileError(ModelFileError):
    """The file is truncated, or was changed after it was saved."""


class NewerFormatError(ModelFileError):
    """The file needs a later release."""


class UnknownNameError(Exception):
    """A file names something that this release does not have. `load` reports it as newer."""


def checksum(arrays: list[np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


def write_archive(path: str | os.PathLike[str], version: int, text: str, data: np.ndarray) -> None:
    manifest = np.frombuffer(text.encode(), np.uint8)
    entries = {
        _VERSION_ENTRY: np.array(version),
        "manifest": manifest,
        "checksum": checksum([manifest, data]),
        "data": data,
    }
    with atomic_path(path) as draft, draft.open("wb") as file:
        np.savez(file, **entries)  # type: ignore[arg-type]
        file.flush()
        os.fsync(file.fileno())


def _open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    # The version is the first entry, so even a file that lost its end shows whose it is.
    start = file.read(30 + len(_VERSION_ENTRY))
    starts_as_zip = b"PK\x03\x04".startswith(start[:4])
    if starts_as_zip and zipfile.is_zipfile(file):
        if f"{_VERSION_ENTRY}.npy" in (packed := zipfile.ZipFile(file)).namelist():
            return packed
    elif starts_as_zip and _VERSION_ENTRY.encode().startswith(start[30:]):
        raise DamagedFileError(f"The model file {file.name} is truncated. Copy or save it again.")
    raise ForeignFileError(f"{file.name} is not a fastimpute model file. Write one with save().")


def read_archive(file: IO[bytes], newest: int) -> tuple[int, bytes, list[np.ndarray]]:
    """The format version, up to `newest`, and the manifest and arrays, which match the checksum."""
    packed = _open_zip(file)

    def entries(*names: str) -> Iterator[np.ndarray]:
        unpacked = sum(packed.getinfo(f"{name}.npy").file_size for name in names)
        if unpacked > os.fstat(file.fileno()).st_size + _SPARE_BYTES:
            raise ValueError(f"it would unpack to {unpacked / 1e6:,.0f} MB")
        for name in names:
            with packed.open(f"{name}.npy") as entry:
                yield np.lib.format.read_array(entry, allow_pickle=False)

    (version,) = map(int, entries(_VERSION_ENTRY))
    if version > newest:
        raise UnknownNameError(f"the newer format version {version}")
    members = [name.removesuffix(".npy") for name in packed.namelist()]
    names = [name for name in members if name not in (_VERSION_ENTRY, "manifest", "checksum")]
    names.sort(key=lambda name: (len(name), name))
    expected, manifest, *arrays = entries("checksum", "manifest", *names)
    if not np.array_equal(expected, checksum([manifest, *arrays])):
        raise ValueError("its checksum does not match")
    return version, manifest.tobytes(), arrays


class Fields(dict[str, Any]):
    """Values by name: all that a file keeps of one of our objects."""


class _Type(NamedTuple):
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


# A subclass comes before its base: the first type that fits is taken.
_TYPES = {
    "list": _Type(list, iter, lambda *items: list(items)),
    "tuple": _Type(tuple, iter, lambda *items: items),
    "set": _Type(set, iter, lambda *items: set(items)),
    "frozenset": _Type(frozenset, iter, lambda *items: frozenset(items)),
    "dict": _Type(Mapping, lambda entries: entries.items(), lambda *pairs: dict(pairs)),
    "range": _Type(range, lambda span: (span.start, span.stop, span.step), range),
    "objects": _Type(np.ndarray, lambda array: (array.shape, *array.flat), _objects),
    "transposed": _Type(np.ndarray, lambda array: (array.T,), np.transpose),
    "index": _Type(pd.Index, iter, lambda *items: pd.Index(items)),
    "series": _Type(pd.Series, lambda series: (series.to_numpy(), series.index), pd.Series),
    "frame": _Type(
        pd.DataFrame,
        lambda frame: (frame.to_numpy(object), frame.index, frame.columns),
        lambda *parts: pd.DataFrame(*parts).infer_objects(),
    ),
    "NA": _Type(type(pd.NA), lambda _: (), lambda: pd.NA),
    "NaT": _Type(type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "Timestamp": _Type(pd.Timestamp, _stamp_parts, _stamp),
    "Timedelta": _Type(pd.Timedelta, lambda span: (span.to_timedelta64(),), pd.Timedelta),
    "Period": _Type(
        pd.Period,
        lambda period: (period.ordinal, period.freqstr),
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "Interval": _Type(pd.Interval, lambda span: (span.left, span.right, span.closed), pd.Interval),
    "datetime": _Type(
        dt.datetime, lambda stamp: (pd.Timestamp(stamp),), lambda stamp: stamp.to_pydatetime()
    ),
    "date": _Type(dt.date, lambda day: (day.isoformat(),), dt.date.fromisoformat),
    "time": _Type(dt.time, lambda time: (time.isoformat(),), dt.time.fromisoformat),
    "timedelta": _Type(
        dt.timedelta, lambda span: (span.days, span.seconds, span.microseconds), dt.timedelta
    ),
    "bytes": _Type(bytes, lambda data: (data.hex(),), bytes.fromhex),
    "Decimal": _Type(Decimal, lambda number: (str(number),), Decimal),
    "UUID": _Type(UUID, lambda key: (str(key),), UUID),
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
        for tag, known in _TYPES.items():
            if isinstance(value, known.kind):
                return [tag, *(tree(part, place) for part in known.parts(value))]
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
    if tag not in _TYPES:
        raise UnknownNameError(f"a value of the type {tag!r}")
    return _TYPES[tag].build(*(decode(part, array_at) for part in contents))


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
