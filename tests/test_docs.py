"""Every example in the README and the docs runs."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fastimpute import samples
from fastimpute.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
RUNNABLE = re.compile(r"^(```python|fastimpute )", re.MULTILINE)


def write_samples():
    fibre = samples.fibre()
    samples.dam(gaps=True).to_csv("dam.csv")
    fibre.mask(np.random.default_rng(0).random(fibre.shape) < 0.1).to_csv("fibre.csv")
    samples.outburst(gaps=True).to_csv("outburst.csv", index=False)


@pytest.mark.filterwarnings("ignore::fastimpute.engine.notes.FillWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if RUNNABLE.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_samples()
    blocks, namespace = BLOCK.findall(page.read_text(encoding="utf-8")), {}
    for _, title, text in blocks:
        if title:
            Path(title).write_text(text, encoding="utf-8")
    for language, _, text in blocks:
        if language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("fastimpute "):
                with pytest.raises(SystemExit) as end:
                    main(shlex.split(line, comments=True)[1:])
                assert not end.value.code, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_module_is_a_command_too():
    done = subprocess.run([sys.executable, "-m", "fastimpute", "--version"], capture_output=True)
    assert done.stdout.startswith(b"fastimpute 0.")
