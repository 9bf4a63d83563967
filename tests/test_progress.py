import io
import sys
import time

import numba

from fastimpute.progress import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        deadline = time.monotonic() + 120
        while text not in self.getvalue():
            assert time.monotonic() < deadline, self.getvalue()
            time.sleep(0.01)


def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    return screen


def test_a_terminal_sees_the_activity_and_the_count(monkeypatch):
    screen = terminal(monkeypatch)
    with progress("Reading [a].csv") as update:
        screen.wait_for("Reading [a].csv")
        update.tell("Writing", 1500, 2000)
        screen.wait_for("1,500/2,000")


def test_a_terminal_is_told_of_a_compile(monkeypatch):
    screen = terminal(monkeypatch)
    with progress("Filling"), numba.core.event.trigger_event("numba:compile", data={}):
        screen.wait_for("compiling kernels")


def test_short_quiet_and_piped_work_shows_nothing(monkeypatch):
    screen = terminal(monkeypatch)
    with progress("Short"):
        pass
    with progress("Quiet", quiet=True):
        time.sleep(1)
    monkeypatch.setattr(Terminal, "isatty", lambda self: False)
    with progress("Piped"):
        time.sleep(1)
    assert screen.getvalue() == ""
