"""Write files so that a failure leaves no partial file and spares the old one."""

import contextlib
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Make SIGTERM run `finally` clauses, unless the host program has set a handler."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def draft_beside(target: Path) -> Iterator[Path]:
    """An empty hidden file with the suffix of `target`, which is removed afterwards.

    `tempfile` would do, but on Windows it retries for hours in an unwritable folder.
    """
    draft = target.with_name(f".{target.stem[:100]}.{secrets.token_hex(8)}{target.suffix}")
    with _unwinding_on_sigterm():
        try:
            draft.touch(exist_ok=False)
            yield draft
        finally:
            if os.path.lexists(draft):
                draft.unlink()


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft beside `path`, which replaces `path` if all goes well."""
    target = Path(path).resolve()
    with contextlib.ExitStack() as stack:
        try:
            if target.is_dir():
                raise IsADirectoryError(0, "it is a folder")
            draft = stack.enter_context(draft_beside(target))
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error.strerror}.") from error
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def write_text(text: str, path: str | os.PathLike[str]) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
