"""What commands show: progress on standard error, and results on standard output."""

import sys
from collections.abc import Iterable
from typing import TextIO

from fastimpute.progress import progress

__all__ = ["progress", "say"]


def say(lines: Iterable[str], stream: TextIO | None = None) -> None:
    """Print lines that hold users' names, whatever the terminal can show."""
    from fastimpute.files.wording import one_line

    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(one_line(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)
