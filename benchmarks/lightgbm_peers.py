"""Two imputers that a user could build from LightGBM. Both take and return a standardised frame."""

import lightgbm
import numpy as np
import pandas as pd

SETTINGS = {"max_bin": 63, "num_threads": 1, "force_col_wise": True, "verbose": -1, "seed": 0}
FOLDS, MASKS, NEIGHBOURS = 3, 3, 12


def trained(X, y, rounds=100, **settings):
    return lightgbm.train(SETTINGS | settings, lightgbm.Dataset(X, y), rounds)


def per_column(gappy):
    """One model for each column with gaps, on the rest of the row with its gaps left in."""
    filled = gappy.copy()
    for name in gappy.columns[gappy.isna().any()]:
        X, y, lost = gappy.drop(columns=name), gappy[name], gappy[name].isna()
        if y.dtype == "category":
            classes = y.cat.categories
            kind = {"objective": "multiclass", "num_class": len(classes), "lambda_l2": 1}
            model = trained(X[~lost], y.cat.codes[~lost], 30, **kind)
            filled.loc[lost, name] = classes[model.predict(X[lost]).argmax(axis=1)]
        else:
            filled.loc[lost, name] = trained(X[~lost], y[~lost]).predict(X[lost])
    return filled


def line(y):
    return y.interpolate(limit_direction="both")


def first_stage(X, y, day):
    """Trees on the other sensors and the clock, out of fold by blocks of days."""
    fold, first = np.arange(len(y)) // max(2 * day, 48) % FOLDS, pd.Series(0.0, y.index)
    for k in range(FOLDS):
        rows = y.notna() & (fold != k)
        first[fold == k] = trained(X[rows], y[rows]).predict(X[fold == k])
    return first


def gap_features(y, first, others, clock, day):
    """What the second stage knows of each row, given the sensor's readings y."""
    place, straight = pd.Series(np.arange(len(y))), line(y)
    read, carried = place.where(y.notna()), first + line(y - first)
    near = [y.shift(lag * day) for lag in (-7, -1, 1, 7)]
    usual = pd.concat([y.shift(lag * day) for lag in range(-7, 8)], axis=1).mean(axis=1)
    guesses = pd.concat([first, carried, usual, *near], axis=1).sub(straight, axis=0)
    moves = others - line(others.where(y.notna(), axis=0))
    parts = [straight, place - read.ffill(), read.bfill() - place, guesses, others, moves, clock]
    return np.column_stack(parts), straight


def hidden_again(y, rng):
    """About a fifth of the readings, in runs of 1 to 100."""
    hidden = np.zeros(len(y), bool)
    for start in rng.integers(len(y), size=len(y) // 60):
        hidden[start : start + int(100 ** rng.random() ** 2)] = True
    return hidden & y.notna().to_numpy()


def two_stage(gappy):
    """Trees on the neighbours and the clock; then trees that correct the line across each gap."""
    index, table, rng = gappy.index, gappy.reset_index(drop=True), np.random.default_rng(0)
    if isinstance(index, pd.DatetimeIndex):
        day = max(round(pd.Timedelta("1D") / index.diff().median()), 1)
        clock = np.column_stack([index.hour + index.minute / 60, index.weekday, index.dayofyear])
    else:
        day, clock = 1, np.arange(len(table))[:, None]
    filled, lines, closeness = table.copy(), line(table), table.corr().abs()
    for name in table.columns[table.isna().any()]:
        y, others = table[name], lines[closeness[name].drop(name).nlargest(NEIGHBOURS).index]
        first, examples, errors = first_stage(np.hstack([others, clock]), y, day), [], []
        for hidden in (hidden_again(y, rng) for _ in range(MASKS)):
            X, straight = gap_features(y.mask(hidden), first, others, clock, day)
            examples.append(X[hidden])
            errors.append((y - straight)[hidden])
        model = trained(np.vstack(examples), np.hstack(errors), 200, learning_rate=0.05)
        X, straight = gap_features(y, first, others, clock, day)
        filled.loc[y.isna(), name] = straight[y.isna()] + model.predict(X[y.isna()])
    return filled.set_axis(index)
