"""The container for each type of table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.tables.containers import ArrayContainer, Container, KnownLabels
from fastimpute.tables.frames import FrameContainer, MixedArrayContainer
from fastimpute.tables.sites import Groups, group_names


def open_container(
    data: Any, known: KnownLabels, axis: Hashable = None, groups: Groups = None
) -> Container:
    """Wrap any supported table. `known` fixes the codes of labels seen at `fit`.

    `axis` names the column or index level that is the axis. Without it, that is an index of dates
    or positions, or else a date column; False rules out the columns. `groups` names those of the
    sites, which are otherwise looked for; [] says that there are none.
    """
    if isinstance(data, Container):
        return data
    if isinstance(data, pd.DataFrame | pd.Series):
        return FrameContainer(data, known, axis, groups)
    if hasattr(data, "tocsr"):
        raise TypeError("Sparse data are not supported. Pass a dense array with NaN for gaps.")
    library = type(data).__module__.partition(".")[0]
    if library in ("polars", "pyarrow") and hasattr(type(data), "schema"):
        from fastimpute.tables.foreign import ForeignContainer

        return ForeignContainer(data, known, axis, groups)
    if library == "xarray":
        from fastimpute.tables.labelled_arrays import DataArrayContainer, DatasetContainer

        kind = DatasetContainer if hasattr(data, "data_vars") else DataArrayContainer
        return kind(data, known, axis, groups)
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.dtype.kind in "US":
        array = np.asarray(data, object)  # NumPy would turn the numbers of a mixed list into text
    is_plain = (
        array.dtype.kind in "iufb" and (axis is None or axis is False) and not group_names(groups)
    )
    if array.ndim == 3 and not is_plain:
        raise ValueError(
            "A 3D array must hold numbers, as samples × steps × features. It has no names for "
            "an axis or for groups: an xarray.DataArray has."
        )
    if array.ndim not in (2, 3):
        raise ValueError(
            f"Expected a 2D table of rows and columns, got {array.ndim}D. "
            "Reshape your data: one sensor is array.reshape(-1, 1), one row array.reshape(1, -1)."
        )
    if array.ndim == 3 or (is_plain and not known):
        return ArrayContainer(array)
    return MixedArrayContainer(pd.DataFrame(array), known, axis, groups)
