"""Kinds, faults, edges, sites and totals on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def read(path):
    return pd.read_csv(path, index_col=0, parse_dates=True)


def test_a_kind_limits_and_edges_reach_the_method(fill):
    table = pd.DataFrame({"wind": [350, None, 10, 20, None], "rh": [50, 99, None, 99, 50.0]})
    table.set_axis(pd.date_range("2024-01-13", periods=5)).to_csv("in.csv")
    fill("in.csv -o out.csv -m spline --kind wind=angle --limits rh=0:100 --edges leave")
    out = read("out.csv")
    assert abs((out["wind"].iloc[1] + 180) % 360 - 180) < 10
    assert np.isnan(out["wind"].iloc[-1])
    assert out["rh"].iloc[2] == 100


def test_replaced_readings_are_marked_and_never_hushed(fill, dam):
    dam.iloc[70, 3], dam.iloc[80, 4] = 5000, -9999
    dam.to_csv("in.csv")
    outcome = fill("in.csv -o out.csv -m linear --faults replace --details -q")
    assert outcome.out == ""
    assert "Replaced" in outcome.err
    assert "-9999" in outcome.err
    assert "--missing none" in outcome.err
    assert read("out.csv").iloc[70, 3] < 1000
    assert read("out_sources.csv").iloc[70, 3] == "replaced"
    assert dam.columns[3] in pd.read_csv("out_faults.csv")["sensor"].tolist()


def test_a_review_saved_by_a_spreadsheet_rejects_a_period(fill, dam):
    start, end = dam.index[[72, 75]].strftime("%d.%m.%Y")
    Path("review.csv").write_text(f"sensor;start;end;fault;action\nPL1;{start};{end};;reject\n")
    fill("dam.csv -o out.csv -m linear --review review.csv --faults replace --details")
    assert read("out_sources.csv")["PL1"].iloc[71:77].eq("replaced").tolist() == [0, 1, 1, 1, 1, 0]


def test_stacked_sites_are_filled_apart_and_stay_stacked(fill):
    days = pd.date_range("2024-01-13", periods=4, name="date")
    wells = [
        pd.DataFrame({"well": w, "head": h}, days)
        for w, h in enumerate([[1, 2, 3, 4.5], [None, 48.5, 49, 50]])
    ]
    pd.concat(wells).to_csv("in.csv")
    fill("in.csv -o out.csv -m linear --groups well")
    assert read("out.csv")["head"].tolist() == [1, 2, 3, 4.5, 48.5, 48.5, 49, 50]


def test_it_says_when_it_found_no_axis(fill, dam):
    dam.to_csv("in.csv", index=False)
    assert "No column of times or positions" in fill("in.csv -o out.csv -m mean").out
    assert "No column" not in fill("in.csv -o out.csv -m mean --axis none").out


def test_a_slower_logger_is_not_mostly_missing_and_its_rain_counts_once(run, fill, dam):
    dam[["level"]].to_csv("daily.csv")
    weekly = dam[["temperature", "rain"]][::5].drop(dam.index[50])
    weekly.to_csv("weekly.csv")
    said = fill("daily.csv weekly.csv -o out.csv -m linear --kind rain=intermittent").out
    assert "Filled 2 of 2 missing cells" in said
    assert read("out.csv").count().tolist() == [120, 120, 24]
    assert "4.2%" in run("inspect daily.csv weekly.csv").out


def test_totals_are_sums_for_rain_and_means_for_levels(fill, dam):
    dam.iloc[33:38, -1] = np.nan
    dam.to_csv("in.csv")
    fill("in.csv -o out.csv --totals MS --kind rain=intermittent")
    totals, out = read("out_totals.csv"), read("out.csv").resample("MS")
    rain, level = (totals[totals["sensor"] == name] for name in ("rain", "PL2"))
    assert rain["value"].tolist() == pytest.approx(out["rain"].sum().tolist())
    assert level["value"].tolist() == pytest.approx(out["PL2"].mean().tolist())
    assert level["lower"].iloc[1] < level["value"].iloc[1] < level["upper"].iloc[1]


def test_flags_and_limits_of_detection_pass_through(fill, dam):
    table = dam[["level"]].round(3).astype(object).assign(level_qc=[0, 0, 2] * 40)
    table.iloc[[3, 9], 0] = "<0.05", None
    table.drop(table.index[20]).to_csv("in.csv")
    assert "2 of 2 missing" in fill("in.csv -o out.csv -m linear --every 1D").out
    out = pd.read_csv("out.csv", dtype=str)
    assert (out["level"][3], out["level_qc"][2], out["level_qc"].isna().sum()) == ("<0.05", "2", 1)


def test_a_folder_of_parquet_files_as_one_table(run, fill, dam):
    Path("in").mkdir()
    for k, part in enumerate((dam[:50], dam[50:])):  # a gap lies over the edge
        part.to_parquet(f"in/{k}.parquet")
    assert "31 cells in 120 rows" in fill("in -o out --dataset -m linear --jobs 1").out
    assert pd.read_parquet("out")["PL2"].tolist() == pytest.approx(
        dam["PL2"].interpolate().tolist()
    )
    assert "--every does not go" in run("fill in -o other --dataset --every 1D").err
