"""Measure the default method on public data, and rewrite the tables of docs/accuracy.md.

python -m benchmarks.accuracy FOLDER [SECTION ...] [--masks N] [--cache FOLDER]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from threadpoolctl import threadpool_limits

from benchmarks import real_tables, standings
from benchmarks.pages import markdown, rewrite
from benchmarks.peers import IterativeImputer
from benchmarks.real_tables import PATTERNS, hidden_cells, read
from fastimpute import impute
from fastimpute.imputers.estimators import make_imputer
from fastimpute.kernels.threads import serial

STREAMS = ("auto", "correlation", "pls")


def error(filled, truth, hidden, scale):
    return np.sqrt(np.mean(((np.asarray(filled) - truth) / scale).to_numpy()[hidden] ** 2))


def coverage(lower, upper, truth, hidden):
    return ((truth >= np.asarray(lower)) & (truth <= np.asarray(upper))).to_numpy()[hidden].mean()


def each(measure, jobs):
    return pd.DataFrame([measure(*job) for job in jobs])


def published(folder):
    air, gappy_air = (read(folder, f"panels/aqi36_{part}.csv") for part in ("ground", "missing"))
    tested = (gappy_air.isna() & air.notna()).to_numpy() & (air.index.month % 3 == 0)[:, None]
    dam = read(folder, real_tables.TABLES["embankment"][0])
    listed = pd.read_csv(folder / "dam/embankment_published_mask.csv", parse_dates=["date"])
    scored = np.zeros(dam.shape, bool)
    scored[dam.index.get_indexer(listed.date), dam.columns.get_indexer(listed.sensor)] = True
    rows = []
    for name, truth, gappy, cells, others in (
        ("AQI-36", air, gappy_air, tested, "SPIN-H 10.89, SPIN 11.77, GRIN 12.08, BRITS 14.50"),
        ("Embankment dam", dam, dam.mask(scored), scored, "GRIN 0.460, BRITS 1.416"),
    ):
        row = {"data": name, "cells": f"{cells.sum():,}"}
        for method in ("auto", "linear"):
            filled = impute(gappy, method, random_state=0, missing=[]).filled
            row[method] = (filled - truth).abs().to_numpy()[cells].mean()
        rows.append(row | {"published": others})
    return markdown(pd.DataFrame(rows))


def one_unordered(name, table, run):
    rng = np.random.default_rng(run)
    table = table.sample(frac=1, random_state=run).reset_index(drop=True)
    hidden = (rng.random(table.shape) < 0.1) & table.notna().to_numpy()
    methods = ("auto", "missforest", "mcmc")
    found = {m: impute(table.mask(hidden), m, random_state=run, missing=[]) for m in methods}
    errors = {m: error(result.filled, table, hidden, table.std()) for m, result in found.items()}
    covered = coverage(found["auto"].lower, found["auto"].upper, table, hidden)
    return {"table": name, **errors, "coverage": covered}


def unordered(folder):
    loaders = {"wine": load_wine, "breast cancer": load_breast_cancer, "diabetes": load_diabetes}
    tables = {name: load(as_frame=True).data for name, load in loaders.items()}
    tables["rockburst"] = read(folder, "mine/rockburst.csv").drop(
        columns=["SCF", "B1", "B2", "MR"], errors="ignore"
    )
    jobs = [(*table, run) for table in tables.items() for run in range(5)]
    cases = each(one_unordered, jobs).groupby("table", sort=False).mean()
    cases.insert(3, "ratio", cases.auto / cases[["missforest", "mcmc"]].min(axis=1))
    return markdown(cases.reset_index())


def one_stream(name, table):
    split, scale = int(0.7 * len(table)), table.std()
    history, live = table.iloc[:split], table.iloc[split:]
    imputers = {m: make_imputer(m, random_state=0, missing=[]).fit(history) for m in STREAMS}
    center = history.mean()
    peer, rows = IterativeImputer().fit((history - center) / scale), []
    for pattern in PATTERNS:
        hidden = hidden_cells(live, pattern, 0).to_numpy()
        gappy, row = live.mask(hidden), {}
        for method, imputer in imputers.items():
            stream = imputer.stream()
            out = list(map(stream.impute, gappy.to_numpy(), gappy.index))
            row[method] = error([found.filled for found in out], live, hidden, scale)
            if method == "auto":
                bounds = [found.lower for found in out], [found.upper for found in out]
        last = pd.concat([history, gappy]).ffill().iloc[split:]
        iterated = peer.transform((gappy - center) / scale) * scale.to_numpy() + center.to_numpy()
        row["last value"] = error(last, live, hidden, scale)
        row["IterativeImputer"] = error(iterated, live, hidden, scale)
        rows.append(row | {"coverage of auto": coverage(*bounds, live, hidden)})
    return {"table": name, **pd.DataFrame(rows).mean()}


def streams(folder):
    return markdown(each(one_stream, real_tables.tables(folder).items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", help="of peers, published, unordered and streams")
    parser.add_argument("--masks", type=int, default=1, help="for each table and kind of gap")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the peers' results")
    arguments = parser.parse_args()
    peers = partial(standings.section, masks=arguments.masks, cache=arguments.cache)
    sections = {"peers": peers, "published": published, "unordered": unordered, "streams": streams}
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1), serial():
        for name in arguments.sections or sections:
            print(text := sections[name](arguments.folder), flush=True)
            rewrite("accuracy.md", name, text)


if __name__ == "__main__":
    main()
