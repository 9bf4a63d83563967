"""NetCDF files, through xarray. A variable along the axis gives a column for each of its places."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.raw_table import RawTable, bare_table, find_columns, unique_names
from fastimpute.files.read_options import MAX_CELLS, ReadOptions, check_shape
from fastimpute.files.record import label_cells
from fastimpute.files.sheet import Sheet, header_text
from fastimpute.tables import words

try:
    import xarray

    from fastimpute.tables.labelled_arrays import axis_of_dataset, index_along, with_cells
except ImportError:
    raise ImportError("NetCDF needs xarray: pip install 'fastimpute[netcdf]'.") from None

_ILLEGAL = re.compile(r"^\W|[/\x00-\x1f\x7f]")  # in the name of a variable
_ZONE = "time_zone"  # an attribute that tells times in UTC from local ones


class _Title(str):
    """A header cell that knows the `variable` of the `dataset` to which its column goes back."""

    dataset: Any
    axis: Any
    variable: Any


def _titles(array: Any, along: Any, is_alone: bool) -> list[str]:
    """Such as "TA", "TA Davos", or just "12.5" for the positions of a fibre."""
    across = [dim for dim in array.dims if dim != along and array.sizes[dim] > 1]
    labels = [map(text_of, _as_text(index_along(array, dim).to_numpy())) for dim in across]
    is_profile = is_alone and len(across) == 1 and across[0] not in words.PLACE
    is_profile = is_profile and array[across[0]].dtype.kind in "iuf" and across[0] in array.coords
    return [" ".join([array.name] * (not is_profile) + [*at]) for at in itertools.product(*labels)]


def _as_text(cells: np.ndarray) -> np.ndarray:
    """Classic files hold bytes. A single-precision 0.1 is named 0.1, without further digits."""
    is_bytes = pd.api.types.infer_dtype(cells.ravel()) == "bytes"
    return np.char.decode(cells.astype("S")) if is_bytes else cells.astype(str)


def read_netcdf(path: Path, options: ReadOptions) -> RawTable:
    try:
        opened = xarray.open_dataset(path, decode_timedelta=False, decode_coords="all")
    except (ValueError, OSError) as error:
        raise ValueError(
            f"It is no NetCDF file, is damaged, or needs pip install 'fastimpute[netcdf]' ({error})"
        ) from None
    with opened:
        cells = sum(variable.size for variable in opened.variables.values())
        check_shape(cells, 1, MAX_CELLS, "It has", "Split it by period or by variable.")
        dataset = opened.load()
    names = list(map(str, dataset.data_vars))
    chosen = dataset[find_columns(str(options.sheet or ""), names, "sheet") or names]
    axis, along = axis_of_dataset(chosen, None if options.axis == "none" else options.axis)
    if axis in dataset.coords:  # seconds are a duration along the axis, and elsewhere a reading
        dataset.coords[axis] = xarray.decode_cf(dataset[[axis]], decode_timedelta=True)[axis]
    arrays = [array for array in chosen.data_vars.values() if along in array.dims]
    headers: list[Any] = [axis] * (axis in dataset.coords)
    columns = [index_along(dataset, axis).to_numpy() for axis in headers]
    for array in arrays:
        block = array.transpose(along, ...).values
        block = block.reshape(len(block), np.prod(block.shape[1:], dtype=int))
        titles = list(map(_Title, _titles(array, along, len(arrays) == 1)))
        for title in titles:
            vars(title).update(dataset=dataset, axis=axis, variable=array.name)
        headers += titles
        columns += list((_as_text(block) if block.dtype.kind in "SO" else block).T)
    for j, title in enumerate(headers):
        name = getattr(title, "variable", title)
        if columns[j].dtype.kind == "M" and dataset[name].attrs.get(_ZONE) == "UTC":
            columns[j] = pd.to_datetime(columns[j], utc=True)
    is_found = dataset[axis].dtype.kind in "mM" or axis not in dataset.coords
    if options.axis != "none":
        options = dataclasses.replace(options, axis=None if is_found else headers[:1])
    return bare_table(headers, list(map(pd.Series, columns)), options, "NetCDF")


def _cells(column: pd.Series) -> np.ndarray:
    """Numbers, times in UTC, or else text."""
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    column = (label_cells(column) if is_category else column).infer_objects()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    cells = column.to_numpy()
    return cells if cells.dtype.kind in "iufbmM" else np.frompyfunc(header_text, 1, 1)(cells)


def _put_back(columns: dict[_Title, np.ndarray], at: np.ndarray, are_fills: bool) -> Any:
    """The dataset that was read, with these columns, whose rows lie `at` these stamps."""
    first = next(iter(columns))
    dataset = first.dataset.copy()
    along = dataset[first.axis].dims[0]
    if is_moved := first.axis in dataset.coords and not np.array_equal(dataset[first.axis], at):
        dataset = dataset.swap_dims({along: first.axis}).drop_duplicates(first.axis)
        along = first.axis
        dataset = dataset.reindex({along: at})
    for name, titles in itertools.groupby(columns, lambda title: title.variable):
        given = dataset[name].transpose(along, ...)
        if given.dtype.kind in "iuf" or is_moved:
            cells = np.column_stack([columns[title] for title in titles]).reshape(given.shape)
            if cells.dtype.kind == "f" and (given.dtype.kind == "f" or not (cells % 1).any()):
                cells = cells.astype(given.dtype)
            dataset[name] = with_cells(given, cells, not are_fills).transpose(*dataset[name].dims)
    for variable in dataset.variables.values():  # xarray reads two marks of gaps, but writes one
        if {"_FillValue", "missing_value"} <= variable.encoding.keys():
            variable.attrs["missing_value"] = variable.encoding.pop("missing_value")
    return dataset


def write_netcdf(sheets: list[Sheet], path: Path) -> None:
    (sheet,) = sheets
    header = sheet.header
    names = unique_names(_ILLEGAL.sub("_", text_of(cell)) or "time" for cell in header)
    cells = [_cells(column) for _, column in sheet.body.items()]
    titles = {j: title for j, title in enumerate(header) if isinstance(title, _Title)}
    dataset = xarray.Dataset()
    axes = [j for j, item in enumerate(sheet.fields) if item.is_axis]
    along = names[0] if axes == [0] and sheet.body[0].is_unique else "entry"
    form: Any = None
    if titles:
        source = titles[min(titles)]
        titles = {j: title for j, title in titles.items() if title.dataset is source.dataset}
        columns = {title: cells[j] for j, title in titles.items()}
        dataset = _put_back(columns, cells[0], sheet.title == "Filled")
        along = dataset[source.axis].dims[0]
        with open(source.dataset.encoding["source"], "rb") as file:
            form = "NETCDF3_64BIT" if file.read(4) in (b"CDF\x01", b"CDF\x02") else None
    for j, name in enumerate(names):
        if j not in titles and name not in dataset:
            dataset[name] = along, cells[j], {"long_name": header_text(header[j])}
        if isinstance(sheet.body[j].dtype, pd.DatetimeTZDtype) and name in dataset:
            dataset[name].attrs[_ZONE] = "UTC"
    dataset.to_netcdf(path, format=form)
