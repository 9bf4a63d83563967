"""Slow, obvious twins of a stream's momentum, and of the surprise beside a gap."""

import numpy as np


def momentum(y, sd, variogram):
    """How far the fill at the end of y, evenly spaced and with this standard error, moves on."""
    read = np.flatnonzero(~np.isnan(y))
    changes, age = np.diff(y[read], prepend=y[0]), len(y) - 1 - read[-1]
    weights = 0.99 ** np.arange(len(changes) - 1)[::-1]
    products, squares = weights @ (changes[1:] * changes[:-1]), weights @ changes[:-1] ** 2
    if products <= 0:
        return 0.0
    rate = min(products / squares, 0.9) * weights.sum() / (weights.sum() + 8)
    steps = rate * (1 - rate ** (age / (read[-1] - read[-2]))) / (1 - rate)
    steady = 2 * np.sqrt(squares / weights.sum())
    held = np.interp(2 * age, variogram.lags, variogram.gamma[:, 0])
    return steps * np.clip(changes[-1], -steady, steady) * min(sd**2 / held, 1)


def _garrote(x, limit):
    return x - limit / x if x * x > limit else 0.0


def _side(r, p, other_end, distance, usual):
    """r and p run outward from the gap, a step apart. Gives a level, the rest, errors, its lag."""
    regression, nearest, _, mu, nu, persistence = usual
    n, scatter = len(r), r.var(ddof=1)
    by_chance = regression * (persistence + (1 - persistence) / n)
    offset = _garrote(r.mean(), 2.5**2 * max(by_chance, scatter / n))
    errors = (r[:-1] - offset) - mu * (r[1:] - offset) + nu * np.diff(p)
    jump = r[0] - offset
    confirmed = np.clip(max((r[1] - offset) / jump, (other_end - offset) / jump), 0, 1)
    level = offset + _garrote(confirmed * jump, 9 * regression)
    rate = 12 * max(scatter - 1.6 * nearest, 0) / n**2 + (r.mean() / (4 * n * n)) ** 2
    if level:
        level *= max(level**2 / (level**2 + rate * distance**2), min(other_end / level, 1))
    return (
        level,
        offset + _garrote(jump, 9 * regression) - level,
        errors**2 / nearest,
        scatter * offset / r.mean(),
    )


def surprise(y, p, row, before, after, usual, unused, variance):
    """The offset and the added variance at a gap with eight readings on each side."""
    r, share = y - p, (row - before) / (after - before)
    back, ahead = before - np.arange(8), after + np.arange(8)
    a, rest_a, errors_a, lag_a = _side(r[back], p[back], r[after], row - before, usual)
    b, rest_b, errors_b, lag_b = _side(r[ahead], p[ahead], r[before], after - row, usual)
    step = share * (1 - share) * min((a - b) ** 2, (r[before] - r[after]) ** 2)
    rest = ((1 - share) ** 2 * rest_a**2 + share**2 * rest_b**2) / 3
    level, distance = a + share * (b - a), share * (after - row)
    lag = (unused[0] ** 2 * lag_a + unused[1] ** 2 * lag_b) / 2
    carried = lag + (level * min(distance / 64, 1)) ** 2
    excess = max(np.mean([errors_a, errors_b]) - 1.6, 0)
    noise = excess * np.sqrt(variance * min(usual[1], variance))
    return unused[0] * a + unused[1] * b, step + rest + carried + noise
