"""Progress on standard error. It shows only on a terminal, and only once work proves long."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

_DELAY_SECONDS = 0.7
_COMPILING = " (compiling kernels, first run only)"


@dataclass
class Progress:
    """Call it as `update(done, total)`, from any thread and as often as you like."""

    activity: str
    total: int | None
    done: int = 0
    compiling: bool = False

    def __call__(self, done: int, total: int | None = None) -> None:
        self.tell(self.activity, done, total or self.total)

    def tell(self, activity: str, done: int, total: int | None) -> None:
        """Say what is being done now, and how far it is. Without a total, the bar pulses."""
        self.activity = activity
        self.done = done
        self.total = total


def _draw(state: Progress, finished: threading.Event) -> None:
    start = time.monotonic()
    if finished.wait(_DELAY_SECONDS):
        return
    from rich.columns import Columns
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    def line() -> Columns:
        minutes, seconds = divmod(int(time.monotonic() - start), 60)
        count = f"{state.done:,}/{state.total:,} " if state.total else ""
        activity = Text(state.activity + _COMPILING * state.compiling)
        bar = ProgressBar(state.total, state.done, width=20)
        return Columns([activity, bar, Text(f"{count}{minutes}:{seconds:02}")])

    console = Console(stderr=True)
    with Live(console=console, get_renderable=line, transient=True, redirect_stdout=False):
        finished.wait()


@contextlib.contextmanager
def progress(activity: str, total: int | None = None, *, quiet: bool = False) -> Iterator[Progress]:
    """Show `activity` while the block runs: a bar if the total is known, and a pulse if not.

    The line is erased at the end, so print results after the block.

    >>> with progress("Filling", total=2) as update:
    ...     update(1)
    """
    state = Progress(activity, total)
    if quiet or not sys.stderr.isatty():
        yield state
        return
    from fastimpute.kernels.numba_internals import watch_compiling

    finished = threading.Event()
    drawing = threading.Thread(target=_draw, args=(state, finished), daemon=True)
    drawing.start()
    try:
        with watch_compiling(lambda compiling: setattr(state, "compiling", compiling)):
            yield state
    finally:
        finished.set()
        drawing.join()
