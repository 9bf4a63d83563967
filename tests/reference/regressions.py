"""Slow, obvious twins of the Gaussian, LS-SVM, PLS and tier kernels."""

import numpy as np
import pandas as pd


def gaussian(X, Y, gamma):
    return np.exp(-gamma * ((X[:, None] - Y[None]) ** 2).sum(axis=2))


def bordered(K, gamma):
    ones = np.ones((len(K), 1))
    return np.block([[np.zeros((1, 1)), ones.T], [ones, K + np.eye(len(K)) / gamma]])


def lssvm(K, y, gamma):
    solution = np.linalg.solve(bordered(K, gamma), np.append(0, y))
    return solution[1:], solution[0]


def lssvm_refit(X, y, hidden, sigma2, gamma):
    """Predictions for the rows `hidden` from the others, and their kriging variances."""
    kept = np.setdiff1d(np.arange(len(y)), hidden)
    K = gaussian(X[kept], X[kept], 0.5 / sigma2)
    k = np.vstack([np.ones(len(hidden)), gaussian(X[kept], X[hidden], 0.5 / sigma2)])
    weights = np.linalg.solve(bordered(K, gamma), k)
    return y[kept] @ weights[1:], 1 + 1 / gamma - (weights * k).sum(axis=0)


def nipals(X, y, components, sd=None):
    """Textbook NIPALS, which deflates the rows. Returns the coefficients and the intercept."""
    sd = X.std(axis=0) if sd is None else sd
    E, f, W, P, q = (X - X.mean(axis=0)) / sd, y - y.mean(), [], [], []
    for _ in range(components):
        W.append(E.T @ f / np.linalg.norm(E.T @ f))
        t = E @ W[-1]
        P.append(E.T @ t / (t @ t))
        q.append(f @ t / (t @ t))
        E, f = E - np.outer(t, P[-1]), f - t * q[-1]
    coef = np.transpose(W) @ np.linalg.solve(P @ np.transpose(W), q) / sd if q else 0 * sd
    return coef, y.mean() - X.mean(axis=0) @ coef


def cross_validity(X, y, component, folds):
    press, fold_of = 0.0, np.arange(len(y)) % folds
    for fold in range(folds):
        coef, intercept = nipals(X[fold_of != fold], y[fold_of != fold], component, X.std(axis=0))
        press += ((X @ coef + intercept - y)[fold_of == fold] ** 2).sum()
    coef, intercept = nipals(X, y, component - 1)
    return 1 - press / ((X @ coef + intercept - y) ** 2).sum()


def iterated_pls(X, y, components, rounds):
    filled, gaps = y.copy(), np.isnan(y)
    for turn in range(rounds):
        rows = ~gaps if turn == 0 else slice(None)
        coef, intercept = nipals(X[rows], filled[rows], components, X[~gaps].std(axis=0))
        filled[gaps] = X[gaps] @ coef + intercept
    return filled


def tiers(X, thresholds, need, most):
    """The published tiers, with r recomputed from the whole table before each sweep."""
    filled, read, record = X.copy(), ~np.isnan(X), {}
    for threshold in thresholds:
        while True:
            r, before = pd.DataFrame(filled).corr().abs().to_numpy(), filled.copy()
            for i, j in np.argwhere(np.isnan(before)):
                close = [c for c in np.argsort(-r[j]) if c != j and r[j, c] >= threshold]
                inputs = [c for c in close if read[i, c]][:most]
                spare = [c for c in close if not read[i, c] and not np.isnan(before[i, c])]
                inputs += spare[: max(need - len(inputs), 0)] if inputs else []
                if len(inputs) >= need:
                    rows = read[:, [j, *inputs]].all(axis=1)
                    design = np.column_stack([np.ones(rows.sum()), X[rows][:, inputs]])
                    coef = np.linalg.lstsq(design, X[rows, j])[0]
                    filled[i, j] = coef[0] + before[i, inputs] @ coef[1:]
                    record[i, j] = threshold, set(inputs)
            if np.isnan(filled).sum() == np.isnan(before).sum():
                break
    return filled, record


def anchoring(y, p, lag):
    """Unconstrained μ and ν, and their mean squared error, for gaps with readings `lag` away."""
    r, line = y - p, lambda v: (v[: -2 * lag] + v[2 * lag :]) / 2
    design = np.column_stack([line(r), p[lag:-lag] - line(p)])
    weights, squares = np.linalg.lstsq(design, r[lag:-lag])[:2]
    return *weights, squares[0] / len(design)
