"""`save` and `load`."""

import json
import os
import pkgutil
import re
from typing import TYPE_CHECKING

from fastimpute import __version__
from fastimpute.imputers.storage.archive import Archive, write_archive
from fastimpute.imputers.storage.checks import check_state
from fastimpute.imputers.storage.errors import (
    DamagedFileError,
    ModelFileError,
    NewerFormatError,
    UnknownNameError,
)
from fastimpute.imputers.storage.states import MODEL, from_plain, to_plain
from fastimpute.imputers.storage.values import arrays_in, decode, encode

if TYPE_CHECKING:
    from fastimpute.imputers.estimators import Imputer

FORMAT_VERSION = 2
# Listed by name, as the methods are: a migration needs the imputers, and they need `save`.
_MIGRATIONS = {1: "fastimpute.imputers.storage.format1:migrate"}


def save(imputer: "Imputer", path: str | os.PathLike[str]) -> None:
    """Write a fitted imputer to exactly `path`. If that fails, a file already there survives."""
    imputer._check_fitted()
    check_state(imputer)
    tree, data = encode(to_plain(imputer, MODEL))
    text = json.dumps({"written_by": __version__, "model": tree}, separators=(",", ":"))
    write_archive(path, FORMAT_VERSION, text, data)


def load(path: str | os.PathLike[str]) -> "Imputer":
    """Read an imputer written by `save`, by this release or any earlier one.

    Raises `ForeignFileError`, `DamagedFileError` or `NewerFormatError`, all ValueErrors.
    """
    written_by = __version__
    with open(path, "rb") as file:
        try:
            archive = Archive(file)
            if archive.version > FORMAT_VERSION:
                raise UnknownNameError(f"the newer format version {archive.version}")
            text, arrays = archive.contents()
            manifest = json.loads(text)
            written_by = str(manifest["written_by"])
            if archive.version in _MIGRATIONS:
                return pkgutil.resolve_name(_MIGRATIONS[archive.version])(manifest["model"], arrays)
            imputer = from_plain(decode(manifest["model"], arrays_in(*arrays)), MODEL)
            check_state(imputer)
            return imputer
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
