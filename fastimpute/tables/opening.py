"""The container for each type of table."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.tables.containers import ArrayContainer, Container, KnownLabels
from fastimpute.tables.frames import FrameContainer, MixedArrayContainer, SeriesContainer


def open_container(data: Any, known: KnownLabels, axis: Hashable = None) -> Container:
    """Wrap any supported table. `known` fixes the codes of labels seen at `fit`.

    `axis` names the column or index level that is the axis. Without it, that is an index of dates
    or positions, or else a date column; False rules out the columns.
    """
    if isinstance(data, Container):
        return data
    if isinstance(data, pd.DataFrame):
        return FrameContainer(data, known, axis)
    if isinstance(data, pd.Series):
        return SeriesContainer(data, known, axis)
    if hasattr(data, "tocsr"):
        raise TypeError("Sparse data are not supported. Pass a dense array with NaN for gaps.")
    library = type(data).__module__.partition(".")[0]
    if library in ("polars", "pyarrow") and hasattr(type(data), "schema"):
        from fastimpute.tables.foreign import ForeignContainer

        return ForeignContainer(data, known, axis)
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.dtype.kind in "US":
        array = np.asarray(data, object)  # NumPy would turn the numbers of a mixed list into text
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D table of rows and columns, got {array.ndim}D. "
            "Reshape your data: one sensor is array.reshape(-1, 1), one row array.reshape(1, -1)."
        )
    if array.dtype.kind in "iufb" and not known and (axis is None or axis is False):
        return ArrayContainer(array)
    return MixedArrayContainer(pd.DataFrame(array), known, axis)
