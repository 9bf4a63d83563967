"""Boosted trees by trying every split on the rows themselves, with no histogram."""

import numpy as np

UNIT = 1024  # gradients are rounded to this many parts


def codes_of(X, edges):
    return np.where(np.isnan(X), 0, 1 + (X[:, :, None] > edges[:, None]).sum(axis=2))


def ranges(column, is_label, bins):
    """Each range of codes that a split may keep; with no gap to go by, gaps join most rows."""
    for high in range(bins):
        if is_label:
            yield high, high
        elif (column == 0).any():
            yield from ((0, high), (1, high))
        else:
            yield int(2 * np.sum(column <= high) < len(column)), high


def best_split(codes, is_label, g, rows, how):
    def score(part):
        return part.sum() ** 2 / (len(part) + how.ridge)

    best = 0.0, None
    for f, column in enumerate(codes[:, rows]):
        for low, high in ranges(column, is_label[f], how.bins):
            kept = (low <= column) & (column <= high)
            if min(kept.sum(), (~kept).sum()) >= how.fewest:
                gain = score(g[rows][kept]) + score(g[rows][~kept]) - score(g[rows])
                best = max(best, (gain, (f, low, high)), key=lambda pair: pair[0])
    return best


def leaves_of_a_tree(codes, is_label, g, how):
    leaf = np.zeros(len(g), int)
    for new in range(1, how.leaves):
        offers = [best_split(codes, is_label, g, leaf == k, how) for k in range(new)]
        parent = int(np.argmax([gain for gain, _ in offers]))
        if offers[parent][1] is None:
            break
        f, low, high = offers[parent][1]
        leaf[(leaf == parent) & ((codes[f] < low) | (codes[f] > high))] = new
    return leaf


def boosted_numbers(codes, is_label, y, how):
    """The fitted values, with all rows and all inputs in every round."""
    fitted = np.zeros(len(y))
    for _ in range(how.rounds):
        delta = how.clip * np.abs(y - fitted).mean()
        g = np.rint(UNIT * np.clip((y - fitted) / delta, -1, 1))
        leaf = leaves_of_a_tree(codes, is_label, g, how)
        steps = np.bincount(leaf, g) / (np.bincount(leaf) + how.ridge)
        fitted += how.rate * delta / UNIT * steps[leaf]
    return fitted


def boosted_chances(codes, is_label, y, chances, leading, how):
    """The same for a label. Round t grows its tree for the class `leading[t]`."""
    truth = y[:, None] == np.arange(chances.shape[1])
    for k in leading:
        leaf = leaves_of_a_tree(codes, is_label, np.rint(UNIT * (truth - chances)[:, k]), how)
        inside = leaf == np.arange(leaf.max() + 1)[:, None]
        newton = inside @ (truth - chances) / (inside @ (chances * (1 - chances)) + how.ridge / 4)
        chances = chances * np.exp(np.clip(how.rate * newton, -1, 1))[leaf]
        chances /= chances.sum(axis=1, keepdims=True)
    return chances


def same_time_mean(y, others, weights, before, after):
    """Of one row's `others`, leaving out -1, gaps and the rows between `before` and `after`."""
    kept = (others >= 0) & ~np.isnan(y[others]) & ((others <= before) | (others >= after))
    return np.average(y[others[kept]], weights=weights[kept]) if kept.any() else np.nan
