"""What the tests and scripts/model-fixtures share.

`formatN/METHOD.npz` was fitted on the first rows of `table.csv`, and `METHOD-CASE.npz` on those of
`table-CASE.csv`. The CSV file of the same name has what the model gave for the whole table, and
one that ends in `.stream.csv` what it gave for the later rows, pushed one by one.
"""

from pathlib import Path

import pandas as pd

STORE = Path(__file__).parent
PARTS = ["value", "lower", "upper"]


def name_of(path):
    return f"{path.parent.name}-{path.stem}"


def table_path(model_path):
    return model_path.with_name("table" + "".join(model_path.stem.partition("-")[1:]) + ".csv")


def table_of(model_path):
    table = pd.read_csv(table_path(model_path)).rename(columns={"0": 0, "1": 1})
    return table.set_index(pd.to_datetime(table.pop("date"))) if "date" in table else table


def given(table):
    """What the model is given: a table with a column `sample` stands for a 3-D array."""
    if "sample" not in table:
        return table
    return table[[0, 1]].to_numpy().reshape(table["sample"].nunique(), -1, 2)


def fitted_rows(table):
    return len(table) * 5 // 6


def can_stream(model, table):
    return hasattr(model, "stream") and "site" not in table and "sample" not in table


def fills(model, table):
    """A row for each gap, with its column."""
    return model.impute(given(table)).cells.filter(["column", *PARTS])


def streamed_fills(model, table):
    stream, cells = model.stream(), []
    for _, row in table.iloc[fitted_rows(table) :].iterrows():
        got = stream.impute(row)
        cells += [(n, got.filled[n], got.lower[n], got.upper[n]) for n in row.index[row.isna()]]
    return pd.DataFrame(cells, columns=["column", *PARTS])
