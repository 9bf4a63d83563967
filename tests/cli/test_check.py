from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastimpute import check, samples
from tests.faults.tables import wells


@pytest.fixture
def station(dam):
    table = samples.station(days=30, faults=True, gaps=True)
    table.to_csv("station.csv")
    return table


def test_a_sound_table_passes_and_leaves_an_empty_list(run):
    assert run("check dam.csv -o faults.csv")[:2] == (0, "No faults.\n")
    assert Path("faults.csv").read_text("utf-8-sig").split() == [
        "sensor,start,end,fault,action,size,reason"
    ]
    assert run("check dam.csv --review faults.csv").status == 0


def test_every_fault_of_the_station_is_listed_with_its_time(run, station):
    status, out, _ = run("check station.csv")
    assert status == 1
    found = check(station).merge(samples.station_faults(30), on=["sensor", "fault"], how="outer")
    assert ((found.start_x <= found.end_y) & (found.start_y <= found.end_x)).all()
    assert all(f"{row.start_x}  {row.end_x}  {row.fault}" in out for row in found.itertuples())
    assert run("check station.csv -q") == (1, "", "")


@pytest.mark.parametrize("name", ["faults.csv", "faults.xlsx"])
def test_an_edited_list_is_obeyed(run, station, name):
    run(f"check station.csv -o {name}")
    read, write = (pd.read_csv, "to_csv") if "csv" in name else (pd.read_excel, "to_excel")
    edited = read(name).assign(action="vouch")
    getattr(edited, write)(name, index=False)
    assert run(f"check station.csv --review {name}").status == 0
    edited.loc[0, "action"] = "reject"
    getattr(edited, write)(name, index=False)
    assert "rejected" in run(f"check station.csv --review {name}").out


def test_a_long_list_is_cut_and_the_input_is_never_overwritten(run, station):
    assert "the first 50; --output" in run("check station.csv --limits wind_speed=2:3").out
    status, _, err = run("check station.csv -o station.csv")
    assert status == 2
    assert "is an input" in err


def test_a_driver_is_never_blamed_for_a_drift(run, dam):
    table = pd.DataFrame(wells(columns=2), pd.date_range("2020", periods=800), ["level", "well"])
    table.iloc[450:, 0] += np.linspace(0, 5, 350)
    table.to_csv("pair.csv")
    assert run("check pair.csv").out.splitlines()[1].split()[0] == "level"
    assert run("check pair.csv --drivers level").out.splitlines()[1].split()[0] == "well"
