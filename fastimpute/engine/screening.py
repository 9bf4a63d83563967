"""Which readings may steer a fill: all but those that a rule or a test for faults sets aside."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastimpute.engine.review import Review
from fastimpute.faults.detector import Detector, Fault, Findings, Period, Readings, learn_detector
from fastimpute.faults.failures import FAR_VALUE
from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.metadata import FLAG, LABEL, bad_number, flag_columns, is_bad_word
from fastimpute.kinds.recognition import KINDS, Kinds, recognise_kinds
from fastimpute.kinds.state import State
from fastimpute.tables.codes import has_far_zeros, zeros_are_a_state
from fastimpute.tables.intake import Intake

OUTSIDE_LIMITS, FLAGGED, STRAY_ZERO, REJECTED = (
    "outside limits",
    "flagged",
    "stray zero",
    "rejected",
)


class Flag(NamedTuple):
    """A flag `column`, the `sensors` that it speaks for, and its number for a `bad` reading."""

    column: Annotated[int, "0 <= . < given"]
    sensors: Annotated[Ints, "_", "0 <= . < given"]
    bad: float

    def bad_rows(self, values: Floats, labels: list[Any] | None) -> Bools:
        flags = values[:, self.column]
        if labels is None:
            return np.asarray(flags == self.bad)
        return np.isin(flags, [k for k, label in enumerate(labels) if self.condemns(label)])

    def condemns(self, flag: Any) -> bool:
        return is_bad_word(flag) if isinstance(flag, str) else bool(flag == self.bad)


def learn_flags(intake: Intake, roles: list[str]) -> list[Flag]:
    if FLAG not in roles:
        return []
    container, flags = intake.container, []
    for j, sensors in flag_columns(container.columns, intake.axis.is_real).items():
        name, numbers = container.columns[j], intake.values[:, j]
        if (labels := container.labels.get(name)) is not None:
            known = [float(x) if isinstance(x, int | float | np.bool_) else np.nan for x in labels]
            numbers = np.take(known, numbers[~np.isnan(numbers)].astype(np.int64))
        if roles[j] == FLAG:
            spoken_for = np.array([k for k in sensors if roles[k] in KINDS], np.int64)
            flags.append(Flag(j, spoken_for, bad_number(name, numbers)))
    return flags


@dataclass
class Screened:
    """`readings` are the intake's values without the void ones, and `levelled` without steps too.

    Each is the array before it, where there was nothing to take out.
    """

    readings: Floats
    levelled: Floats
    faults: list[Fault]
    vouched: Sequence[Period] = ()
    findings: Findings | None = None

    def for_detector(self, intake: Intake, roles: list[str]) -> Readings:
        """A label's change can confirm a jump, as a state's does."""
        kinds = [role if role in KINDS else State.name if role == LABEL else "" for role in roles]
        return Readings(self.readings, intake.axis, kinds, intake.ordered)

    def with_findings(self, findings: Findings) -> "Screened":
        readings = levelled = without_void(self.readings, findings.faults)
        if findings.steps:
            findings.level(levelled := copy_of(readings))
        return Screened(
            readings, levelled, sorted(self.faults + findings.faults), self.vouched, findings
        )


class Survey(NamedTuple):
    """A table at `fit`: what each column is, its declared limits, and which readings are sound."""

    intake: Intake
    screened: Screened
    roles: list[str]
    is_declared: Bools
    limits: Floats
    flags: list[Flag]
    detector: Detector | None


def detect_faults(
    intake: Intake, screened: Screened, kinds: Kinds
) -> tuple[list[str], Detector, Findings]:
    """Each column's kind, and the faults that a column of that kind shows."""
    roles = recognise_kinds(intake, kinds, values=screened.readings)
    detector, findings = learn_detector(screened.for_detector(intake, roles), screened.vouched)
    # A far value hides a kind: -77.7 among rain would make its downpours look like spikes.
    if far := [fault for fault in findings.faults if fault.name == FAR_VALUE]:
        again = recognise_kinds(intake, kinds, values=without_void(screened.readings, far))
        if again != roles:
            return again, *learn_detector(screened.for_detector(intake, again), screened.vouched)
    return roles, detector, findings


def without_void(values: Floats, faults: list[Fault]) -> Floats:
    if void := [fault for fault in faults if fault.void]:
        values = copy_of(values)
    for fault in void:
        values[fault.start : fault.end + 1, fault.column] = np.nan
    return values


def _runs(name: str, j: int, y: Floats, is_bad: Bools) -> Iterator[Fault]:
    """One fault for each run of bad readings, whatever gaps lie among them."""
    rows = np.flatnonzero(~np.isnan(y))
    edges = np.flatnonzero(np.diff(is_bad[rows], prepend=False, append=False))
    for start, end in zip(rows[edges[::2]].tolist(), rows[edges[1::2] - 1].tolist(), strict=True):
        yield Fault(j, start, end, name, True)


def may_stray(roles: Sequence[str]) -> Bools:
    """Zero is a reading wherever it is known to be a state."""
    return np.array([role in KINDS and role not in ("intermittent", "state") for role in roles])


def _are_stray_zeros(y: Floats, intake: Intake, earlier: Floats) -> bool:
    """Far zeros are lost readings along a profile, and elsewhere unless they are sustained."""
    along_a_line = intake.axis.kind == "position" and intake.axis.is_real
    if not has_far_zeros(np.append(y, earlier)):
        return False
    return along_a_line or not zeros_are_a_state(y, intake.ordered)


def by_rules(
    intake: Intake,
    limits: Floats,
    flags: list[Flag],
    review: Review,
    roles: Sequence[str],
    find_zeros: bool,
    history: Floats | None = None,
) -> Screened:
    """Set aside what the user's review, limits and flags call bad, and stray zeros.

    These rules hold for every method."""
    values, summary, container = intake.values, intake.summary, intake.container
    bad: list[tuple[str, int, Bools]] = []
    for j, start, end in review.rejected:
        bad.append((REJECTED, j, np.isin(np.arange(len(values)), np.arange(start, end + 1))))
    for j in ((summary.low < limits[0]) | (summary.high > limits[1])).nonzero()[0].tolist():
        bad.append(
            (OUTSIDE_LIMITS, j, (values[:, j] < limits[0, j]) | (values[:, j] > limits[1, j]))
        )
    for flag in flags:
        rows = flag.bad_rows(values, container.labels.get(intake.columns[flag.column]))
        bad += [(FLAGGED, j, rows) for j in flag.sensors.tolist() if rows.any()]
    ends_at_zero = ((summary.low == 0) | (summary.high == 0)) & (summary.high >= summary.low)
    for j in (
        (may_stray(roles) & ends_at_zero).nonzero()[0] if find_zeros and ends_at_zero.any() else ()
    ):
        if _are_stray_zeros(
            values[:, j], intake, np.empty(0) if history is None else history[:, j]
        ):
            bad.append((STRAY_ZERO, int(j), values[:, j] == 0))
    faults: list[Fault] = []
    taken: dict[int, Bools] = {}
    for name, j, rows in bad:
        rows = rows & ~taken.setdefault(j, review.vouched_rows(j, len(values)))
        faults += _runs(name, j, values[:, j], rows)
        taken[j] = taken[j] | rows
    readings = without_void(values, faults)
    return Screened(readings, readings, sorted(faults), review.vouched)
