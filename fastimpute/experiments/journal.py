"""Finished runs, a line each, so that a comparison can resume after any kind of stop."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fastimpute.experiments.fingerprints import digest

_FORMAT = b"fastimpute runs "
_HEADER = _FORMAT + b"1\n"

Entry = tuple[str, int, list[float], str]


class Journal:
    """An append-only file of (key, run, values, error). The key stands for all that made a run.

    Each line ends in a checksum. One that was cut short by a kill, or altered, is passed over.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def entries(self) -> Iterator[Entry]:
        self._file.seek(len(_HEADER))
        for line in self._file:
            with contextlib.suppress(ValueError, TypeError):
                key, run, values, error, checksum = json.loads(line)
                if checksum == digest(key, run, values, error):
                    yield key, run, values, error

    def add(self, key: str, run: int, values: list[float], error: str) -> None:
        entry = key, run, list(map(float, values)), error
        # The line break comes first, so that a cut line cannot spoil the next one.
        self._file.write(b"\n" + json.dumps([*entry, digest(*entry)]).encode())
        self._file.flush()


@contextlib.contextmanager
def open_journal(path: str | os.PathLike[str], *, fresh: bool = False) -> Iterator[Journal]:
    """Open or start a journal. `fresh` empties it. Any other kind of file is left alone."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(Path(path).open("a+b"))
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error.strerror}.") from error
        file.seek(0)
        header = file.read(len(_HEADER))
        if not _HEADER.startswith(header):
            kind = "from a newer fastimpute" if header.startswith(_FORMAT) else "no journal of runs"
            raise ValueError(f"{path} is {kind}. Move it, or choose another name.")
        if fresh or header != _HEADER:
            file.truncate(0)
            file.write(_HEADER)
            file.flush()
        yield Journal(file)
