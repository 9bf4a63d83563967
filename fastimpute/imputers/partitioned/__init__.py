"""Tables larger than memory: Dask frames, and folders of Parquet files.

`frames` is all that needs Dask: windows for `fit`, and the lazy fill. `overlap` says which rows of
the other partitions each one needs.
"""

import os
from typing import Any


def is_partitioned(data: Any) -> bool:
    """Whether `data` is a Dask frame or a path, told without importing Dask."""
    return isinstance(data, str | os.PathLike) or hasattr(type(data), "map_partitions")
