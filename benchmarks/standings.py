"""The error and CPU time of the default method and its peers, as tables and as a plot."""

import time
from functools import partial

import numpy as np
import pandas as pd
from joblib import Memory
from matplotlib.figure import Figure

from benchmarks import peers, real_tables
from benchmarks.pages import DOCS, markdown
from benchmarks.real_tables import PATTERNS, ROW_PATTERNS, hidden_cells, hidden_in_rows
from fastimpute import impute
from fastimpute.report import style

OURS = {"auto": {}} | {f"auto, {effort}": {"effort": effort} for effort in ("fast", "thorough")}
# name: (tables, patterns, gaps, peers)
GROUPS = {
    "monitoring": (real_tables.tables, PATTERNS, hidden_cells, peers.SERIES),
    "stations": (real_tables.stations, PATTERNS, hidden_cells, peers.SERIES),
    "unordered": (real_tables.unordered, ROW_PATTERNS, hidden_in_rows, peers.ROWS),
}
TITLES = {
    "monitoring": "dams, wells, air and fibres",
    "stations": "stations",
    "unordered": "unordered tables",
}
CASE = ["group", "table", "gaps"]
WARM_UP_ROWS = 1000


def scores(table, hidden, filled):
    """Means over the columns, of errors in standard deviations; and the share of wrong labels."""
    numbers, labels = table.select_dtypes("number"), table.select_dtypes("category").columns
    errors = ((filled[numbers.columns] - numbers) / numbers.std()).where(hidden)
    if errors.count().sum() < hidden[numbers.columns].sum().sum():
        raise ValueError("A hidden cell was left empty.")
    wrong = (filled[labels].to_numpy() != table[labels].to_numpy())[hidden[labels].to_numpy(bool)]
    return {
        "RMSE": np.sqrt(errors.pow(2).mean()).mean(),
        "MAE": errors.abs().mean().mean(),
        "labels": wrong.mean() if len(wrong) else np.nan,
    }


def timed(fill, gappy):
    start = time.process_time()
    return fill(gappy), time.process_time() - start


def run_ours(name, table, hidden):
    fill = partial(impute, random_state=0, missing=[], **OURS[name])
    result, seconds = timed(fill, table.mask(hidden))
    numbers = table.select_dtypes("number")
    inside = numbers.ge(result.lower[numbers.columns]) & numbers.le(result.upper[numbers.columns])
    covered = inside.to_numpy()[hidden[numbers.columns].to_numpy()].mean()
    return scores(table, hidden, result.filled) | {"seconds": seconds, "coverage": covered}


def run_peer(group, name, table, hidden):
    filled, seconds = timed(GROUPS[group][-1][name], table.mask(hidden))
    return scores(table, hidden, filled) | {"seconds": seconds}


def runs(folder, masks, cache):
    cached = Memory(cache, verbose=0).cache(run_peer)
    for group, (load, patterns, hide, others) in GROUPS.items():
        for name, table in load(folder).items():
            # Kernels load at their first use, ours and datafiller's alike.
            sample = table.iloc[-WARM_UP_ROWS:]
            run_ours("auto", sample, gaps := hide(sample, patterns[0], 0))
            run_peer(group, "datafiller", sample, gaps)
            for pattern, run in ((pattern, run) for pattern in patterns for run in range(masks)):
                hidden, case = hide(table, pattern, run), (group, name, pattern)
                found = {side: run_ours(side, table, hidden) for side in OURS}
                found |= {side: cached(group, side, table, hidden) for side in others}
                for side, measures in found.items():
                    yield dict(zip(CASE, case, strict=True)) | {"method": side} | measures


def against_the_best_peer(found):
    """Average each case's masks, and divide each error by the lowest of a peer in that case."""
    cases = found.groupby([*CASE, "method"], sort=False).mean()
    errors = ["RMSE", "MAE", "labels"]
    others = cases.drop(list(OURS), level="method")
    best = others.groupby(CASE)[errors].min().reindex(cases.index.droplevel("method"))
    cases[errors] = cases[errors].to_numpy() / best.to_numpy()
    return cases.reset_index()


def geometric_mean(ratios):
    return np.exp(np.log(ratios).mean())


def by_method(cases):
    return cases.groupby(["group", "method"], sort=False, as_index=False).agg(
        RMSE=("RMSE", geometric_mean),
        worst=("RMSE", "max"),
        MAE=("MAE", geometric_mean),
        labels=("labels", geometric_mean),
        seconds=("seconds", "sum"),
    )


def plot(summary):
    figure = Figure((10, 4), layout="constrained")
    groups = summary.groupby("group", sort=False)
    for axes, (group, methods) in zip(figure.subplots(1, len(groups)), groups, strict=True):
        # A name goes on the side where the next error is further away.
        methods = methods.sort_values("RMSE")
        room = np.diff(methods.RMSE, prepend=-np.inf, append=np.inf)
        for method, is_above in zip(methods.itertuples(), room[1:] > room[:-1], strict=True):
            colour = style.series_look(0)["color"] if method.method in OURS else "#6b7580"
            place, lift = (method.seconds, method.RMSE), 6 if is_above else -12
            axes.plot(*place, "o", color=colour)
            look = {"color": colour, "fontsize": style.FONT_SIZE - 1, "ha": "center"}
            shift = 0, lift
            if method.method == "auto, thorough":  # which lies too close to the standard effort
                shift, look["ha"] = (7, -3), "left"
            axes.annotate(
                method.method.replace("auto, ", ""),
                place,
                shift,
                textcoords="offset points",
                **look,
            )
        style.tidy(axes).margins(0.22, 0.12)
        style.show_logarithms(axes, "x")
        style.set_title(axes, TITLES[group].capitalize())
        axes.axhline(1, color="#9aa3ad", linewidth=0.7, zorder=0)
    figure.supxlabel("CPU seconds for all cases", fontsize=style.FONT_SIZE)
    figure.supylabel("RMSE over the best peer's", fontsize=style.FONT_SIZE)
    figure.savefig(DOCS / "error-and-time.png", dpi=120)


def section(folder, masks, cache):
    cases = against_the_best_peer(pd.DataFrame(runs(folder, masks, cache)))
    plot(summary := by_method(cases))
    ours = cases[cases.method == "auto"]
    overall = summary[summary.method == "auto"].itertuples()
    headline = "; ".join(f"**{own.RMSE:.2f}** on {TITLES[own.group]}" for own in overall)
    coverage = ours.groupby(["group", "gaps"]).coverage.mean()
    tables = ours.groupby("table", sort=False).RMSE.agg(geometric_mean)
    return (
        f"The RMSE of `auto` over the best peer's is {headline}. Its 95% bounds cover "
        f"{coverage.min():.1%} to {coverage.max():.1%}, by group and kind of gap. "
        f"Masks for each case: {masks}.\n\n"
        f"{markdown(summary.astype(object).where(summary.notna(), ''))}\n\n"
        f"By table: {', '.join(f'{name} {ratio:.2f}' for name, ratio in tables.items())}."
    )
