"""A sensor that stopped moving with its neighbours as it did: its gain, sign or delay changed.

Its changes y are regressed on its neighbours' changes x in the first blocks of rows. The misfit of
a block is |y - b·x|² / (|y| |b·x|), which rises whatever the cause.
"""

import numpy as np

from fastimpute.faults.search import SMOOTH, Search
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kernels.usual import LAGS, NEIGHBOURS

RESPONSE = "changed response"
_LAG = 1  # of the `LAGS`, which a change spans
_BLOCKS, _SAMPLES = 16, 32  # changes in each block
_FIRST, _LAST = 5, 3  # blocks that show the relation, and the fewest that must deny it
_WILD = 10.0  # SDs of a change
_BROKEN = 0.4  # the misfit that parts a relation from none; a doubled gain gives 0.5
_CALM = 4.0  # times the earlier errors, under which changes are too small to tell
_WORSE = 3.0  # times the earlier misfit, which every later block must have


def changed_responses(search: Search) -> None:
    """Its neighbours seem to change too, so the one is blamed that leaves fewest suspects."""
    lag, sensors = LAGS[_LAG], search.columns_of(*SMOOTH)
    sensors = sensors[~np.isin(sensors, search.table.drivers)]
    rows = np.linspace(lag, len(search.at) - 1, _BLOCKS * _SAMPLES).astype(np.int64)
    changes = (search.Y[:, rows] - search.Y[:, rows - lag]) / search.usual.change[:, _LAG, None]
    changes[np.abs(changes) > _WILD] = np.nan

    def breaks(of: Ints, without: list[int]) -> tuple[Bools, Ints, Floats]:
        inputs = search.usual.neighbours[of]
        is_used = (inputs != of[:, None]) & ~np.isin(inputs, without)
        return _breaks(changes[of, None], np.where(is_used[..., None], changes[inputs], 0))

    blamed: list[int] = []
    while len(sensors) and 2 * len(search.at) >= len(rows):
        is_broken, blocks, misfits = breaks(sensors, blamed)
        if not len(sensors := sensors[is_broken]):
            return
        left = [breaks(sensors, [*blamed, j])[0].sum() for j in sensors]
        worst = np.lexsort((-misfits[is_broken], left))[0]
        j, block, misfit = int(sensors[worst]), blocks[is_broken][worst], misfits[is_broken][worst]
        names = search.names(np.setdiff1d(search.usual.neighbours[j], j))
        read = search.readings(j)[0]
        start = read[read.searchsorted(rows[block * _SAMPLES])]
        size = np.sqrt(misfit) * search.usual.change[j, _LAG]
        search.follow(j, start, read[-1], RESPONSE, f"It no longer moves with {names}.", size)
        blamed.append(j)
        sensors = np.delete(sensors, worst)


def _breaks(y: Floats, X: Floats) -> tuple[Bools, Ints, Floats]:
    """Whether each sensor's misfit grew for good, in which block, and to how much. The
    changes y and X are (sensors, 1 or neighbours, samples)."""
    is_read = ~np.isnan(y + X.sum(axis=1, keepdims=True))
    y, X = np.where(is_read, y, 0), np.where(is_read, X, 0)
    first = X * (np.arange(y.shape[2]) < _FIRST * _SAMPLES)
    gram = first @ X.swapaxes(1, 2) + np.eye(NEIGHBOURS)
    predicted = np.linalg.solve(gram, first @ y.swapaxes(1, 2)).swapaxes(1, 2) @ X
    squares = np.array([y - predicted, y, predicted, is_read]) ** 2
    errors, read, expected, counts = squares.reshape(4, -1, _BLOCKS, _SAMPLES).sum(axis=3)
    signal, is_seen = np.sqrt(read * expected) + 1e-100, counts > _SAMPLES / 4
    earlier = np.roll(errors.cumsum(axis=1) / signal.cumsum(axis=1), 1, axis=1)
    # In a calm spell nothing but noise is left, and that shows no misfit.
    noise = errors[:, :_FIRST].sum(axis=1) / (counts[:, :_FIRST].sum(axis=1) + 1)
    misfits = np.where(is_seen, errors / np.fmax(signal, _CALM * noise[:, None] * counts), np.inf)
    later = np.minimum.accumulate(misfits[:, ::-1], axis=1)[:, ::-1]
    before = is_seen.cumsum(axis=1) - 1
    is_break = is_seen & (before >= _FIRST) & (before[:, -1:] - before >= _LAST - 1)
    is_break &= (earlier < _BROKEN) & (later > _BROKEN)
    scores = np.where(is_break, later, 0) / (earlier + 1e-3)
    blocks = scores.argmax(axis=1)
    return scores.max(axis=1) > _WORSE, blocks, later[np.arange(len(y)), blocks].clip(max=1e100)
