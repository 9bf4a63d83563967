"""Parquet files, which bring their own names and types."""

from pathlib import Path

import pandas as pd

from fastimpute.files import limits
from fastimpute.files.parsing.cells import text_of
from fastimpute.files.parsing.grid import Grid, Log, unique_names
from fastimpute.files.read_options import ReadOptions
from fastimpute.files.record import Field


def read_parquet(path: Path, options: ReadOptions) -> Grid:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise ImportError(
            "Reading Parquet needs pyarrow: pip install 'fastimpute[parquet]'."
        ) from None
    try:
        with path.open("rb") as stream:
            file = parquet.ParquetFile(stream)
            shape = file.metadata.num_rows, file.metadata.num_columns
            limits.check_shape(*shape, limits.CELLS, "It has", "Split it by period or by sensor.")
            if nested := [item.name for item in file.schema_arrow if pa.types.is_nested(item.type)]:
                raise ValueError(f"Column {nested[0]!r} holds lists or records. Flatten it.")
            body = file.read().to_pandas().copy()  # Arrow's own buffers cannot be written to
    except PermissionError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"It is not a Parquet file, or it is damaged ({error}).") from None
    index = body.index
    if any(index.names) or index.dtype.kind in "Mmf":
        names = [name or "" for name in index.names]
        body = body.reset_index(names=names, allow_duplicates=True)
    headers = list(body.columns)
    body.columns = unique_names(text_of(h) or f"column {j}" for j, h in enumerate(headers, 1))
    body.index = pd.RangeIndex(1, len(body) + 1, name="row")
    fields = [Field(name, header) for name, header in zip(body.columns, headers, strict=True)]
    return Grid(fields, body, options, Log({"Format": "Parquet"}), is_bare=True)
