"""Hide more readings, fit every candidate afresh, and see how each does on them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.threads import run_tasks, thread_count
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.blend import Evidence, evidence_of
from fastimpute.methods.auto.candidates import CANDIDATES
from fastimpute.methods.auto.candidates.base import Candidate, Workspace
from fastimpute.methods.auto.holdout import hide
from fastimpute.tables.table import StandardTable


class Hidden(NamedTuple):
    """The readings that the folds hid, fold by fold, and what the candidates `names` said."""

    names: list[str]
    evidence: Evidence
    rows: Ints
    truth: Floats

    @classmethod
    def none(cls, names: list[str]) -> "Hidden":
        cells, parts = np.empty(0, np.int64), np.empty((len(names), 0))
        return cls(names, Evidence(cells, parts, parts, np.empty((4, 0)), {}), cells, np.empty(0))

    def by(self, names: list[str]) -> "Hidden":
        """With only these candidates, and the readings that one of them could fill."""
        kept, (columns, means, variances, around, P) = (
            [*map(self.names.index, names)],
            self.evidence,
        )
        cells = np.asarray(np.isfinite(means[kept]).any(axis=0))
        if names == self.names and cells.all():
            return self
        parts = (part.compress(cells, axis=1) for part in (means[kept], variances[kept], around))
        P = {j: own[kept][:, cells[columns == j]] for j, own in P.items()}
        means, variances, around = parts
        evidence = Evidence(columns[cells], means, variances, around, P)
        return Hidden(names, evidence, self.rows[cells], self.truth[cells])


def fit_candidates(
    work: Workspace, names: Sequence[str], previous: Mapping[str, Candidate], failed: set[str]
) -> None:
    """Fit each in turn and add it to `work`, unless it withdraws, or fails and joins `failed`."""
    for name in names:
        try:
            if (candidate := CANDIDATES[name].fit(work, previous.get(name))) is not None:
                work.add(name, candidate)
        except np.linalg.LinAlgError:
            failed.add(name)


def _fold(whole: Workspace, table: StandardTable, rng: np.random.Generator) -> Workspace:
    layout = whole.layout
    hidden = hide(table.missing, table.is_driver, layout is not None, rng)
    # Columns that come from one of the user's, such as a sine and a cosine, are lost together.
    _, first, place = np.unique(table.origin, return_index=True, return_inverse=True)
    hidden = hidden if len(first) == len(place) else hidden[:, first[place]] & ~table.missing
    table = replace(table, values=np.where(hidden, np.nan, table.values))
    seed, wanted = int(rng.integers(2**31)), hidden[table.gaps]
    return Workspace(
        table, layout and layout.relearnt(table), whole.n_jobs, whole.effort, seed, wanted
    )


def validate(
    final: Workspace, sample: StandardTable, names: list[str], failed: set[str]
) -> tuple[Hidden, dict[str, Candidate]]:
    """The readings hidden in a sample of the rows, and the last fold's fits.

    Few readings need more folds. The leading candidates that are independent are fitted to `final`
    here too: on a few threads, whole folds overlap better than the sensors of one.
    """
    rng, readings = np.random.default_rng(final.seed), np.count_nonzero(~sample.missing)
    count = 1 + sum(readings <= limit for limit in tuning.FOLDS[final.effort])
    works = [_fold(final, sample, rng) for _ in range(count)]
    first = list(itertools.takewhile(lambda name: CANDIDATES[name].independent, names))
    threads = thread_count(final.n_jobs)
    jobs = threads if first and threads <= count + 1 else 1
    run_tasks(lambda work: fit_candidates(work, first, {}, failed), [final, *works], jobs)
    folds: list[Hidden] = []
    fitted: dict[str, Candidate] = {}
    while works:
        work = works.pop(0)
        fit_candidates(work, [name for name in names if name not in first], fitted, failed)
        fitted, names = work.fitted, [name for name in names if name in work.fitted]
        evidence, rows = evidence_of(work, names), work.table.gaps[0][work.wanted]
        folds.append(Hidden(names, evidence, rows, sample.values[rows, evidence.columns]))
    _, parts, all_rows, truth = zip(*(fold.by(names) for fold in folds), strict=True)
    columns, means, variances, around, labels = zip(*parts, strict=True)
    P = {
        j: np.concatenate([own[j] for own in labels if j in own], axis=1)
        for j in sorted(set().union(*labels))
    }
    evidence = Evidence(
        np.hstack(columns), np.hstack(means), np.hstack(variances), np.hstack(around), P
    )
    return Hidden(names, evidence, np.hstack(all_rows), np.hstack(truth)), fitted
