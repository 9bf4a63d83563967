"""The file itself: an .npz of a version, a JSON manifest, arrays and a checksum."""

import hashlib
import os
import zipfile
from typing import IO

import numpy as np

from fastimpute.atomic import atomic_path
from fastimpute.imputers.storage.errors import DamagedFileError, ForeignFileError

_VERSION_ENTRY = "fastimpute_format_version"
# We do not compress, so only a file that someone packed again holds more than its own size.
_SPARE_BYTES = 64 * 2**20


def checksum(arrays: list[np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


def write_archive(path: str | os.PathLike[str], version: int, text: str, data: np.ndarray) -> None:
    manifest = np.frombuffer(text.encode(), np.uint8)
    entries = {
        _VERSION_ENTRY: np.array(version),
        "manifest": manifest,
        "checksum": checksum([manifest, data]),
        "data": data,
    }
    with atomic_path(path) as draft, draft.open("wb") as file:
        np.savez(file, **entries)  # type: ignore[arg-type]
        file.flush()
        os.fsync(file.fileno())


class Archive:
    """An open model file, of which only the format version has been read."""

    def __init__(self, file: IO[bytes]) -> None:
        foreign = ForeignFileError(
            f"{file.name} is not a fastimpute model file. Write one with save()."
        )
        # The version is the first entry, so even a file that lost its end shows whose it is.
        start = file.read(30 + len(_VERSION_ENTRY))
        if not b"PK\x03\x04".startswith(start[:4]):
            raise foreign
        if not zipfile.is_zipfile(file):
            if not _VERSION_ENTRY.encode().startswith(start[30:]):
                raise foreign
            raise DamagedFileError(
                f"The model file {file.name} is truncated. Copy or save it again."
            )
        self._zip, self._size = zipfile.ZipFile(file), os.fstat(file.fileno()).st_size
        if f"{_VERSION_ENTRY}.npy" not in self._zip.namelist():
            raise foreign
        self.version = int(self._entries([_VERSION_ENTRY])[0])

    def contents(self) -> tuple[bytes, list[np.ndarray]]:
        """The manifest and the arrays, which match their checksum."""
        members = [name.removesuffix(".npy") for name in self._zip.namelist()]
        names = [name for name in members if name not in (_VERSION_ENTRY, "manifest", "checksum")]
        names.sort(key=lambda name: (len(name), name))
        expected, manifest, *arrays = self._entries(["checksum", "manifest", *names])
        if not np.array_equal(expected, checksum([manifest, *arrays])):
            raise ValueError("its checksum does not match")
        return manifest.tobytes(), arrays

    def _entries(self, names: list[str]) -> list[np.ndarray]:
        unpacked = sum(self._zip.getinfo(f"{name}.npy").file_size for name in names)
        if unpacked > self._size + _SPARE_BYTES:
            raise ValueError(f"it would unpack to {unpacked / 1e6:,.0f} MB")
        return [self._entry(name) for name in names]

    def _entry(self, name: str) -> np.ndarray:
        with self._zip.open(f"{name}.npy") as packed:
            return np.lib.format.read_array(packed, allow_pickle=False)
