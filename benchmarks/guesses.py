"""The default against the same fill with kinds, orders and sums off, column by column.

    python benchmarks/guesses.py FOLDER [--tables weather,credit]

A column passes if its RMSE is at most 10% worse, or if its kind restricts it to the values that it
can hold and its mean absolute error is no worse. Errors are pooled over the patterns of gaps.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import real_tables

import fastimpute

MOST_WORSE = 1.1
RESTRICTED = ("state", "intermittent")
RAW_CHANNELS = ("dam/latuque.csv", "panels/landslide.csv", "mine/methane.csv")


def all_tables(folder):
    found = real_tables.tables(folder)
    for file in (*RAW_CHANNELS, *(f"stations/{name}.csv" for name in real_tables.STATIONS)):
        found[Path(file).stem] = real_tables.read(folder, file)
    for path in (*sorted(Path(folder, "rows").glob("*.csv")), Path(folder, "mine/rockburst.csv")):
        table = pd.read_csv(path).drop(columns="No.", errors="ignore")
        found[path.stem] = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
    return found


def masks(table, runs):
    """Series lose runs and points in every column; other tables lose cells at random."""
    for run in range(runs):
        if isinstance(table.index, pd.RangeIndex):
            yield real_tables.hidden_in_rows(table, "random", run)
            continue
        numbered = table.set_axis(range(table.shape[1]), axis=1)
        for pattern in ("points", "runs", "blackout"):
            yield real_tables.hidden_cells(numbered, pattern, run).set_axis(table.columns, axis=1)


def compared(table, runs=2):
    """A row a numeric column: its kind, and the default's errors over those with no guess."""
    truth, errors = table.select_dtypes("number"), {"auto": [], "continuous": []}
    for hidden in masks(table, runs):
        for kinds in reversed(errors):
            result = fastimpute.impute(table.mask(hidden), kinds=kinds, random_state=0)
            errors[kinds].append((result.filled[truth.columns] - truth)[hidden[truth.columns]])
    kind = result.sensors["kind"][truth.columns]
    guessed, plain = (pd.concat(parts).abs() for parts in errors.values())
    for part in (guessed, plain):
        turns = part.loc[:, kind == "angle"] % 360
        part[turns.columns] = np.minimum(turns, 360 - turns)
    rmse = np.sqrt((guessed**2).mean() / (plain**2).mean())
    board = pd.DataFrame({"kind": kind, "rmse": rmse, "mae": guessed.mean() / plain.mean()})
    is_excused = board.kind.isin(RESTRICTED) & (board.mae <= 1)
    return board.assign(fails=(board.rmse > MOST_WORSE) & ~is_excused)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--tables", help="comma-separated names; default: all")
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = all_tables(arguments.folder)
    names = arguments.tables.split(",") if arguments.tables else tables
    board = pd.concat({name: compared(tables[name], arguments.runs) for name in names})
    print(board.nlargest(15, "rmse").round(3).to_string())
    print(np.exp(np.log(board[["rmse", "mae"]]).groupby(board.kind).mean()).round(3).to_string())
    print(f"{board.fails.sum()} of {len(board)} columns fail")
    return int(board.fails.any())


if __name__ == "__main__":
    raise SystemExit(main())
