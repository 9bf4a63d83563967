"""Random forests on the tree kernels: batches on threads, label features, and out-of-bag rows."""

from typing import NamedTuple

import numpy as np

from fastimpute.kernels.forest import (
    MAX_DRAWS,
    MAX_FEATURES,
    Indices,
    Task,
    Trees,
    grow_trees,
    join_trees,
    leaf_values,
)
from fastimpute.kernels.policy import Bools, Floats, Ints, Singles, as_array
from fastimpute.kernels.threads import ThreadPool, chunks

# Work is counted in rows drawn times features tried; a unit takes about 10 ns.
_SHORTEST_BATCH, _LONGEST_BATCH = 50_000, 10_000_000
_NO_ROWS = np.empty(0, np.int32)


class Forest(NamedTuple):
    """Trees, and for each label feature the place of each label in the order they cut it by."""

    trees: Trees
    label_places: dict[int, Singles]

    def answers(self, X: Singles, rows: Indices, stride: int = 0) -> Singles:
        """Each tree's answer (trees, rows); see `leaf_values`."""
        return leaf_values(self.trees, _with_places(X, self.label_places), rows, stride)

    def first(self, count: int) -> "Forest":
        """The forest of the first trees."""
        return self._replace(trees=self.trees._replace(starts=self.trees.starts[: count + 1]))


def _with_places(X: Singles, label_places: dict[int, Singles]) -> Singles:
    X = X.copy() if label_places else X
    for feature, places in label_places.items():
        X[feature] = places[X[feature].astype(np.intp)]
    return X


def _order_labels(codes: Ints, n_labels: int, y: Singles, classify: bool) -> Singles:
    """Rank labels by their mean of y, or along the main axis of their class shares."""
    counts = np.bincount(codes, minlength=n_labels)
    if classify:
        n_classes = int(y.max()) + 1
        pairs = np.bincount(codes * n_classes + y.astype(np.intp), minlength=n_labels * n_classes)
        excess = pairs.reshape(n_labels, n_classes).astype(np.float64)
        excess -= np.outer(counts, excess.sum(axis=0) / len(y))
        axis = np.linalg.svd(excess / np.sqrt(counts + 1)[:, None], full_matrices=False)[2][0]
        sums = excess @ axis
    else:
        sums = np.bincount(codes, y - y.mean(), n_labels)
    # The extra row draws rare labels toward the middle, and puts absent ones there.
    return np.argsort(np.argsort(sums / (counts + 1), kind="stable")).astype(np.float32)


def grow_forest(
    task: Task,
    n_labels: Ints,
    seeds: Ints,
    pool: ThreadPool,
    asked: Indices,
    probes: Indices = _NO_ROWS,
) -> tuple[Forest, Singles, Bools]:
    """Grow a tree per seed. Also returns their answers (trees, rows) for the rows `asked`, and
    which of the training rows `probes` each drew. Features with `n_labels` hold codes.
    """
    if len(task.X) > MAX_FEATURES:
        raise ValueError(f"A forest takes at most {MAX_FEATURES:,} columns, not {len(task.X):,}.")
    places = {}
    for k in task.features[n_labels[task.features] > 2].tolist():
        codes = task.X[k, task.training].astype(np.int64)
        places[k] = _order_labels(codes, n_labels[k], task.y[task.training], task.classify)
    if task.classify:
        task = task._replace(training=task.training[task.y[task.training].argsort(kind="stable")])
    task = task._replace(X=_with_places(task.X, places))

    def grow(batch: slice) -> tuple[Trees, Singles, Bools]:
        trees, in_bag = grow_trees(task, seeds[batch], probes)
        return trees, leaf_values(trees, task.X, asked), in_bag

    draws = min(len(task.training), MAX_DRAWS)
    work = len(seeds) * (draws * (task.tries + 1) + len(task.y) // 4 + 4 * len(asked))
    # Several batches a thread, so that a core slowed by other work does not hold up the rest.
    shared = min(work // _SHORTEST_BATCH, 6 * pool.size) if pool.size > 1 else 1
    batches = max(shared, -(-work // _LONGEST_BATCH), 1)
    parts = chunks(len(seeds), -(-len(seeds) // batches))
    trees, answers, in_bag = zip(*pool.run(grow, parts), strict=True)
    return Forest(join_trees(trees), places), np.concatenate(answers), np.concatenate(in_bag)


def vote_shares(answers: Singles, n_classes: int, counted: Bools | None = None) -> Floats:
    """The share (rows, classes) of the trees, or of those `counted`, that chose each class."""
    rows = answers.shape[1]
    cells = (np.arange(rows) * n_classes + answers.astype(np.intp)).ravel()
    votes = np.bincount(cells, None if counted is None else counted.ravel(), rows * n_classes)
    votes = votes.reshape(rows, n_classes)
    return np.asarray(votes / votes.sum(axis=1, keepdims=True))


def tree_predictions(X: Floats, y: Ints, X_test: Floats, *, n_trees: int, seed: int) -> Singles:
    """Each tree's class (trees, test rows) from a random forest on complete numeric features.

    y holds class codes. A node tries √features. Tree k is the same for any `n_trees`.
    """
    both, spread, (n, p) = np.vstack([X, X_test]), X.std(axis=0), X.shape
    if not np.isfinite(both).all():
        raise ValueError("A forest needs finite values. Fill the gaps first.")
    standard = as_array(((both - X.mean(axis=0)) / np.where(spread > 0, spread, 1)).T, np.float32)
    classes = np.append(y, np.zeros(len(X_test))).astype(np.float32)
    rows, features = np.arange(len(both), dtype=np.int32), np.arange(p, dtype=np.int32)
    task = Task(standard, classes, rows[:n], features, True, int(p**0.5), 1)
    seeds = np.random.default_rng(seed).integers(2**63, size=n_trees)
    with ThreadPool(None) as pool:
        return grow_forest(task, np.zeros(p, np.int64), seeds, pool, rows[n:])[1]
