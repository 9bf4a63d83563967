"""The options that say how to read a file. Each has a command-line twin of the same name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

FilePath = str | os.PathLike[str]
Names = str | Sequence[str]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What `read_table` and `read_file` take. None means: work it out from the file."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    dates: str | None = None
    timezone: str | None = None
    axis: Names | None = None
    layout: str | None = None
    long: Names | None = None
    sensors: Names | None = None
    labels: Names | None = None
    join: FilePath | None = None
    join_sheet: str | int | None = None
    every: str | float | timedelta | None = None
    missing: str | float | Sequence[str | float] = "auto"
    keep_zeros: bool = False
