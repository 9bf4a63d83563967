"""Model files, which hold names, versions and arrays, and run no code when loaded.

`archive` is the file. The three `parts` modules describe what it holds, in the terms of `forms`,
and `migration` turns the data of earlier formats into that of this one.
"""

import json
import os
import re
from dataclasses import replace

from fastimpute.engine.filler import Filler
from fastimpute.imputers.storage.archive import (
    Archive,
    DamagedFileError,
    ForeignFileError,
    ModelFileError,
    NewerFormatError,
    UnknownNameError,
    arrays_in,
    decode,
    encode,
    write_archive,
)
from fastimpute.imputers.storage.engine_parts import FILLER
from fastimpute.imputers.storage.migration import from_format_1, from_format_2
from fastimpute.version import __version__

__all__ = [
    "FORMAT_VERSION",
    "DamagedFileError",
    "ForeignFileError",
    "ModelFileError",
    "NewerFormatError",
    "load",
    "load_with_output",
    "save",
]

FORMAT_VERSION = 3


def save(filler: Filler, path: str | os.PathLike[str], output: str | None = None) -> None:
    """Write a fitted filler to exactly `path`. If that fails, a file already there survives.

    `output` is the kind of frame that an imputer was told to return, by `set_output`.
    """
    filler = replace(filler).set_options(instruments=filler.fitted.schema.instruments or None)
    FILLER.check(filler, {}, "model")
    tree, data = encode(FILLER.write(filler))
    manifest = {"written_by": __version__, "output": output, "model": tree}
    write_archive(path, FORMAT_VERSION, json.dumps(manifest, separators=(",", ":")), data)


def load(path: str | os.PathLike[str]) -> Filler:
    """Read a filler that this release or any earlier one saved, or raise a `ModelFileError`."""
    return load_with_output(path)[0]


def load_with_output(path: str | os.PathLike[str]) -> tuple[Filler, str | None]:
    written_by = __version__
    with open(path, "rb") as file:
        try:
            archive = Archive(file)
            if archive.version > FORMAT_VERSION:
                raise UnknownNameError(f"the newer format version {archive.version}")
            text, arrays = archive.contents()
            manifest = json.loads(text)
            written_by, output = str(manifest["written_by"]), manifest.get("output")
            if archive.version == 1:
                plain = from_format_1(manifest["model"], arrays)
            else:
                plain = decode(manifest["model"], arrays_in(*arrays))
            if archive.version < 3:
                plain, output = from_format_2(plain), plain["output"]
            filler = FILLER.read(plain)
            FILLER.check(filler, {}, "model")
            if filler.complete():
                FILLER.check(filler, {}, "model")
            return filler, output
        except ModelFileError:
            raise
        except Exception as error:  # zipfile, NumPy and json each have many ways to fail
            raise _explained(error, path, written_by) from error


def _explained(error: Exception, path: object, written_by: str) -> ModelFileError:
    if isinstance(error, UnknownNameError):
        cause = f"holds {error}, which this release does not have"
    elif _release(written_by) > _release(__version__):
        cause = f"is from the later release {written_by}, and this one cannot read it ({error})"
    else:
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        return DamagedFileError(
            f"The model file {path} is damaged ({cause}). Copy or save it again."
        )
    return NewerFormatError(f"The model file {path} {cause}. Upgrade fastimpute.")


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)[:3]]
