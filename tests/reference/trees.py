"""Slow twins of the tree kernels."""

import numpy as np


def bootstrap_weights(seed, training, rows):
    """How often a tree draws each row, by the kernel's linear congruential generator."""
    weights, state = np.zeros(rows), int(seed)
    for _ in training:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        weights[training[(state >> 32) * len(training) >> 32]] += 1
    return weights


def impurity(targets, weights):
    """The weighted squared error of targets (rows, outputs); for class indicators, Gini's."""
    return np.sum(weights[:, None] * (targets - np.average(targets, 0, weights)) ** 2)


def gain(targets, weights, left):
    sides = sum(impurity(targets[side], weights[side]) for side in (left, ~left))
    return impurity(targets, weights) - sides


def best_gain(X, targets, weights, min_leaf):
    """The most that any cut on any feature of X (features, rows) gains."""
    cuts = (feature <= value for feature in X for value in feature)
    allowed = [cut for cut in cuts if min(weights[cut].sum(), weights[~cut].sum()) >= min_leaf]
    return max((gain(targets, weights, cut) for cut in allowed), default=0.0)


def walk(links, values, row):
    node = 0
    while links[node, 1]:
        node = int(links[node, 1]) + int(row[links[node, 0]] > values[node])
    return values[node]
