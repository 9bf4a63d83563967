"""Write files so that a failure leaves no partial file and spares the old one."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft beside `path`, with its suffix, which replaces `path` if all goes well."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.stem[:100]}.{secrets.token_hex(4)}{target.suffix}")
    try:
        if target.is_dir():
            raise IsADirectoryError(0, "it is a folder")
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
