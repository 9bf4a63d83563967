"""Run the examples of a page of the manual, in order."""

import contextlib
import re
import shlex
import sys
from pathlib import Path

import pytest

from fastimpute.cli import main

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def run_command(line):
    """The command must succeed, unless its comment says that it exits with 1."""
    with pytest.raises(SystemExit) as end:
        main(shlex.split(line, comments=True)[1:])
    assert (end.value.code or 0) == int("# exits with 1" in line), line


def run_examples(page, folder):
    """A block with a title is a file, which the later ones may read or import."""
    namespace = {}
    sys.path.insert(0, str(folder))
    try:
        with contextlib.chdir(folder):
            for language, title, text in BLOCK.findall(page.read_text(encoding="utf-8")):
                if title:
                    Path(title).write_text(text, encoding="utf-8")
                elif language == "python":
                    exec(compile(text, page.name, "exec"), namespace)
                elif language == "sh":
                    for line in text.replace("\\\n", " ").splitlines():
                        if line.startswith("fastimpute "):
                            run_command(line)
    finally:
        sys.path.remove(str(folder))
        for module in folder.glob("*.py"):
            sys.modules.pop(module.stem, None)
    return namespace
