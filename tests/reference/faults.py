"""Slow twins of the kernels that look for faults. `usual` is any object with their thresholds."""

import itertools

import numpy as np

LAGS = (1, 4, 16, 64)


def runs(y):
    """(first, last) of every run of equal readings."""
    lengths = [len(list(run)) for _, run in itertools.groupby(y)]
    return [(stop - n, stop - 1) for n, stop in zip(lengths, np.cumsum(lengths), strict=True)]


def is_abrupt(y, first, last):
    sides = [y[max(first - 30, 0) : first + 1], y[last : last + 31]]
    shares = [
        (np.sum((np.diff(side) == 0) & (side[1:] != 0)) + 0.5) / (len(side) + 1)
        for side in sides
        if len(side) > 1
    ]
    return bool(shares) and max(shares) ** (last - first) < np.exp(-16)


def bend(y, t, k):
    return y[k] - np.interp(t[k], t[[k - 1, k + 1]], y[[k - 1, k + 1]])


def jump(y, t, k):
    rises, waits = np.diff(y[k - 2 : k + 2]), np.diff(t[k - 2 : k + 2])
    return rises[1] - waits[1] * rises[::2].sum() / waits[::2].sum()


def shift(y, k):
    return y[k : k + 4].mean() - y[k - 4 : k].mean()


def changes_at(column, rows):
    """The changes over 1 and over 16 readings, up to the first reading from each of the rows."""
    read = np.flatnonzero(~np.isnan(column))
    y, lag, out = column[read], min(16, len(read) // 8 + 1), np.zeros((2, len(rows)))
    for i, row in enumerate(rows):
        k = np.searchsorted(read, row)
        if k < len(read) and read[k] - row < 2 * len(column) / len(read):
            out[:, i] = y[k] - y[np.maximum([k - 1, k - lag], 0)]
    return out


def block_means(column, blocks):
    length, means = len(column) / blocks, np.full(blocks, np.nan)
    for block in range(blocks):
        rows = [i for i in np.flatnonzero(~np.isnan(column)) if i // length == block]
        if rows and abs(np.mean(rows) + 0.5 - (block + 0.5) * length) <= length / 4:
            means[block] = column[rows].mean()
    return means


def best_ramp(y, x, ramps):
    """The ramp, its size and its gain, by least squares on each in turn."""
    known = ~np.isnan(y + x.sum(axis=0))

    def fit(*terms):
        design = np.array([np.ones(len(y)), *x, *terms]).T[known]
        coefficients, left, *_ = np.linalg.lstsq(design, y[known])
        return left[0], coefficients[-1]

    left, size, ramp = min((*fit(ramp), k) for k, ramp in enumerate(ramps))
    return ramp, size, fit()[0] / left


def allowance(usual, j, time):
    wait = time / usual.spacing[j]
    within = np.interp(np.sqrt(wait), np.sqrt(LAGS), usual.change[j])
    return within * np.sqrt(max(wait / LAGS[-1], 1))


def confirms(theirs, own):
    return (theirs > 0.4) & (theirs > 0.03 * own) & ((theirs > 0.4 * own) | (theirs > 1))


def relation(y, x, centred):
    """The correlation and the ratio of the SDs of y and x."""
    pairs = np.array([y, x])[:, np.maximum(abs(y), abs(x)) <= 1]
    (yy, xy), (_, xx) = np.cov(pairs) if centred else pairs @ pairs.T
    return xy / np.sqrt(xx * yy), np.sqrt(yy / xx)


def local_noise(y, first, last, reach):
    sides = y[max(first - reach, 0) : first + 1], y[last : last + reach + 1]
    return np.sort([0, 0, 0, *np.abs(np.diff(sides[0])), *np.abs(np.diff(sides[1]))])[-3]


def is_lone(X, at, usual, j, a, i, b, e, limit):
    """Whether the neighbours fail to explain e: a change from row a to i == b, or a bend at i."""
    slow = int(b == i and abs(at[i] - at[a]) > 4 * usual.spacing[j])
    predictions, squares, confirming, denying = [], [], 0, 0
    for n, k in enumerate(usual.neighbours[j]):
        read, (low, high) = np.flatnonzero(~np.isnan(X[:, k])), sorted([a, b])
        early, late = (
            read[(low - 64 < read) & (read <= low)],
            read[(high <= read) & (read < high + 64)],
        )
        if not len(early) or not len(late):
            continue
        span = np.array([early[-1], late[0]])
        if b == i:
            theirs, bound = (
                np.sign(b - a) * np.diff(X[span, k])[0],
                allowance(usual, k, np.ptp(at[span])),
            )
        else:
            theirs = X[i, k] - np.interp(at[i], at[span], X[span, k])
            bound = usual.spike[k] + allowance(usual, k, np.ptp(at[span]) / 2) - usual.change[k, 0]
        if confirms(abs(theirs) / bound, abs(e) / limit):
            confirming += 1
            continue
        denying += np.isfinite(theirs) and abs(e * usual.responses[j, n]) > 3 * bound
        if np.isfinite(theirs) and np.ptp(span) <= 1.5 * (high - low):
            predictions.append(usual.slopes[j, n, slow] * theirs)
            squares.append(usual.correlations[j, n, slow] ** 2)
    r2 = np.array(squares)
    left = e - np.average(predictions, weights=r2 / (1.01 - r2)) if r2.any() else e
    share = max(np.sqrt(1 - r2.max(initial=0)), 0.4)
    return 2 * confirming <= denying and left / e >= 0.5 and min(abs(left), abs(e)) > share * limit


def spikes(X, at, usual, j):
    rows = np.flatnonzero(~np.isnan(X[:, j]))
    y, t, found = X[rows, j], at[rows], []
    for k in range(len(y)):
        if k in (0, len(y) - 1):
            a, b = (1 if k == 0 else k - 1), k
            e, limit = y[k] - y[a], 2 * allowance(usual, j, abs(t[k] - t[a]))
        else:
            a, b, e = k - 1, k + 1, bend(y, t, k)
            wait = 1 / np.mean(1 / np.diff(t[a : b + 1]))
            limit = usual.spike[j] + allowance(usual, j, wait) - usual.change[j, 0]
        if abs(e) <= min(2 * local_noise(y, k - 1, k + 1, 12), 10 * limit):
            continue
        usual_rise = local_noise(y, k - 1, k + 1, 12) * (t[b] - t[a]) / usual.spacing[j]
        if b != k and (y[b] - y[a]) / e > max(0.2, usual_rise / abs(e)):
            continue
        passes = {i - k: (y[k] - y[i]) / e for i in range(max(k - 3, 0), min(k + 4, len(y)))}
        beside = all(share > 0.5 for d, share in passes.items() if abs(d) == 1)
        further = np.mean([share > 0.25 for d, share in passes.items() if abs(d) > 1]) >= 0.5
        if beside and further and is_lone(X, at, usual, j, *rows[[a, k, b]], e, limit):
            found.append(k)
    return found


def jumps(X, at, usual, j):
    rows = np.flatnonzero(~np.isnan(X[:, j]))
    y, t, found = X[rows, j], at[rows], []
    for k in np.flatnonzero(np.diff(y)) + 1:
        e, limit = y[k] - y[k - 1], allowance(usual, j, t[k] - t[k - 1])
        if 4 <= k <= len(y) - 4 and min(shares := np.array([jump(y, t, k), shift(y, k)]) / e) > 0.6:
            others = np.array([usual.jump[j], usual.shift[j]]) + 2 * (limit - usual.change[j, 0])
            limit = min(limit, *others / shares.clip(max=1.2))
        beside = np.abs(np.diff(np.pad(y, 1, "edge")))[[k - 1, k + 1]].max()
        noise = 2 * local_noise(y, k - 1, k, 12), 1.5 * local_noise(y, k - 1, k, 100), beside / 0.45
        stands_out = abs(e) > min(max(noise), 10 * limit)
        if stands_out and is_lone(X, at, usual, j, *rows[[k - 1, k, k]], e, limit):
            found.append(k)
    return found


def watched(X, at, usual, last, last_at):
    """Rows of smooth sensors as the models see them, where spikes and steps are the only faults."""
    level, seen, suspect = np.zeros(len(last)), [], np.zeros(len(last), bool)
    last, last_at = last.copy(), last_at.copy()
    for row, t in zip(X, at, strict=True):
        change = row - level - last
        score = np.abs(change) / [allowance(usual, j, t - since) for j, since in enumerate(last_at)]
        theirs, usual_change = score[usual.neighbours], usual.change[:, 0]
        due = np.abs(usual.responses) * (score * usual_change)[:, None]
        confirming = confirms(theirs, score[:, None])
        denying = ~confirming & ~np.isnan(theirs) & (due > 3 * usual_change[usual.neighbours])
        lone = (score > 2) & (2 * confirming.sum(axis=1) <= denying.sum(axis=1))
        level += np.where(lone & suspect, change, 0)
        level[lone & suspect & (np.abs(level) < 0.4 * usual.change[:, 0])] = 0
        seen.append(np.where(lone & ~suspect, np.nan, row - level))
        suspect = np.where(np.isnan(row), suspect, lone & ~suspect)
        sound = ~np.isnan(seen[-1])
        last[sound], last_at[sound] = seen[-1][sound], t
    return np.array(seen)
