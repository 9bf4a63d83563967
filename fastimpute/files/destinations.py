"""Refuse a bad destination before the work starts."""

import os
from collections.abc import Iterable
from pathlib import Path

from fastimpute.atomic import draft_beside


def _obstacle(path: Path, inputs: list[Path]) -> str | None:
    if path.is_dir():
        return "it is a folder. Give a file name"
    if not path.resolve().parent.is_dir():
        return f"there is no folder {path.parent}. Create it first"
    if path.exists():
        if any(path.samefile(given) for given in inputs):
            return "it is an input, which is never overwritten. Choose another name"
        if not path.is_file():
            return "it is not an ordinary file"
        if not os.access(path, os.W_OK):
            return "it is read-only"
        path.open("r+b").close()  # fails on Windows while Excel holds the file
    with draft_beside(path.resolve()):
        return None


def check_destinations(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise OSError unless each output can be written, and is no input and no other output."""
    existing = [path for path in inputs if path is not None and path.exists()]
    seen = set()
    for path in filter(None, outputs):
        try:
            obstacle = _obstacle(path, existing)
        except OSError as error:
            obstacle = error.strerror
        if obstacle is None and path.resolve() in seen:
            obstacle = "two outputs have this name"
        if obstacle is not None:
            raise OSError(f"Cannot write {path}: {obstacle}.")
        seen.add(path.resolve())


def check_folder(folder: Path, source: Path | None = None) -> None:
    """Raise OSError unless `folder` can be made and written in, and is not the folder `source`."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        if not nearest.is_dir():
            raise NotADirectoryError(0, f"{nearest} is a file")
        if source is not None and folder.resolve() == source.resolve():
            raise OSError(0, "it holds the inputs, which are never overwritten")
        with draft_beside(nearest / "probe"):
            pass
    except OSError as error:
        raise OSError(
            f"Cannot write in {folder}: {error.strerror}. Name another folder."
        ) from error
