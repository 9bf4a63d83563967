"""A text file, and the ways to look at it without parsing its numbers."""

import io
import re
import statistics
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from fastimpute.files import limits
from fastimpute.files.sources import separators

HEAD_CHARACTERS = 48_000
LONE_RETURN = re.compile(r"\r(?![\r\n]|$)")


class Lines(NamedTuple):
    """How many cells each line has, whether any is written in, and whether the last line ends."""

    counts: np.ndarray
    is_written: np.ndarray
    is_ended: bool


def check_size(rows: float, columns: int) -> None:
    limits.check_shape(rows, columns, limits.CELLS, "It has about", "Split it by period or sensor.")


@dataclass
class TextFile:
    path: Path
    encoding: str
    separator: str = separators.NONE
    padded: bool = False
    line_end: str | None = None
    mended: str | None = None

    def open(self) -> TextIO:
        if self.mended is not None:
            return io.StringIO(self.mended, newline="")
        return self.path.open(encoding=self.encoding, newline="")

    def mend_returns(self) -> bool:
        """Read an unquoted carriage return as a space, where its line is just one whole row."""
        with self.open() as stream:
            text = stream.read()
        if not LONE_RETURN.search(text):
            return False
        lines = text.split("\n")
        usual = statistics.mode(line.count(self.separator) for line in lines if line.strip())
        for k, line in enumerate(lines):
            if usual and line.count(self.separator) == usual and '"' not in line:
                lines[k] = LONE_RETURN.sub(" ", line)
        self.mended = "\n".join(lines)
        return True

    def head(self) -> tuple[list[str], bool]:
        """The first lines, and whether they are all."""
        lines: list[str] = []
        size = 0
        with self.open() as stream:
            while size < HEAD_CHARACTERS or (len(lines) < 80 and size < limits.LINE_CHARACTERS):
                line = stream.readline(limits.LINE_CHARACTERS + 1)
                if not line:
                    return lines, True
                if "\0" in line:
                    raise UnicodeError
                if len(line) > limits.LINE_CHARACTERS:
                    raise ValueError(
                        f"Line {len(lines) + 1} is past the limit of {limits.LINE_CHARACTERS:,} "
                        "characters, so this is not a table."
                    )
                lines.append(line if lines else line.removeprefix("\ufeff"))
                size += len(line)
        return lines, False

    @cached_property
    def lines(self) -> Lines:
        with self.open() as stream:
            rows = separators.split(stream, self.separator, self.padded)
            counts = np.fromiter(
                (len(r) * (1 if any(map(str.strip, r)) else -1) for r in rows), int
            )
        return Lines(np.abs(counts), counts > 0, self.is_ended())

    def is_ended(self) -> bool:
        with self.path.open("rb") as raw:
            raw.seek(-min(self.path.stat().st_size, 4), 2)
            return raw.read().rstrip(b"\0").endswith((b"\n", b"\r"))

    def count_lines(self) -> int:
        with self.open() as stream:
            blocks = iter(lambda: stream.read(2**22), "")
            return sum(block.count(self.line_end or "\n") for block in blocks)
