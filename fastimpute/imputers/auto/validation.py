"""Hide more readings, fit every candidate afresh, and see how each does on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastimpute.imputers.auto import tuning
from fastimpute.imputers.auto.blend import Evidence, evidence_of
from fastimpute.imputers.auto.candidates import CANDIDATES
from fastimpute.imputers.auto.candidates.base import Candidate, Workspace
from fastimpute.imputers.auto.holdout import hide
from fastimpute.kernels.policy import Bools, Floats, Ints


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
        cells: Bools = np.isfinite(means[kept]).any(axis=0)
        if names == self.names and cells.all():
            return self
        parts = (part.compress(cells, axis=1) for part in (means[kept], variances[kept], around))
        P = {j: own[kept][:, cells[columns == j]] for j, own in P.items()}
        means, variances, around = parts
        evidence = Evidence(columns[cells], means, variances, around, P)
        return Hidden(names, evidence, self.rows[cells], self.truth[cells])


def fit_candidates(
    work: Workspace, names: Sequence[str], previous: Mapping[str, Candidate], failed: list[str]
) -> None:
    """Fit each in turn and add it to `work`, unless it withdraws, or fails and joins `failed`."""
    for name in names:
        try:
            if (candidate := CANDIDATES[name].fit(work, previous.get(name))) is not None:
                work.add(name, candidate)
        except np.linalg.LinAlgError:
            failed.append(name)


def _fold(whole: Workspace, rng: np.random.Generator) -> Workspace:
    table, layout = whole.table, whole.layout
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
    whole: Workspace, names: list[str], failed: list[str]
) -> tuple[Hidden, dict[str, Candidate]]:
    """The hidden readings, and the last fold's fits. Few readings need more folds."""
    rng, readings = np.random.default_rng(whole.seed), np.count_nonzero(~whole.table.missing)
    limits = tuning.FOLDS[1:] if whole.effort == "fast" else tuning.FOLDS
    folds: list[Hidden] = []
    fitted: dict[str, Candidate] = {}
    for _ in range(1 + sum(readings <= limit for limit in limits)):
        work = _fold(whole, rng)
        fit_candidates(work, names, fitted, failed)
        fitted, names = work.fitted, list(work.fitted)
        evidence, rows = evidence_of(work, names), work.table.gaps[0][work.wanted]
        folds.append(Hidden(names, evidence, rows, whole.table.values[rows, evidence.columns]))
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
