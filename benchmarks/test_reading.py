"""A clean 100 MB CSV. Only our side parses the dates and looks for logger codes."""

import numpy as np
import pandas as pd
import pytest

from fastimpute import read_table

# name: (decimals, date pattern)
FILES = {
    "three decimals": (3, "%Y-%m-%d %H:%M:%S"),
    "17 digits": (None, "%Y-%m-%d %H:%M:%S"),
}
_BLOCK_ROWS, _SENSORS, _BYTES = 5000, 20, 100e6


@pytest.fixture(scope="module", params=FILES)
def table_file(request, tmp_path_factory):
    """Generated readings with 5% gaps. One block of them is repeated under fresh stamps."""
    decimals, pattern = FILES[request.param]
    random = np.random.default_rng(0)
    values = random.normal(100, 10, (_BLOCK_ROWS, _SENSORS))
    values = values.round(decimals) if decimals else values
    values[random.random(values.shape) < 0.05] = np.nan
    block = pd.DataFrame(values).add_prefix("P").to_csv(index=False, lineterminator="\n")
    header, *lines = block.splitlines()
    rows = int(_BYTES / (len(block) / _BLOCK_ROWS + 20))
    stamps = pd.date_range("2000-01-01", periods=rows, freq="10min").strftime(pattern)
    path = tmp_path_factory.mktemp("reading") / "table.csv"
    with path.open("w") as stream:
        stream.write(f"time,{header}\n")
        stream.writelines(
            f"{at},{lines[k % _BLOCK_ROWS]}\n" for k, at in enumerate(stamps.tolist())
        )
    np.testing.assert_array_equal(read_table(path)[:_BLOCK_ROWS], values)
    yield f"Read a 100 MB CSV exactly, {request.param}", path
    path.unlink()


def test_read_table(race, table_file):
    work, path = table_file
    race(work, "fastimpute", lambda: read_table(path), rounds=5)


def test_read_csv(race, table_file):
    work, path = table_file
    race(work, "pandas.read_csv", lambda: pd.read_csv(path), target=round(1 / 1.5, 2), rounds=5)
