"""Model files: a versioned .npz of plain arrays and JSON, which runs no code when loaded."""

import hashlib
import json
import os
import zipfile
from typing import IO

import numpy as np

from fastimpute import __version__
from fastimpute.atomic import atomic_path
from fastimpute.imputers.base import Imputer
from fastimpute.imputers.stored_values import put_together, take_apart

FORMAT_VERSION = 1
_VERSION_ENTRY = "fastimpute_format_version"
# We do not compress, so only a file that someone packed again holds more than its own size.
_SPARE_BYTES = 64 * 2**20


class ModelFileError(ValueError):
    """A file that `load` cannot use. Its subclasses say why."""


class ForeignFileError(ModelFileError):
    """The file is not a fastimpute model."""


class DamagedFileError(ModelFileError):
    """The file is truncated, or was changed after it was saved."""


class NewerFormatError(ModelFileError):
    """The file needs a later release."""


def _checksum(arrays: list[np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return np.frombuffer(digest.digest(), np.uint8)


def save(imputer: Imputer, path: str | os.PathLike[str]) -> None:
    """Write a fitted imputer to exactly `path`. If that fails, a file already there survives."""
    imputer._check_fitted()
    arrays: list[np.ndarray] = []
    tree = take_apart(imputer, arrays, type(imputer).__name__)
    text = json.dumps({"written_by": __version__, "arrays": len(arrays), "model": tree})
    manifest = np.frombuffer(text.encode(), np.uint8)
    entries = {
        _VERSION_ENTRY: np.array(FORMAT_VERSION),
        "manifest": manifest,
        "checksum": _checksum([manifest, *arrays]),
        **{f"array_{k}": array for k, array in enumerate(arrays)},
    }
    with atomic_path(path) as draft, draft.open("wb") as file:
        np.savez(file, **entries)  # type: ignore[arg-type]
        file.flush()
        os.fsync(file.fileno())


def load(path: str | os.PathLike[str]) -> Imputer:
    """Read an imputer written by `save`, by this release or any earlier one.

    Raises `ForeignFileError`, `DamagedFileError` or `NewerFormatError`, all ValueErrors.
    """
    with open(path, "rb") as file:
        # The version is the first entry, so even a file that lost its end shows whose it is.
        start = file.read(30 + len(_VERSION_ENTRY))
        if not b"PK\x03\x04".startswith(start[:4]):
            raise _foreign(path)
        if not zipfile.is_zipfile(file):
            if not _VERSION_ENTRY.encode().startswith(start[30:]):
                raise _foreign(path)
            raise DamagedFileError(f"The model file {path} is truncated. Copy or save it again.")
        file.seek(0)
        try:
            return _read(file, path)
        except ModelFileError:
            raise
        except Exception as error:  # zipfile, NumPy and json each have many ways to fail
            raise _damaged(path, f"{type(error).__name__}: {error}") from error


def _foreign(path: object) -> ForeignFileError:
    return ForeignFileError(f"{path} is not a fastimpute model file. Write one with save().")


def _damaged(path: object, cause: str) -> DamagedFileError:
    return DamagedFileError(f"The model file {path} is damaged ({cause}). Copy or save it again.")


def _read(file: IO[bytes], path: object) -> Imputer:
    with zipfile.ZipFile(file) as archive:

        def entry(name: str) -> np.ndarray:
            with archive.open(f"{name}.npy") as packed:
                return np.lib.format.read_array(packed, allow_pickle=False)

        if f"{_VERSION_ENTRY}.npy" not in archive.namelist():
            raise _foreign(path)
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > os.fstat(file.fileno()).st_size + _SPARE_BYTES:
            raise _damaged(path, f"it would unpack to {unpacked / 1e6:,.0f} MB")
        if (version := int(entry(_VERSION_ENTRY))) > FORMAT_VERSION:
            raise NewerFormatError(
                f"The model file {path} has the newer format version {version}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade fastimpute."
            )
        manifest = entry("manifest")
        contents = json.loads(manifest.tobytes())
        arrays = [entry(f"array_{k}") for k in range(contents["arrays"])]
        if not np.array_equal(entry("checksum"), _checksum([manifest, *arrays])):
            raise _damaged(path, "its checksum does not match")
    imputer = put_together(contents["model"], arrays)
    if not isinstance(imputer, Imputer):
        raise _foreign(path)
    return imputer
