"""Fill a cell of a field from the lines beside its line, by a regression on the readings nearby.

A line is a column of the field: an epoch, or in the turned field a position. Its detail at a row is
how far it lies from the straight line between two other rows, which for a gap are its ends. The
detail y of the gap's line is regressed on the details a and b of the nearest lines that were read
in that row, over nearby readings that are treated as if they lay in a gap of the same shape.
"""

import numpy as np

from fastimpute.kernels.policy import Floats, Ints, helper, kernel

SAMPLES, FEWEST_SAMPLES, TRIES = 48, 6, 96
PRIOR_SAMPLES = 2.0  # the pull toward a straight line across, in samples
USUAL_DETAIL = 3.0  # SDs of a line's detail, up to which the regression has seen the like
PEAK_ERROR = 0.3  # of the difference between the two lines' details beyond that
FAR_END = 6  # rows, from which a gap's end counts by the median of five: fibres break at peaks


@helper()
def _line(at: Floats, start: int, row: int, end: int, first: float, last: float) -> float:
    share = (at[row] - at[start]) / (at[end] - at[start]) if end > start else 0.0
    return first + share * (last - first)


@helper()
def _detail(y: Floats, at: Floats, start: int, row: int, end: int) -> float:
    return y[row] - _line(at, start, row, end, y[start], y[end])


@helper()
def _end(y: Floats, row: int, is_far: bool) -> float:
    if not is_far:
        return float(y[row])
    low = max(min(y[row - 2], y[row - 1]), min(y[row + 1], y[row + 2]))
    high = min(max(y[row - 2], y[row - 1]), max(y[row + 1], y[row + 2]))
    return float(max(min(low, high), min(max(low, high), y[row])))


@helper()
def _outer(end: int, row: int, rows: int) -> int:
    """The middle of the five rows from a gap's `end` outward, if it is far and they exist."""
    middle = end + 2 if end > row else end - 2
    return middle if abs(end - row) >= FAR_END and 2 <= middle < rows - 2 else end


@helper()
def _samples(
    lines: Floats, dense: Floats, at: Floats, cell: Ints, back: int, ahead: int
) -> tuple[int, float, float, float, float, float, float]:
    """The count and the sums of products of (a, b, y), for rows `back` and `ahead` of two ends."""
    j, row, left, right = cell[0], cell[1], cell[4], cell[5]
    before, after = _outer(cell[2], row, len(at)), _outer(cell[3], row, len(at))
    stride, n = 1 + min(abs(back), abs(ahead)) // 8, 0
    aa = ab = bb = ay = by = yy = 0.0
    for turn in range(TRIES):
        offset = turn // 2 * stride
        k = after + back + offset if turn % 2 else before - ahead - offset
        if after == before:
            k = before - turn * stride if before < row else before + turn * stride
        start, end = k - back, k + ahead
        if min(start, k) < 0 or max(end, k) >= len(at):
            continue
        y = _detail(lines[j], at, start, k, end)
        a = _detail(dense[left], at, start, k, end) + 0 * lines[left, k] if left >= 0 else 0.0
        b = _detail(dense[right], at, start, k, end) + 0 * lines[right, k] if right >= 0 else 0.0
        if not np.isnan(y + a + b):
            n, aa, ab, bb = n + 1, aa + a * a, ab + a * b, bb + b * b
            ay, by, yy = ay + a * y, by + b * y, yy + y * y
        if n == SAMPLES:
            break
    return n, aa, ab, bb, ay, by, yy


@helper()
def _between_ends(y: Floats, at: Floats, cell: Ints) -> float:
    row = cell[1]
    start, end = _outer(cell[2], row, len(at)), _outer(cell[3], row, len(at))
    return _line(
        at, start, row, end, _end(y, start, start != cell[2]), _end(y, end, end != cell[3])
    )


@kernel(exact=True)
def from_adjacent_lines(
    lines: Floats, dense: Floats, at: Floats, across: Floats, cells: Ints, out: Floats
) -> None:
    """Write to `out` (3, cells) a mean, a variance, and the share of the detail that is explained.

    `lines` (lines, rows) has NaN for gaps, and `dense` has them interpolated. Rows lie `at`, and
    lines `across`. Each of `cells` has its line and row, the rows before and after its gap (one for
    both at an end), and the lines that were read to its left and right (-1 for none). One with too
    few readings near it is passed over.

    Where the record has no room for gaps of that shape, smaller ones stand in, and the variance
    grows as for a random walk. Noise shrinks a regression, so a detail that is far larger than the
    usual ones, such as a crack's, takes a straight line across. With a line on one side only, it
    moves toward that line's by the share that the regression left unexplained.
    """
    for c in range(len(cells)):
        cell = cells[c]
        j, row, left, right = cell[0], cell[1], cell[4], cell[5]
        back, ahead, growth = row - cell[2], cell[3] - row, 1.0
        n, aa, ab, bb, ay, by, yy = _samples(lines, dense, at, cell, back, ahead)
        while n < FEWEST_SAMPLES and max(abs(back), abs(ahead)) > 1:
            growth *= 2 if min(abs(back), abs(ahead)) > 1 else 1
            back, ahead = back - int(back / 2), ahead - int(ahead / 2)
            n, aa, ab, bb, ay, by, yy = _samples(lines, dense, at, cell, back, ahead)
        if n < FEWEST_SAMPLES:
            continue
        a = lines[left, row] - _between_ends(dense[left], at, cell) if left >= 0 else 0.0
        b = lines[right, row] - _between_ends(dense[right], at, cell) if right >= 0 else 0.0
        share = 1.0 if left < 0 else 0.0
        if left >= 0 and right >= 0:
            share = (across[j] - across[left]) / (across[right] - across[left])

        ridge = PRIOR_SAMPLES * min(aa, bb) / n + 1e-9 * (aa + bb + yy) + 1e-100
        A, B, p, q = aa + ridge, bb + ridge, ay + ridge * (1 - share), by + ridge * share
        det = A * B - ab * ab
        alpha, beta = (B * p - ab * q) / det, (A * q - ab * p) / det
        fitted = alpha * alpha * aa + 2 * alpha * beta * ab + beta * beta * bb
        squares = max(yy - 2 * (alpha * ay + beta * by) + fitted, 0.0)

        most = USUAL_DETAIL * np.sqrt(growth / n)
        usual_a = min(max(a, -most * np.sqrt(aa)), most * np.sqrt(aa))
        usual_b = min(max(b, -most * np.sqrt(bb)), most * np.sqrt(bb))
        peak = (1 - share - alpha) * (a - usual_a) + (share - beta) * (b - usual_b)
        if left < 0 or right < 0:
            peak *= min(squares / (yy + 1e-100), 1.0)
        detail = alpha * a + beta * b + peak
        doubt = PEAK_ERROR * (a - usual_a - b + usual_b)
        leverage = (B * usual_a**2 - 2 * ab * usual_a * usual_b + A * usual_b**2) / det
        noise = squares / (n - 4)  # the variance of Student's t, after two coefficients
        out[0, c] = _between_ends(dense[j], at, cell) + detail
        out[1, c] = noise * (growth + leverage) + doubt**2
        out[2, c] = max(1 - noise / (yy / n + detail**2 / 4 + 1e-100), 0.0)
