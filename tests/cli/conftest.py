import shlex
from typing import NamedTuple

import numpy as np
import pytest

from fastimpute import samples
from fastimpute.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def dam(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = samples.dam(days=120, sensors=5) / 3  # thirds need all 17 digits
    table.iloc[10:13, 0] = table.iloc[40:60, 1] = table.iloc[::17, 2] = np.nan
    table.to_csv("dam.csv")
    return table


@pytest.fixture
def run(dam, capsys):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        return Run(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def fill(run):
    def fill(line):
        outcome = run(f"fill {line}")
        assert outcome.status == 0, outcome.err
        return outcome

    return fill
