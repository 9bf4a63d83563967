"""Pearson's r between gappy columns, from running sums over the rows that each pair shares."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastimpute.kernels.matrices import add_gram, sum_over_rows
from fastimpute.kernels.policy import Floats, Ints, helper, kernel
from fastimpute.kernels.public import as_numbers, compiled_as, contiguous, public_kernel
from fastimpute.kernels.simd import (
    DOUBLES,
    load,
    lowest_bit,
    padded,
    put,
    scratch,
    set_bits,
    splat,
    whole_lanes,
)
from fastimpute.kernels.threads import chunks

_COUNT, _SUM, _SQUARES, _PRODUCTS = range(4)
_WORDS = 2
_BLOCK = 64 * _WORDS
# A variance this far below the column's sum of squares has lost too many digits to cancellation.
_CANCELLED = 1e-5
_ROUNDING = 1e-13


class PairSums(NamedTuple):
    """With z = x - shift: over the rows that columns j and k share, `sums[:, j, k]` holds their
    number, Σ z_k, Σ z_k² and, for j ≤ k, Σ z_j z_k."""

    shift: Floats
    sums: Floats


@kernel()
def typical_values(X: Floats) -> Floats:
    """A value near the middle of each column, and exactly its value if it is constant."""
    n, p = X.shape
    shift = np.zeros(p)
    for j in range(p):
        start = 0
        while start < n and not np.isfinite(X[start, j]):
            start += 1
        change, count = 0.0, 0
        for i in range(start, n, (n // 32) | 1):
            if np.isfinite(X[i, j]):
                change, count = change + (X[i, j] - X[start, j]), count + 1
        if count:
            shift[j] = X[start, j] + change / count
    return shift


@helper()
def _add_marginals(Z: Floats, rows: int, read: Ints, sums: Floats) -> None:
    """Add Σz and Σz² over each column's readings: if gaps are few, as all rows minus the gaps."""
    listed, whole = np.empty(_BLOCK, np.int64), scratch(2, Z.shape[1])
    for i in range(rows):
        for k in range(Z.shape[1]):
            whole[0, k] += Z[i, k]
            whole[1, k] += Z[i, k] ** 2
    for j in range(read.shape[1]):
        readings = 0
        for word in range(_WORDS):
            readings += set_bits(read[word, j])
        by_gaps, count = 2 * readings > rows, 0
        for word in range(_WORDS):
            bits = ~read[word, j] if by_gaps else read[word, j]
            while bits and 64 * word + lowest_bit(bits) < rows:
                listed[count] = 64 * word + lowest_bit(bits)
                count, bits = count + 1, bits & (bits - 1)
        base, sign = (1.0, -1.0) if by_gaps else (0.0, 1.0)
        for k in range(0, Z.shape[1], DOUBLES):
            s = q = splat(0.0)
            for i in range(count):
                z = load(Z, (listed[i], k))
                s, q = s + z, q + z * z
            s, q = base * load(whole, (0, k)) + sign * s, base * load(whole, (1, k)) + sign * q
            put(sums, (_SUM, j, k), load(sums, (_SUM, j, k)) + s)
            put(sums, (_SQUARES, j, k), load(sums, (_SQUARES, j, k)) + q)


@kernel()
def _add_rows(X: Floats, shift: Floats, sums: Floats) -> None:
    n, p = X.shape
    Z, read = scratch(_BLOCK, p), np.empty((_WORDS, p), np.int64)
    for start in range(0, n, _BLOCK):
        rows = min(_BLOCK, n - start)
        read.fill(0)
        for i in range(rows):
            x, z, words, bit = X[start + i], Z[i], read[i // 64], 1 << (i % 64)
            for j in range(p):
                is_read = abs(x[j]) < np.inf
                z[j] = x[j] - shift[j] if is_read else 0.0
                words[j] |= bit if is_read else 0
        add_gram(Z, rows, sums[_PRODUCTS])
        _add_marginals(Z, rows, read, sums)
        for j in range(p):
            counts, low, high = sums[_COUNT, j], read[0, j], read[1, j]
            for k in range(p):
                counts[k] += set_bits(low & read[0, k]) + set_bits(high & read[1, k])


@helper(inline=True)
def pearson(n: float, x: float, y: float, xx: float, yy: float, xy: float) -> float:
    """r from the count and the sums of x, y, x², y² and xy; NaN if either does not vary."""
    spread_x, spread_y = xx - x * x / n, yy - y * y / n
    if not (spread_x > _ROUNDING * xx and spread_y > _ROUNDING * yy):
        return np.nan
    return min(max((xy - x * y / n) / (np.sqrt(spread_x) * np.sqrt(spread_y)), -1.0), 1.0)


@helper(exact=True)
def _pearson_of_rows(X: Floats, j: int, k: int) -> float:
    """Welford's updates, for the rare pair whose sums cancel."""
    n = mean_x = mean_y = xx = yy = xy = 0.0
    for i in range(len(X)):
        if np.isfinite(X[i, j]) and np.isfinite(X[i, k]):
            n += 1.0
            dx, dy = X[i, j] - mean_x, X[i, k] - mean_y
            mean_x, mean_y = mean_x + dx / n, mean_y + dy / n
            xx, yy = xx + dx * (X[i, j] - mean_x), yy + dy * (X[i, k] - mean_y)
            xy += dx * (X[i, k] - mean_y)
    return pearson(n, 0.0, 0.0, xx, yy, xy)


@kernel()
def _fill_r(
    sums: Floats, X: Floats, least: int | np.int64, start: int | np.int64, stop: int, r: Floats
) -> None:
    """Write rows `start` to `stop` of the symmetric r, and the matching columns.

    A pair whose sums lost their digits to cancellation is computed again from X, unless X is empty.
    """
    for j in range(start, stop):
        for k in range(j, len(r)):
            n, x, y = sums[_COUNT, j, k], sums[_SUM, k, j], sums[_SUM, j, k]
            xx, yy = sums[_SQUARES, k, j], sums[_SQUARES, j, k]
            kept_x = (xx - x * x / n) / sums[_SQUARES, j, j]
            kept_y = (yy - y * y / n) / sums[_SQUARES, k, k]
            value = np.nan
            if n >= max(least, 2):
                if len(X) and (kept_x < _CANCELLED or kept_y < _CANCELLED):
                    value = _pearson_of_rows(X, j, k)
                elif kept_x > _ROUNDING and kept_y > _ROUNDING:
                    value = pearson(n, x, y, xx, yy, sums[_PRODUCTS, j, k])
            r[j, k] = r[k, j] = 1.0 if j == k and value == value else value


@kernel()
def _add_reading(state: PairSums, row: Floats, column: int | np.int64) -> None:
    if len(row) != len(state.shift) or not 0 <= column < len(row):
        raise ValueError("The row must have one entry per column, and `column` must be one.")
    if not np.isfinite(row[column]):
        raise ValueError("Put the new reading into the row before adding it.")
    sums, new = state.sums, row[column] - state.shift[column]
    for k in range(len(row)):
        if np.isfinite(row[k]):
            other = row[k] - state.shift[k]
            sums[_PRODUCTS, min(column, k), max(column, k)] += new * other
            sums[_COUNT, column, k] += 1.0
            sums[_SUM, column, k] += other
            sums[_SQUARES, column, k] += other * other
            if k != column:
                sums[_COUNT, k, column] += 1.0
                sums[_SUM, k, column] += new
                sums[_SQUARES, k, column] += new * new


@public_kernel
def pair_sums(X: ArrayLike, n_jobs: int | None = None) -> PairSums:
    """The running sums of X (rows, columns), for `add_reading` and `corr_from_sums`."""
    X = as_numbers(X, "X", 2)
    shift, width = typical_values(X), whole_lanes(X.shape[1])

    def add(rows: slice, sums: Floats) -> None:
        _add_rows(X[rows], shift, sums)

    row_work = width * (width + 64) // 2
    return PairSums(shift, sum_over_rows(add, len(X), row_work, (4, width, width), n_jobs))


@public_kernel
def add_reading(state: PairSums, row: ArrayLike, column: int) -> None:
    """Count `row[column]`, which was a gap until now, in time linear in the columns."""
    _add_reading(state, as_numbers(row, "row", 1), int(column))


@public_kernel
def corr_from_sums(state: PairSums, min_periods: int = 1) -> Floats:
    """The correlation matrix of running sums, as `nan_corr` defines it."""
    r = np.empty((len(state.shift),) * 2)
    _fill_r(state.sums, np.empty((0, 0)), int(min_periods), 0, len(r), r)
    return r


@public_kernel
def nan_corr(X: ArrayLike, min_periods: int = 1, n_jobs: int | None = None) -> Floats:
    """Pearson's r between the columns of X (rows, columns), over the rows that each pair shares.

    As in pandas, NaN and infinity are gaps, and r is NaN for a pair that shares fewer than
    `min_periods` rows or does not vary on them.

    >>> nan_corr([[1, 2], [2, np.nan], [3, 6], [4, 8]]).round(9).tolist()
    [[1.0, 1.0], [1.0, 1.0]]
    """
    X = as_numbers(X, "X", 2)
    sums, r = pair_sums(X, n_jobs).sums, np.empty((X.shape[1],) * 2)
    for rows in chunks(len(r), max(2**27 // max(X.size, 1), 1)):
        _fill_r(sums, X, int(min_periods), rows.start, rows.stop, r)
    return r


@compiled_as(pair_sums)
def _pair_sums_in_numba(X: Any) -> PairSums:
    values, width = contiguous(X), padded(X.shape[1])
    state = PairSums(typical_values(values), np.zeros((4, width, width)))
    _add_rows(values, state.shift, state.sums)
    return state


@compiled_as(add_reading)
def _add_reading_in_numba(state: PairSums, row: Any, column: int) -> None:
    _add_reading(state, contiguous(row), np.int64(column))


@compiled_as(corr_from_sums)
def _corr_from_sums_in_numba(state: PairSums, min_periods: int = 1) -> Floats:
    r = np.empty((len(state.shift), len(state.shift)))
    _fill_r(state.sums, np.empty((0, 0)), np.int64(min_periods), np.int64(0), len(r), r)
    return r


@compiled_as(nan_corr)
def _nan_corr_in_numba(X: Any, min_periods: int = 1) -> Floats:
    values, r = contiguous(X), np.empty((X.shape[1], X.shape[1]))
    _fill_r(pair_sums(values).sums, values, np.int64(min_periods), np.int64(0), len(r), r)
    return r
