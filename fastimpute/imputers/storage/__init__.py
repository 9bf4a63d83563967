"""Model files, which hold names, versions and arrays, and run no code when loaded.

`archive` is the file. The three `parts` modules describe what it holds, in the terms of `forms`,
and `migration` turns the data of earlier formats into that of this one.
"""

import json
import os
import re
from dataclasses import replace

from fastimpute.engine.filler import Filler
from fastimpute.imputers.storage import archive
from fastimpute.imputers.storage.archive import DamagedFileError as DamagedFileError
from fastimpute.imputers.storage.archive import ForeignFileError as ForeignFileError
from fastimpute.imputers.storage.archive import ModelFileError as ModelFileError
from fastimpute.imputers.storage.archive import NewerFormatError as NewerFormatError
from fastimpute.imputers.storage.engine_parts import FILLER
from fastimpute.imputers.storage.migration import from_format_1, from_format_2
from fastimpute.version import __version__

FORMAT_VERSION = 3


def save(filler: Filler, path: str | os.PathLike[str], output: str | None = None) -> None:
    """Write a fitted filler to exactly `path`. If that fails, a file already there survives.

    `output` is the kind of frame that an imputer was told to return, by `set_output`.
    """
    filler = replace(filler).set_options(instruments=filler.fitted.schema.instruments or None)
    FILLER.check(filler, {}, "model")
    tree, data = archive.encode(FILLER.write(filler))
    manifest = {"written_by": __version__, "output": output, "model": tree}
    archive.write_archive(path, FORMAT_VERSION, json.dumps(manifest, separators=(",", ":")), data)


def load(path: str | os.PathLike[str]) -> Filler:
    """Read a filler that this release or any earlier one saved, or raise a `ModelFileError`."""
    return load_with_output(path)[0]


def load_with_output(path: str | os.PathLike[str]) -> tuple[Filler, str | None]:
    written_by = __version__
    with open(path, "rb") as file:
        try:
            version, text, arrays = archive.read_archive(file, FORMAT_VERSION)
            manifest = json.loads(text)
            written_by, output = str(manifest["written_by"]), manifest.get("output")
            if version == 1:
                plain = from_format_1(manifest["model"], arrays)
            else:
                plain = archive.decode(manifest["model"], archive.arrays_in(*arrays))
            if version < 3:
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
    if isinstance(error, archive.UnknownNameError):
        cause = f"holds {error}, which this release does not have"
    elif _release(written_by) > _release(__version__):
        cause = f"is from the later release {written_by}, and this one cannot read it ({error})"
    else:
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        advice = "Copy or save it again."
        return DamagedFileError(f"The model file {path} is damaged ({cause}). {advice}")
    return NewerFormatError(f"The model file {path} {cause}. Upgrade fastimpute.")


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)[:3]]
