import signal
import subprocess
import sys

import pytest

from fastimpute.atomic import atomic_path

TERMINATED = """
import os, signal, sys
from fastimpute.atomic import atomic_path
with atomic_path(sys.argv[1]) as first, atomic_path(sys.argv[1] + ".2"):
    first.write_text("half")
    os.kill(os.getpid(), signal.SIGTERM)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="there SIGTERM cannot be caught")
def test_sigterm_leaves_no_draft_and_spares_the_old_file(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    assert subprocess.run([sys.executable, "-c", TERMINATED, path]).returncode == 143
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]


def test_the_handler_of_sigterm_is_put_back(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    with atomic_path(tmp_path / "out.csv"):
        pass
    assert signal.getsignal(signal.SIGTERM) == before
