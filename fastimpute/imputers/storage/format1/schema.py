"""The schema of a format-1 file. It knew no kinds, so each sensor is continuous."""

import numpy as np

from fastimpute.imputers.storage.states import plain_fields
from fastimpute.imputers.storage.values import Fields
from fastimpute.kernels.cell_rules import ColumnLimits
from fastimpute.kernels.columns import ColumnSummary
from fastimpute.kernels.policy import Floats
from fastimpute.kinds.metadata import LABEL, TIME
from fastimpute.kinds.relations import Relations
from fastimpute.tables.limits import Limits, declared_limits, learn_limits


def _in_units(old: Fields, standard: Floats) -> Floats:
    """Rows of the method's columns as rows of the user's, with NaN in the other columns."""
    used, values = old["used"], np.full((len(standard), len(old["columns"])), np.nan)
    center = np.nan_to_num(old["center"][used])
    plain = center + old["scale"][used] * standard
    values[:, used] = np.where(np.abs(plain) < 1e-12 * np.abs(center), 0, plain)
    return values


def _summary(old: Fields, auto: Fields | None) -> ColumnSummary:
    """The file has no count of readings, so that is judged from the sample of rows."""
    sample, (low, high) = old["history"][:-2], old["history"][-2:]
    rows = old["variogram"]["lags"][-1] / old["step"]
    readings = np.maximum(np.round(rows * np.mean(sample == sample, axis=0)), low == low)
    mean, sd = old["center"].copy(), np.where(high > low, old["scale"], high - low)
    if auto:  # it measured its columns again without their faults
        used, screen = old["used"], auto["screen"]
        readings[used] = auto["readings"]
        mean[used] += old["scale"][used] * screen["center"]
        sd[used] *= screen["scale"]
        sound = _in_units(old, np.array([auto["limits"]["low"], auto["limits"]["high"]]))
        ends = old["history"][-2:]
        low, high = np.where(np.abs(sound - ends) > 1e-9 * sd, sound, ends)
    return ColumnSummary(readings, low, high, mean, sd, np.zeros(len(sd), np.int64))


def _limits(
    old: Fields, summary: ColumnSummary, limits: Limits, ordered: bool, auto: Fields | None
) -> ColumnLimits:
    declared = declared_limits(limits, old["columns"], old["is_number"])
    learnt = learn_limits(old["history"][:-2], summary, declared, old["is_number"], ordered)
    if auto:  # it saw where the readings of the whole table piled up
        ends = _in_units(old, np.array([auto["limits"]["floor"], auto["limits"]["ceiling"]]))
        piled = (np.abs(ends - learnt.seen) < 1e-9 * summary.sd) & old["is_number"]
        learnt.inferred[piled], learnt.firm[piled] = learnt.seen[piled], True
    return learnt


def _encoding(old: Fields, summary: ColumnSummary) -> Fields:
    used, is_number = old["used"], old["is_number"]
    center, scale = (
        np.where(is_number, summary.mean, 0)[used],
        np.where(is_number, summary.sd, 1)[used],
    )
    n_labels = [len(old["labels"].get(old["columns"][j], ())) for j in used]
    gamma = old["variogram"]["gamma"][:, used] * (old["scale"][used] / scale) ** 2
    return Fields(
        origin=used,
        center=center,
        scale=scale,
        slope=np.ones(len(used)),
        n_labels=np.array(n_labels, np.int64),
        last=(old["last"][used] - center) / scale,
        last_at=old["last_at"][used],
        variogram=Fields(lags=old["variogram"]["lags"], gamma=np.ascontiguousarray(gamma)),
    )


def migrate_schema(old: Fields, limits: Limits, ordered: bool, auto: Fields | None) -> Fields:
    """`auto` is the model of that method, in format 1."""
    summary, count = _summary(old, auto), len(old["columns"])
    kept = "columns named labels is_number is_driver history last last_at axis_kind step end"
    return Fields(
        {name: old[name] for name in kept.split()},
        is_declared=np.zeros(count, bool),
        roles=[
            "continuous" if is_number else LABEL if name in old["labels"] else TIME
            for name, is_number in zip(old["columns"], old["is_number"], strict=True)
        ],
        kinds=[Fields(name="continuous", version=1, state=Fields())] * count,
        spread=summary.sd,
        readings=summary.readings,
        rows_since=np.round((old["end"] - old["last_at"]) / old["step"]).astype(np.int64),
        limits=plain_fields(_limits(old, summary, limits, ordered, auto)),
        relations=plain_fields(Relations.none(count)),
        encoding=_encoding(old, summary),
        zone="",
        ordered=ordered,
    )
