import distributed
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastimpute
from fastimpute.filling.folder import fill_dataset

TABLE = pd.DataFrame(
    {"a": np.arange(60.0) ** 2, "b": np.nan}, pd.date_range("2024", periods=60, name="day")
)
TABLE.iloc[15:45, 0] = np.nan


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(processes=False, set_as_default=False, **options) as client:
        yield client


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for k in range(3):
        TABLE.iloc[20 * k : 20 * k + 20].to_parquet(tmp_path / "in" / f"{k}.parquet")
    return tmp_path / "in"


def test_a_folder_is_filled_as_one_table(client, folder):
    out, imputer = folder.with_name("out"), fastimpute.LinearImputer().filler()
    report = fill_dataset(folder, out, imputer, scheduler=client, details=True)
    assert report == (60, 30, 60, 3, ["Column 'b' has no reading, so it stays empty."])
    assert_frame_equal(pd.read_parquet(out), TABLE.interpolate(), check_freq=False)
    sources = pd.read_parquet(folder.with_name("out_source"))
    assert (sources["a"] == "linear").tolist() == TABLE["a"].isna().tolist()


def test_nothing_is_overwritten_or_left_half_done(client, folder):
    for output in (folder, folder / "filled", folder.parent):
        with pytest.raises(ValueError, match="Choose"):
            fill_dataset(folder, output, fastimpute.LinearImputer().filler(), scheduler=client)
    (folder / "0.parquet").rename(folder / "1b.parquet")
    with pytest.raises(ValueError, match="do not follow one another"):
        fill_dataset(
            folder, folder.with_name("out"), fastimpute.LinearImputer().filler(), scheduler=client
        )
    assert [path.name for path in folder.parent.iterdir()] == ["in"]
