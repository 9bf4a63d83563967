"""xarray's DataArray and Dataset, as a frame with a row for each site and step."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray

from fastimpute.messages import Message, Option
from fastimpute.tables.containers import KnownLabels
from fastimpute.tables.frames import FrameContainer
from fastimpute.tables.sites import Groups, Sites, group_names

_GAP_MARKS = ("_FillValue", "missing_value")
_PACKING = {"dtype", "scale_factor", "add_offset", "_Unsigned", *_GAP_MARKS}
_RANGES = {"valid_range", "valid_min", "valid_max", "actual_range"}
_AXIS_NAMES = ("time", "date", "datetime", "timestamp", "step", "steps", "t")


def _dimension(data: Any, name: Hashable, option: str) -> Hashable:
    """The dimension that an option names, itself or by a coordinate along it."""
    if name in data.sizes:
        return name
    if name in data.coords and data[name].ndim == 1:
        return data[name].dims[0]
    known = ", ".join(map(str, data.sizes))
    raise ValueError(Message(Option(option, name), f" names no dimension. There are: {known}."))


def _axis_name(data: Any, dims: Sequence[Hashable], otherwise: Hashable) -> Hashable:
    """The longest coordinate of dates along one of `dims`, or the dimension named like one."""
    along = [name for name in data.coords if data[name].ndim == 1 and data[name].dims[0] in dims]
    dated = [name for name in along if data[name].dtype.kind in "mM"]
    named = [name for name in dims if str(name).lower() in _AXIS_NAMES]
    dated.sort(key=lambda name: (name not in named, name not in dims, -data[name].size))
    return (dated or named or [otherwise])[0]


def _main_dimensions(dataset: Any) -> tuple[Hashable, ...]:
    numeric = [array for array in dataset.data_vars.values() if array.dtype.kind in "iuf"]
    if not (dims := numeric and max(numeric, key=lambda array: (array.size, array.ndim)).dims):
        raise ValueError("The Dataset has no numeric variable to fill.")
    return dims


def axis_of_dataset(dataset: Any, axis: Any) -> tuple[Hashable, Hashable]:
    """The name of the axis, unless it is given, and the dimension along which it runs."""
    if axis is None or axis is False:
        dims = _main_dimensions(dataset)
        axis = _axis_name(dataset, dims, otherwise=dims[-1])
    return axis, _dimension(dataset, axis, "axis")


def index_along(data: Any, name: Hashable) -> pd.Index:
    if name not in data.coords:
        return pd.RangeIndex(data.sizes[name], name=name)
    index = data[name].to_index() if name in data.sizes else pd.Index(data[name].values)
    if isinstance(index, xarray.CFTimeIndex):
        raise ValueError(
            f"{name!r} has a model's calendar. Call convert_calendar('standard') first."
        )
    return index.to_flat_index().rename(name)


def _decoded(array: Any) -> Any:
    """With NaN for the numbers that its attributes give as gaps, as in a file opened raw."""
    marks = [mark for key in _GAP_MARKS for mark in np.ravel(array.attrs.get(key, []))]
    if not marks or array.dtype.kind not in "iuf":
        return array
    return array.where(~array.isin(np.array(marks).astype(array.dtype)))


def _can_pack(values: np.ndarray, encoding: dict[str, Any]) -> bool:
    """Whether a file's integers can hold the values. xarray lets those that they cannot wrap."""
    dtype = np.dtype(encoding.get("dtype", float))
    if dtype.kind not in "iu" or values.dtype.kind not in "iuf":
        return True
    packed = np.rint((values - encoding.get("add_offset", 0.0)) / encoding.get("scale_factor", 1))
    marks = [mark for key in _GAP_MARKS for mark in np.ravel(encoding.get(key, []))]
    fits = (packed >= np.iinfo(dtype).min) & (packed <= np.iinfo(dtype).max)
    return bool(np.where(np.isnan(packed), bool(marks), fits & ~np.isin(packed, marks)).all())


def with_cells(given: Any, cells: np.ndarray, are_bounds: bool = False) -> Any:
    """A variable with other cells, and the attributes and encoding that still suit them.

    Bounds are never packed, as they reach past the readings and lie between their steps.
    """
    array = given.copy(deep=False, data=cells)
    if are_bounds or not _can_pack(cells, given.encoding):
        array.attrs = {key: text for key, text in given.attrs.items() if key not in _RANGES}
        array.encoding = {key: how for key, how in given.encoding.items() if key not in _PACKING}
    if cells.dtype.kind == "O":  # labels, or the sources of the fills
        array.attrs = {} if given.dtype.kind in "iuf" else array.attrs
        array.encoding = {}
    return array


class _Gridded(FrameContainer):
    """Rows run along the dimensions in `_rows`: those of the sites, then that of the axis."""

    def _open(
        self, data: Any, table: Any, header: Any, known: KnownLabels, groups: Groups = ()
    ) -> None:
        levels = [index_along(data, name) for name in self._rows]
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
        self._anonymous = any(name not in data.coords for name in self._rows[:-1])
        axis = self._rows[-1] if len(levels) > 1 else None
        super().__init__(pd.DataFrame(table, index, header), known, axis, self._rows[:-1] or groups)

    def _arrange(self, data: Any, sites: list[Hashable], axis: Hashable) -> None:
        self._data, self._rows = data, [*sites, axis]
        self._dims = [_dimension(data, name, "groups") for name in self._rows]
        self._shape = [data.sizes[dim] for dim in self._dims]

    @cached_property
    def sites(self) -> Sites | None:
        sites = super().sites
        if sites and self._rows[-1] not in self._data.coords:
            sites = replace(sites, axis=replace(sites.axis, kind="rows"))
        return sites and replace(sites, anonymous=self._anonymous)


class DataArrayContainer(_Gridded):
    """Beside the axis, the last dimension holds the sensors and the others the sites."""

    def __init__(self, array: Any, known: KnownLabels, axis: Hashable, groups: Groups) -> None:
        if not array.ndim:
            raise ValueError("The DataArray has no dimension to fill along.")
        sites = group_names(groups)
        taken = [_dimension(array, name, "groups") for name in sites]
        dims = [dim for dim in array.dims if dim not in taken]
        if axis is None or axis is False:
            axis = _axis_name(array, dims, otherwise=dims[-2:][0])  # as in a plain array
        others = [dim for dim in dims if dim != _dimension(array, axis, "axis")]
        self._sensors = others[-1:]
        self._arrange(array, [*sites, *others[:-1]], axis)
        header = index_along(array, others[-1]) if others else pd.Index([array.name or 0])
        self.named = bool(others) and others[-1] in array.coords
        table = _decoded(array).transpose(*self._dims, *self._sensors).values
        self._open(array, table.reshape(math.prod(self._shape), len(header)), header, known)

    def _as_given(self, frame: pd.DataFrame, numbers_only: bool) -> Any:
        turned = self._data.transpose(*self._dims, *self._sensors)
        cells = frame.to_numpy(copy=True).reshape(turned.shape)
        return with_cells(turned, cells, numbers_only).transpose(*self._data.dims)


class DatasetContainer(_Gridded):
    """Variables are the sensors, and the dimensions beside the axis are the sites.

    A variable along the axis alone serves every site. One that is not along it is no sensor.
    """

    def __init__(self, dataset: Any, known: KnownLabels, axis: Hashable, groups: Groups) -> None:
        dims = _main_dimensions(dataset)
        axis, along = axis_of_dataset(dataset, axis)
        names = group_names(groups) if len(dims) > 1 else []  # along one, a variable names sites
        named = {_dimension(dataset, name, "groups"): name for name in names}
        self._arrange(dataset, [named.get(dim, dim) for dim in dims if dim != along], axis)
        sizes, columns = dict(zip(self._dims, self._shape, strict=True)), {}
        for name, array in dataset.data_vars.items():
            if along in array.dims and set(array.dims) <= set(sizes):
                columns[name] = _decoded(array).variable.set_dims(sizes).values.ravel()
            elif along in array.dims and _decoded(array).isnull().any():
                raise ValueError(
                    f"Variable {name!r} has gaps, but its dimensions {array.dims} are not among "
                    f"{tuple(sizes)}. Fill it on its own."
                )
        self._open(dataset, columns, None, known, groups)

    def _as_given(self, frame: pd.DataFrame, numbers_only: bool) -> Any:
        arrays = {}
        for name, column in frame.items():
            given = self._data[name]
            whole = xarray.Variable(self._dims, column.to_numpy(copy=True).reshape(self._shape))
            part = whole.isel({dim: 0 for dim in self._dims if dim not in given.dims})
            arrays[name] = with_cells(given, part.transpose(*given.dims).values, numbers_only)
        return self._data.assign(arrays)
