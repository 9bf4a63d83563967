"""Tables with no time axis, and R as a peer on them."""

import io
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from fastimpute import samples


def rockburst():
    """The measured columns and the class; `SCF`, `B1` and `B2` derive from the others."""
    path = Path(os.environ.get("FASTIMPUTE_DATA", ""), "mine", "rockburst.csv")
    if not path.is_file():
        pytest.skip("needs mine/rockburst.csv in the folder FASTIMPUTE_DATA")
    table = pd.read_csv(path).drop(columns=["No.", "SCF", "B1", "B2"])
    return table.astype({"MR": "category"})


def with_categories():
    """scikit-learn's diabetes table, with sex as a label and two columns cut into labels."""
    table = datasets.load_diabetes(as_frame=True, scaled=False).frame
    table["bmi"] = pd.qcut(table.bmi, 3, labels=["lean", "medium", "heavy"])
    table["s4"] = pd.cut(table.s4, [0, 3, 4, 5, 10], labels=list("cadb"))
    return table.astype({"sex": "category"})


TABLES = {
    "outburst (generated)": lambda: samples.outburst().iloc[:, :5],
    "wine": lambda: datasets.load_wine(as_frame=True).data,
    "breast cancer": lambda: datasets.load_breast_cancer(as_frame=True).data,
    "rockburst": rockburst,
    "diabetes with categories": with_categories,
}


def hide(table, seed, rate=0.1):
    return table.mask(np.random.default_rng(seed).random(table.shape) < rate)


def errors(truth, gappy, filled):
    """RMSE of the hidden numbers in standard deviations, and the share of wrong labels."""
    hidden = gappy.isna() & truth.notna()
    numbers = truth.select_dtypes("number").columns
    labels = truth.columns.difference(numbers)
    scaled = ((filled[numbers] - truth[numbers]) / truth[numbers].std()).to_numpy()
    wrong = (filled[labels].to_numpy() != truth[labels].to_numpy())[hidden[labels].to_numpy(bool)]
    rmse = np.sqrt(np.mean(scaled[hidden[numbers]] ** 2))
    return rmse, wrong.mean() if len(wrong) else np.nan


def run_r(package, script, table=None):
    """Run `script` with `table` as `x`. It leaves a data frame in `out`, which comes back."""
    if not shutil.which("Rscript"):
        pytest.skip("needs Rscript")
    start = f"if (!suppressMessages(require({package}))) quit(status = 77); set.seed(0); "
    if table is not None:
        start += "x <- read.csv(file('stdin'), na.strings = ''); "
    done = subprocess.run(
        ["Rscript", "-e", f"{start}{script}; write.csv(out, stdout(), row.names = FALSE)"],
        input="" if table is None else table.to_csv(index=False),
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )
    if done.returncode == 77:
        pytest.skip(f"needs the R package {package}")
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


def r_missforest(tables):
    """Fill each of some tables of one shape with R's missForest, at its defaults."""
    first = tables[0]
    labels = [j for j, dtype in enumerate(first.dtypes) if dtype == "category"]
    stacked = pd.concat(tables).set_axis([f"c{j}" for j in range(first.shape[1])], axis=1)
    for j in labels:
        stacked[f"c{j}"] = stacked[f"c{j}"].cat.codes.replace(-1, np.nan)
    filled = run_r(
        "missForest",
        "".join(f"x$c{j} <- factor(x$c{j}); " for j in labels)
        + f"parts <- split(x, rep(1:{len(tables)}, each = {len(first)})); "
        "out <- do.call(rbind, lapply(parts, function(p) missForest(p, num.threads = 1)$ximp))",
        stacked,
    )
    for j in labels:
        filled[f"c{j}"] = pd.Categorical.from_codes(filled[f"c{j}"], dtype=first.dtypes.iloc[j])
    parts = filled.set_axis(first.columns, axis=1).groupby(np.arange(len(filled)) // len(first))
    return [part.set_axis(first.index) for _, part in parts]
