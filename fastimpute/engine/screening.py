"""Which readings may steer a fill: all but those that a rule or a test for faults sets aside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fastimpute.engine.job import Job, Step, without_void
from fastimpute.engine.notes import on_constants
from fastimpute.engine.review import FLAGGED, OUTSIDE_LIMITS, REJECTED, REPLACED, STRAY_ZERO
from fastimpute.faults.detector import Detector, Fault, Findings, Readings, learn_detector
from fastimpute.faults.drift import DRIFT
from fastimpute.faults.expected import departures, expect
from fastimpute.faults.failures import FAR_VALUE, FROZEN
from fastimpute.faults.response import RESPONSE
from fastimpute.faults.search import LevelShift
from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.faults import LEAST
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kinds.metadata import FLAG, LABEL, Flag, is_switch
from fastimpute.kinds.recognition import KINDS, flags_of, inferred_roles
from fastimpute.kinds.state import State
from fastimpute.messages import Message, Option
from fastimpute.methods.shared.model import scales_of, usual_changes
from fastimpute.tables.axis import Axis, row_axis
from fastimpute.tables.codes import code_rule, has_far_zeros, zeros_are_a_state
from fastimpute.tables.fills import UNFILLED, Fills
from fastimpute.tables.gaps import runs_of
from fastimpute.tables.table import Table

_REASONS = {
    REJECTED: "Rejected in the review.",
    OUTSIDE_LIMITS: "Outside the limits that were declared.",
    FLAGGED: "Its flag calls it bad.",
    STRAY_ZERO: "Zero is far from the other readings, and no other column confirms it.",
}
_CONFIRMS = 0.8  # the correlation with a sensor's zeros from which another column explains them


@dataclass
class Screening(Step):
    """Set aside what the user's review, limits and flags call bad. This holds for every method."""

    flags: list[Flag]

    @classmethod
    def fit(cls, job: Job) -> Self:
        step = cls(list(_flags_of(job)) if FLAG in job.schema.roles else [])
        step.forward(job)
        return step

    def forward(self, job: Job) -> None:
        values, summary, limits = job.table.values, job.table.summary, job.schema.limits
        bad: list[tuple[str, int, Bools]] = []
        for j, start, end in job.review.rejected:
            rows = np.arange(len(values))
            bad.append((REJECTED, j, (start <= rows) & (rows <= end)))
        for j in ((summary.low < limits[0]) | (summary.high > limits[1])).nonzero()[0].tolist():
            is_outside = (values[:, j] < limits[0, j]) | (values[:, j] > limits[1, j])
            bad.append((OUTSIDE_LIMITS, j, is_outside))
        for flag in self.flags:
            is_bad = flag.bad_rows(values, job.labels.get(job.table.columns[flag.column]))
            bad += [(FLAGGED, j, is_bad) for j in flag.sensors.tolist() if is_bad.any()]
        _set_aside(job, bad)

    def backward(self, job: Job, fills: Fills) -> Fills:
        """Mark the fills that replace a faulty reading. One that got no fill stays."""
        if job.method.faults == "keep" or job.sound is job.table:
            return fills
        is_reading, is_filled = job.is_reading(fills), fills.source != UNFILLED
        fills.source[is_reading] = len(fills.names)
        fills.names = (*fills.names, REPLACED)
        return fills.take(~is_reading | is_filled)


def _flags_of(job: Job) -> Iterator[Flag]:
    table, roles = job.table, job.schema.roles
    for flag in flags_of(table, job.labels):
        name, raised = table.columns[flag.column], table.values[:, flag.column]
        if roles[flag.column] == FLAG:
            yield flag._replace(sensors=flag.sensors[[roles[k] in KINDS for k in flag.sensors]])
            if np.isnan(flag.bad) and is_switch(name, raised) and np.nansum(raised):
                fact = f"The readings that {name!r} marks look sound, so they are used. "
                job.warnings.append(Message(fact, Option("review"), " can reject them."))


def _set_aside(job: Job, bad: list[tuple[str, int, Bools]]) -> None:
    """`bad` has a rule's name, a column and the rows that break the rule.

    Each run of bad readings is one fault, unless it was vouched for or broke an earlier rule.
    """
    faults: list[Fault] = []
    settled: dict[int, Bools] = {}
    for name, j, is_bad in bad:
        if j not in settled:
            settled[j] = job.review.vouched_rows(j, len(is_bad)) | np.isnan(job.sound.values[:, j])
        rows = np.flatnonzero(~np.isnan(job.table.values[:, j]))
        firsts, lengths = runs_of((is_bad & ~settled[j])[rows])
        runs = zip(rows[firsts].tolist(), rows[firsts + lengths - 1].tolist(), strict=True)
        faults += [Fault(j, start, end, name, True, _REASONS[name]) for start, end in runs]
        settled[j] |= is_bad
    if faults:
        job.set_aside(
            list(within_sites(faults, job.table)) if len(job.table.axis.seams) else faults
        )


def within_sites(faults: Sequence[Fault], table: Table) -> Iterator[Fault]:
    """The faults, cut where a site ends and trimmed to their readings."""
    for fault in faults:
        rows = np.arange(fault.start, fault.end + 1)
        rows = rows[~np.isnan(table.values[rows, fault.column])]
        for run in np.split(rows, np.flatnonzero(np.diff(table.axis.site_of[rows])) + 1):
            if len(run):
                yield fault._replace(start=int(run[0]), end=int(run[-1]), steps=())


def set_aside_stray_zeros(job: Job) -> None:
    """Far zeros are lost readings along a profile, and elsewhere unless they are sustained."""
    table, summary = job.table, job.table.summary
    ends_at_zero = ((summary.low == 0) | (summary.high == 0)).nonzero()[0].tolist()
    is_profile = table.axis.kind == "position" and table.axis.is_real
    far = {}
    for j in ends_at_zero if ends_at_zero and code_rule(job.method.missing).detect else ():
        role, y = job.schema.roles[j], table.values[:, j]
        if role not in KINDS or role in ("intermittent", "state"):
            continue
        is_far = has_far_zeros(np.append(y, job.schema.sample[:, j]) if job.is_later else y)
        if is_far and (is_profile or not zeros_are_a_state(y, table.ordered)):
            far[j] = y == 0
    is_witness = np.isin(job.schema.roles, [*KINDS, LABEL]) if far else np.zeros(0, bool)
    is_witness[list(far)] = False  # a logger drops all of its channels at once
    _set_aside(
        job, [(STRAY_ZERO, j, far[j]) for j in far if not _are_confirmed(job, j, is_witness)]
    )


def _are_confirmed(job: Job, j: int, is_witness: Bools) -> bool:
    """Whether another sensor moves with column j's zeros, or a state holds one value at them."""
    values = job.table.values
    values = np.vstack([values, job.schema.sample[:-2]]) if job.is_later else values
    values = values[~np.isnan(values[:, j])]
    others, is_zero = values[:, is_witness], values[:, j] == 0
    signs = np.hstack([others, (others == others[is_zero][0]) + 0 * others])
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = pd.DataFrame(signs).corrwith(pd.Series(is_zero * 1.0)).abs()
    return bool((likeness > _CONFIRMS).any())


class LastRows(NamedTuple):
    """What an older model file has in place of a detector: the fit's last rows, its `steps`, and
    for each column the `least_jump` that it took for a fault."""

    values: Floats
    at: Floats
    steps: list[LevelShift]
    least_jump: Floats


@dataclass
class Faults(Step):
    """Find what the readings themselves show to be faulty, and take steps out for the models.

    The tests depend on each column's kind, so a method that infers kinds does so here. Other
    methods have no `detector`, unless they are to replace faults. Sites that share a model are too
    short to be searched alone, so they are `chained` into one series.
    """

    detector: Detector | None = None
    chained: bool = False
    last_rows: LastRows | None = None

    @classmethod
    def fit(cls, job: Job) -> Self:
        set_aside_stray_zeros(job)
        step = cls(chained=len(job.table.axis.seams) > 0)
        if job.method.infers or job.method.faults == "replace" or job.goal == "check":
            roles, step.detector, findings = step.learn(job)
            job.schema.roles = roles if job.method.infers else job.schema.roles
            job.remarks += on_constants(job)
            _adopt(job, findings)
        return step

    def forward(self, job: Job) -> None:
        set_aside_stray_zeros(job)
        if self.detector is not None:
            readings = self._readings(job, self.detector.kinds)
            _adopt(job, self._of_sites(self.detector.find(readings, job.review, self.chained), job))

    def learn(self, job: Job) -> tuple[list[str], Detector, Findings]:
        """Each column's kind, and the faults that a column of that kind shows."""

        def search(roles: list[str]) -> tuple[Detector, Findings]:
            readings = self._readings(job, _tested_as(roles))
            detector, findings = learn_detector(readings, job.review, self.chained)
            return detector, self._of_sites(findings, job)

        table, schema = job.sound, job.schema
        roles = inferred_roles(table, schema.roles, schema.is_declared)
        detector, findings = search(roles)
        # A fault hides a kind: -77.7 among rain would make its downpours look like spikes.
        if far := [fault for fault in findings.faults if fault.name in (FAR_VALUE, FROZEN)]:
            is_known = np.ones(len(roles), bool)
            is_known[[fault.column for fault in far]] = False
            plain = np.where(is_known, roles, schema.roles).tolist()
            again = inferred_roles(without_void(table, far), plain, is_known | schema.is_declared)
            if again != roles:
                return again, *search(again)
        return roles, detector, findings

    def learn_from(self, rows: LastRows, job: Job) -> None:
        """Learn a detector from the job of an older file's last `rows`, and take it forward."""
        readings = self._readings(job, _tested_as(job.schema.roles))
        detector = learn_detector(readings, is_chain=self.chained)[0]
        # The whole record may have been rougher and wider than its last rows.
        usual, (low, high) = detector.usual, job.limits.seen
        usual.range[:, 0] = np.fmin(usual.range[:, 0], low)
        usual.range[:, 1] = np.fmax(usual.range[:, 1], high)
        sd = usual.change[:, 0].clip(max=1e300) * usual.slopes[:, 0, -1, -1].clip(0.1)
        np.maximum(usual.noise, (rows.least_jump / LEAST / sd)[:, None, None], out=usual.noise)
        findings = replace(detector, steps=rows.steps).find(readings, is_chain=self.chained)
        self.detector = replace(detector, steps=list(findings.steps))
        _adopt(job, findings)

    def expected(self, job: Job) -> tuple[Floats, Floats]:
        """What each cell of the job's table should have read, and its departure from that."""
        roles, findings = job.schema.roles, job.findings
        if findings is None:
            roles, _, findings = self.learn(job)
        table, drivers = job.sound, np.flatnonzero(job.schema.is_driver).tolist()
        sound = copy_of(without_void(table, findings.faults).values)
        for fault in (fault for fault in findings.faults if fault.name in (DRIFT, RESPONSE)):
            sound[fault.start : fault.end + 1, fault.column] = np.nan
        findings.level(sound)
        # A sensor is expected at the level that it held longest, and a short site about its mean.
        levels = table.by_row(table.site_summary.mean) if self.chained else np.zeros(sound.shape)
        sound -= levels
        if not job.is_later:
            findings.level(shifts := np.zeros(sound.shape))
            levels -= pd.DataFrame(shifts).mode().to_numpy()[0] if findings.steps else 0
        readings, learnt = Readings(sound, table.axis, _tested_as(roles), drivers=drivers), None
        if job.is_later and not self.chained:
            sample, axis = job.schema.sample[:-2], row_axis(len(job.schema.sample) - 2)
            if self.detector is not None:
                sample, axis = self.detector.sample, Axis(self.detector.sample_at, table.axis.kind)
            learnt = readings._replace(values=sample, axis=axis)
        expected, sd = expect(readings, learnt)
        expected = np.where(np.isin(roles, list(KINDS)), expected + levels, np.nan)
        departure = departures(readings._replace(values=job.table.values), expected, sd)
        is_angle = np.equal(roles, "angle")
        expected[:, is_angle] %= 360
        return expected, departure

    def _readings(self, job: Job, kinds: list[str]) -> Readings:
        table, drivers = job.sound, job.schema.is_driver.nonzero()[0].tolist()
        if not self.chained:
            return Readings(table.values, table.axis, kinds, table.ordered, drivers, table.columns)
        # Kinds that lie on fixed values would lose them in the chain, and are not searched.
        kinds = [kind if kind in ("continuous", "skewed", "counter") else "" for kind in kinds]
        return Readings(
            _as_one_series(table), row_axis(len(table.values)), kinds, names=table.columns
        )

    def _of_sites(self, findings: Findings, job: Job) -> Findings:
        """A chain's levels, units and joints mean nothing. A site that never moves is sound."""
        if not self.chained:
            return findings
        table = job.sound
        faults = within_sites(findings.faults, table)
        summary, kept = table.site_summary, []
        for fault in faults:
            place = table.axis.site_of[fault.start], fault.column
            is_at_a_joint = not fault.void and fault.start == summary.first[place]
            if summary.change[place] > 0 and not is_at_a_joint:
                y = table.values[fault.start - (not fault.void) : fault.end + 1, fault.column]
                size = max(np.diff(y[y == y]), key=abs, default=np.nan)
                kept.append(fault._replace(size=size, reason="Unlike the other sites' readings."))
        return Findings(findings.at, kept)


def _tested_as(roles: list[str]) -> list[str]:
    """A label's change can confirm a jump, as a state's does."""
    return [role if role in KINDS else State.name if role == LABEL else "" for role in roles]


def _adopt(job: Job, findings: Findings) -> None:
    job.findings = findings
    job.set_aside(findings.faults)
    if findings.steps:
        findings.level(values := copy_of(job.sound.values))
        job.levelled = job.sound.with_values(values)


def _as_one_series(table: Table) -> Floats:
    """The values at one scale, with each site starting where the one before it ended."""
    values, first, last = table.values, table.site_summary.first, table.site_summary.last
    if ((scales := scales_of(table, usual_changes(table))) != 1).any():
        values = values / table.by_row(scales)
    columns = np.arange(values.shape[1])
    opening, closing = (np.where(last < 0, 0.0, values[end, columns]) for end in (first, last))
    # Each column keeps the level of its first site, so that a counter stays above zero.
    levels = np.cumsum(closing - opening, axis=0) - closing + opening[0]
    return values + table.by_row(levels)
