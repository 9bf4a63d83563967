"""The steps of a fit: validate the candidates, fit them to all readings, blend and calibrate."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastimpute.kernels.columns import summarise
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series.blend import Blended
from fastimpute.kernels.series.tuning import THREADED_CELLS
from fastimpute.kernels.threads import run_jobs
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.blend import (
    Calibration,
    Evidence,
    evidence_of,
    learn_calibration,
    learn_weights,
    weight_sums,
)
from fastimpute.methods.auto.blocks import sample_rows, take_rows
from fastimpute.methods.auto.candidates import CANDIDATES
from fastimpute.methods.auto.candidates.base import Candidate, Effort, Workspace
from fastimpute.methods.auto.explanation import inputs_used
from fastimpute.methods.auto.holdout import hide
from fastimpute.methods.auto.layout import Layout, learn_layout
from fastimpute.methods.auto.model import AutoModel
from fastimpute.tables.fills import HeldOut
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
        kept = [*map(self.names.index, names)]
        columns, means, variances, around, P = self.evidence
        cells = np.asarray(np.isfinite(means[kept]).any(axis=0))
        if names == self.names and cells.all():
            return self
        parts = (part.compress(cells, axis=1) for part in (means[kept], variances[kept], around))
        P = {j: chances[kept][:, cells[columns == j]] for j, chances in P.items()}
        means, variances, around = parts
        evidence = Evidence(columns[cells], means, variances, around, P)
        return Hidden(names, evidence, self.rows[cells], self.truth[cells])


def fit_candidates(
    work: Workspace, names: Sequence[str], previous: Mapping[str, Candidate], failed: set[str]
) -> None:
    """Fit each candidate and add it to `work`. One that meets a singular matrix joins `failed`."""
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
    first = (table.origin == table.origin[:, None]).argmax(axis=1)
    if (first != np.arange(len(first))).any():
        hidden = hidden[:, first] & ~table.missing
    table = replace(table, values=np.where(hidden, np.nan, table.values))
    seed, wanted = int(rng.integers(2**31)), hidden[table.gaps]
    layout = layout and layout.relearnt(table)
    return Workspace(table, layout, whole.n_jobs, whole.effort, seed, wanted)


def validate(
    final: Workspace, sample: StandardTable, names: list[str], failed: set[str]
) -> tuple[Hidden, dict[str, Candidate]]:
    """The readings hidden in a sample of the rows, and the last fold's fits.

    Few readings need more folds.
    """
    rng, readings = np.random.default_rng(final.seed), np.count_nonzero(~sample.missing)
    count = 1 + sum(readings <= limit for limit in tuning.FOLDS[final.effort])
    folds: list[Hidden] = []
    fitted: dict[str, Candidate] = {}
    for _ in range(count):
        work = _fold(final, sample, rng)
        fit_candidates(work, names, fitted, failed)
        fitted = work.fitted
        names = [name for name in names if name in work.fitted]
        evidence, rows = evidence_of(work, names), work.table.gaps[0][work.wanted]
        folds.append(Hidden(names, evidence, rows, sample.values[rows, evidence.columns]))
    _, parts, all_rows, truth = zip(*(fold.by(names) for fold in folds), strict=True)
    *arrays, labels = zip(*parts, strict=True)
    P = {
        j: np.concatenate([part[j] for part in labels if j in part], axis=1)
        for j in sorted(set().union(*labels))
    }
    evidence = Evidence._make([*map(np.hstack, arrays), P])
    return Hidden(names, evidence, np.hstack(all_rows), np.hstack(truth)), fitted


class Learnt(NamedTuple):
    """`work` has the candidates' predictions for the rows that they were fitted on."""

    model: AutoModel
    work: Workspace
    held_out: HeldOut | None


def _series_layout(table: StandardTable, sample: StandardTable) -> Layout | None:
    """The layout, if the rows are a series; else None.

    They are one if they are ordered, and some column is autocorrelated or there is nothing else to
    go by.
    """
    if not table.ordered:
        return None
    layout = learn_layout(table, sample)
    pairs = np.clip(layout.readings, 1, len(sample.values))
    shown = layout.roughness < np.maximum(1 - tuning.ORDER_SCORE / np.sqrt(pairs), tuning.SMOOTH)
    return layout if shown.any() or len(shown) == 1 or np.isnan(layout.roughness).all() else None


Weighed = tuple[Floats, Blended, dict[str, Floats]]


def _weigh(hidden: Hidden, work: Workspace) -> Weighed:
    """The weights, the blend of the hidden readings, and each candidate's mean weights."""
    prior = np.array([CANDIDATES[name].prior for name in hidden.names])
    pull = tuning.COLUMN_PULL_IN_SERIES if work.smooth else tuning.COLUMN_PULL
    width = work.table.n_labels.size
    weights = learn_weights(hidden.evidence, hidden.truth, prior, width, pull)
    blended = hidden.evidence.blended(weights, prior, tuning.IMPLAUSIBLE)
    sums = weight_sums(hidden.evidence.columns, blended.weights, width)
    usual = sums.T / (sums.sum(axis=1) + 1e-300)
    return weights, blended, dict(zip(hidden.names, usual.copy(), strict=True))


def _calibrate(hidden: Hidden, blended: Blended, n_labels: Ints) -> tuple[Calibration, HeldOut]:
    """Also returns the hidden numbers, with their fills and expected errors, column by column."""
    columns, width = hidden.evidence.columns, len(n_labels)
    order = np.argsort(columns.astype(np.min_scalar_type(width)), kind="stable")
    order = order[n_labels[columns[order]] == 0]
    blended = Blended._make(part.take(order, axis=0) for part in blended)
    columns = columns[order]
    calibration = Calibration.neutral(width)
    weight = hidden.evidence.independence[order]
    if len(order):
        calibration = learn_calibration(blended, hidden.truth[order], weight, columns, width)
    sd = np.sqrt(calibration.variance(blended, columns))
    return calibration, HeldOut(hidden.rows[order], columns, blended.mean, sd)


def learn(table: StandardTable, seed: int, effort: Effort, n_jobs: int | None) -> Learnt | None:
    """Fit the default method. None if no candidate could be fitted, as in a tiny table."""
    size = (tuning.SERIES_SAMPLE if table.ordered else tuning.ROWS_SAMPLE)[effort]
    rows, width = sample_rows(table, size), len(table.columns)
    sample, enough = take_rows(table, rows), len(rows) >= tuning.FEWEST_ROWS
    fit_rows = take_rows(table, sample_rows(table, tuning.FIT_SAMPLE))
    layout = _series_layout(table, sample) if enough else None
    work = Workspace(fit_rows, layout, n_jobs, effort, seed)
    names = [name for name, candidate in CANDIDATES.items() if candidate.applies(work)]
    failed: set[str] = set()

    def weigh_in_folds() -> tuple[Hidden, dict[str, Candidate], Weighed]:
        hidden, previous = validate(work, sample, names, failed) if enough else (None, {})
        if hidden is None or len(hidden.truth) < tuning.FEWEST_HIDDEN:
            hidden = Hidden.none([name for name in names if not CANDIDATES[name].needs_validation])
        return hidden, previous, _weigh(hidden, work)

    # The leading candidates need nothing from the folds, so they are fitted beside them.
    first = list(itertools.takewhile(lambda name: enough and CANDIDATES[name].independent, names))
    jobs = weigh_in_folds, partial(fit_candidates, work, first, {}, failed)
    threads = n_jobs if first and table.values.size >= THREADED_CELLS else 1
    hidden, previous, (weights, blended, work.weights) = run_jobs(jobs, threads)[0]
    work.fitted = {
        name: candidate for name, candidate in work.fitted.items() if name in hidden.names
    }
    work.predictions = {name: work.predictions[name] for name in work.fitted}
    rest = [name for name in hidden.names if name not in work.fitted.keys() | failed]
    fit_candidates(work, rest, previous, failed)
    if not work.fitted:
        return None
    if list(work.fitted) != hidden.names:
        hidden = hidden.by(list(work.fitted))
        weights, blended, work.weights = _weigh(hidden, work)
    calibration, held_out = _calibrate(hidden, blended, table.n_labels)
    summary = summarise(table.values)
    tail = slice(-tuning.TAIL_ROWS if work.layout else -1, None)
    model = AutoModel(
        layout=work.layout,
        candidates=work.fitted,
        weights={name: weights[:, k].copy() for k, name in enumerate(hidden.names)},
        calibration=calibration,
        low=summary.low,
        high=summary.high,
        readings=summary.readings,
        usual_sd=held_out.usual_sd(width),
        usual_weights=dict(work.weights),
        inputs=inputs_used(work),
        tail=table.values[tail].copy(),
        tail_at=table.axis.at[tail].copy(),
        failed=sorted(failed),
        implausible=tuning.IMPLAUSIBLE,
    )
    held_out = held_out._replace(rows=rows[held_out.rows])
    return Learnt(model, work, held_out if len(held_out.rows) else None)
