"""Columns in order, such as the epochs of a fibre, make a field, which is filled along both axes.

Each gap gets two more fills: from the columns beside it, and in the turned field from the rows
beside it. They join the model's fill by their precision, with odds that validation chooses.
"""

import itertools
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastimpute.engine.job import Job, Step
from fastimpute.engine.review import BREAK, DEAD_EPOCH
from fastimpute.faults.detector import Fault
from fastimpute.kernels.adjacent import FEWEST_SAMPLES, from_adjacent_lines
from fastimpute.kernels.policy import Bools, Floats, Ints, as_array
from fastimpute.messages import Message, Option
from fastimpute.tables.fills import UNFILLED, Fills, HeldOut
from fastimpute.tables.gaps import interpolated, spans_of
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.order import FEWEST_IN_FIELD

SOURCE = "field"
_ODDS = (0.03, 0.1, 0.3, 1.0, 3.0)  # that validation tries for each axis
_UNVALIDATED = np.array([0.3, 0.3, 1.0])
_MOST_PRECISION = 12.0  # times the model's: a variance from a few readings may be far too small
_TAILS = 50.0  # degrees of freedom of the errors in validation, so that no wild one decides
_MOST_HIDDEN = 4000  # readings that validation uses
_NEAREST_COLUMNS, _NEAREST_ROWS = 12, 25  # that show how well a lost column can be filled
_FEWEST_DEAD, _WILD_STEP, _SELDOM = 10, 8.0, 0.3  # steps; usual steps; the share that is level
_SAME_PLACE = 0.02  # of the positions, within which epochs have one break


class Field(NamedTuple):
    """Some `columns` of a table in their order, with `values` whose rows lie `at`."""

    values: Floats
    at: Floats
    across: Floats
    columns: Ints

    @classmethod
    def of(cls, job: Job) -> "Field | None":
        """None if the job's table is no field."""
        if (across := job.schema.field) is None:
            return None
        columns, table = np.argsort(across)[: np.count_nonzero(~np.isnan(across))], job.sound
        if np.count_nonzero(job.schema.readings[columns]) < FEWEST_IN_FIELD:
            return None
        return cls(table.values.take(columns, axis=1), table.axis.at, across[columns], columns)

    def places(self, columns: Ints, width: int) -> Ints:
        """Where columns of the table are here, or -1."""
        places = np.full(width, -1)
        places[self.columns] = np.arange(len(self.columns))
        return places[columns]

    def fills(self, rows: Ints, places: Ints) -> Floats:
        """Means, variances and shares explained (3, axes, cells) of some gaps, or NaN."""
        sides = self.values, as_array(self.values.T)
        axes, cells = (as_array(self.at), self.across), (rows, places)
        ends = [_ends(sides[0], rows, places), _ends(sides[1], places, rows)]
        found = np.full((3, 2, len(rows)), np.nan)
        for k, other in ((0, 1), (1, 0)):
            (before, after), beside = ends[k], ends[other]
            usable = (ends[k].max(axis=0) >= 0) & (beside.max(axis=0) >= 0)
            gap = np.where(before < 0, after, before), np.where(after < 0, before, after)
            listed = np.column_stack([cells[other], cells[k], *gap, *beside])[usable]
            dense, out = as_array(interpolated(sides[k], axes[k]).T), as_array(found[:, k, usable])
            from_adjacent_lines(sides[other], dense, axes[k], axes[other], listed, out)
            found[:, k, usable] = out
        return found


def _ends(values: Floats, rows: Ints, columns: Ints) -> Ints:
    """The rows (2, cells) of the readings before and after some gaps."""
    spans, width = spans_of(values), values.shape[1]
    cells = np.searchsorted(spans.rows * width + spans.columns, rows * width + columns)
    return np.array([spans.before[cells], spans.after[cells]])


def _offers(values: Floats, sd: Floats, found: Floats, most: Any = _MOST_PRECISION) -> Floats:
    """How far each axis would move the model's fills, its variance, and its relative precision.

    The model has the line along the rows already, so that fill counts by what it explains beyond.
    """
    means, variances, explained = found
    precision = np.minimum(sd**2 / (variances + 1e-300), most)
    precision[0] *= explained[0]
    return np.nan_to_num([means - values, variances, precision])


def _joined(sd: Floats, offers: Floats, odds: Floats) -> tuple[Floats, Floats, Floats]:
    """The move of each fill, its new SD, which covers any disagreement, and the model's share."""
    moves, variances, precision = offers
    weights = odds.reshape(2, -1) * precision
    kept = 1 / (1 + weights.sum(axis=0))
    move = kept * (weights * moves).sum(axis=0)
    variance = sd**2 + move**2 + (weights * (variances + (moves - move) ** 2)).sum(axis=0)
    return move, np.sqrt(kept * variance), kept


def weigh_axes(job: Job, held_out: HeldOut) -> Floats | None:
    """The odds of the two axes against the model, and the factor that calibrates the joint SD."""
    if (field := Field.of(job)) is None:
        return None
    table = job.standard
    rows, plain, values, sd = held_out
    # Each column lists its hidden rows fold by fold, and a fold is hidden alone.
    is_first = np.diff(plain, prepend=-1) != 0
    folds = np.cumsum(is_first | (np.diff(rows, prepend=-1) <= 0))
    folds -= np.maximum.accumulate(folds * is_first)
    places = field.places(table.origin[plain], len(job.kinds))
    is_plain = np.array([not kind.encoded for kind in job.kinds])[table.origin[plain]]
    is_used = (
        (places >= 0) & is_plain & (np.arange(len(rows)) % (len(rows) // _MOST_HIDDEN + 1) == 0)
    )
    found = np.full((3, 2, len(rows)), np.nan)
    for fold in np.unique(folds[is_used]):
        hidden, cells = (folds == fold) & (places >= 0), (folds == fold) & is_used
        gappy = field._replace(values=field.values.copy())
        gappy.values[rows[hidden], places[hidden]] = np.nan
        found[..., cells] = gappy.fills(rows[cells], places[cells])
    found[0] -= field.values[rows, places]
    found /= table.scale[plain] ** np.array([1, 2, 0])[:, None, None]
    is_used = np.isfinite(found[0]).any(axis=0)
    if np.count_nonzero(is_used) < 10 * len(_ODDS):
        return None
    errors, sd = (values - table.values[rows, plain])[is_used], sd[is_used]
    offers, unit = _offers(errors, sd, found[..., is_used]), sd**2 + np.mean(sd**2) + 1e-300

    def loss(odds: Floats) -> float:
        return float(np.log1p((errors + _joined(sd, offers, odds)[0]) ** 2 / (_TAILS * unit)).sum())

    odds = min(np.array(list(itertools.product(_ODDS, _ODDS))), key=loss)
    move, joint, _ = _joined(sd, offers, odds)
    scores = np.abs([errors + move, errors]) / (np.array([joint, sd]) + 1e-150)
    ours, model = np.quantile(scores, 0.95, axis=1) + 1e-9
    return np.append(odds, ours / model)


def _dead_from(epochs: Floats, known: Floats) -> Ints:
    """For each of the `epochs` (epochs, positions), the position from which it is level or wild.

    Wild steps are as large as the whole profile varies, and far larger than those of the calmer
    quarter of the `known` epochs. Level ones count only if those epochs seldom have any.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of blank epochs
        steps = np.abs(np.diff(known))
        traits = np.nanmean(steps, 1), np.nanstd(known, 1), np.nanmean((steps == 0) + 0 * steps, 1)
        usual_step, spread, level_share = np.nanquantile(traits, 0.25, axis=1)
    steps = np.abs(np.diff(epochs))
    is_wild = steps > max(spread / 2, _WILD_STEP * usual_step)
    is_dead = is_wild | (steps == 0) & (level_share < _SELDOM)
    scores = np.where(is_dead, 1, -2 * ~np.isnan(steps))[:, ::-1].cumsum(axis=1)
    first = steps.shape[1] - 1 - scores.argmax(axis=1)
    first += is_wild[np.arange(len(first)), first]  # a wild step leaves a sound reading
    return np.where(scores.max(axis=1) >= _FEWEST_DEAD, first, epochs.shape[1])


@dataclass
class DeadEpochs(Step):
    """Set aside the epochs that carry no signal, wholly or past a break. Those that follow each
    other are one fault, which lies in all of its columns and is vouched for as a whole."""

    def forward(self, job: Job) -> None:
        if (field := Field.of(job)) is None:
            return
        by_row = job.schema.axis_kind == "time"
        epochs = known = field.values if by_row else field.values.T
        if by_row and job.is_later:
            known = job.schema.sample[:-2, field.columns]
        width, faults = epochs.shape[1], []
        for side in (1, -1) if width > _FEWEST_DEAD else ():
            first = _dead_from(epochs[:, ::side], known[:, ::side])
            is_whole = first <= _SAME_PLACE * width + 1
            is_dead = (first < width) & ~(is_whole & (side < 0))
            # Strain is often given relative to the first epoch.
            is_dead[0] &= job.is_later or np.nan_to_num(epochs[0]).any()
            first[is_whole] = 0
            read = np.flatnonzero(~np.isnan(epochs).all(axis=1))
            moves = np.abs(np.diff(first[read])) > _SAME_PLACE * width
            for run in np.split(read, np.flatnonzero(moves | np.diff(is_dead[read])) + 1):
                if len(run) and is_dead[run[0]]:
                    positions = np.sort(np.arange(width)[::side][first[run].min() :])
                    rows, places = (run, positions) if by_row else (positions, run)
                    name = DEAD_EPOCH if is_whole[run[0]] else BREAK
                    faults += _one_fault(job, name, rows[0], rows[-1], field.columns[places])
        if faults:
            job.set_aside(faults)


def _one_fault(job: Job, name: str, start: int, end: int, columns: Ints) -> list[Fault]:
    if any(
        j in columns and first <= end and last >= start for j, first, last in job.review.vouched
    ):
        return []
    ends = " to ".join(dict.fromkeys(str(job.schema.columns[j]) for j in columns[[0, -1]]))
    reason = f"Level or wild at {ends}, where the other epochs have a profile."
    return [Fault(j, int(start), int(end), name, True, reason) for j in columns.tolist()]


@dataclass
class BothAxes(Step):
    """Join the fills along the two axes of a field to the model's, and fill its lost columns."""

    def backward(self, job: Job, fills: Fills) -> Fills:
        if not len(fills.rows) or (field := Field.of(job)) is None:
            return fills
        fills.sd = np.full(len(fills.rows), np.nan) if fills.sd is None else fills.sd
        places = field.places(fills.columns, len(job.kinds))
        fills.names = (*fills.names, SOURCE)
        fewest = min(FEWEST_SAMPLES, job.schema.readings.max() / 4)
        is_lost = job.schema.readings[field.columns] < fewest
        is_joined = (places >= 0) & ~is_lost[places] & (fills.sd > 0)
        if job.findings:  # no line joins the ends of a gap at the edge of a far burst
            doubt = job.findings.restore(fills.rows, fills.columns, fills.values)[1]
            summary = job.levelled.summary
            is_joined &= doubt <= (summary.high - summary.low)[fills.columns] ** 2
        cells = np.flatnonzero(is_joined)
        _join(job, fills, cells, field.fills(fills.rows[cells], places[cells]))
        if is_lost.any():
            _fill_lost(job, fills, field, fills.rows, places, is_lost)
        # A frame that lies on its side has its lost epochs in rows.
        is_lost = np.count_nonzero(~np.isnan(field.values), axis=1) < fewest
        is_wide = FEWEST_IN_FIELD + is_lost.sum() <= len(field.at) < len(field.across)
        if is_wide and is_lost.any() and not job.is_later:
            turned = Field(field.values.T, field.across, field.at, field.columns)
            _fill_lost(job, fills, turned, places, np.where(places < 0, -1, fills.rows), is_lost)
        noun = job.schema.column_noun
        fact = f"The columns are taken for {noun}s in order, so gaps are filled across them too. "
        job.remarks.append(Message(fact, "Pass ", Option("field", False), " if they are not."))
        return fills


def is_enclosed(job: Job) -> Bools:
    """The columns of a field that were never read, but lie between some that were."""
    across, is_read = np.asarray(job.schema.field), job.schema.readings > 0
    return ~is_read & (across > np.nanmin(across[is_read])) & (across < np.nanmax(across[is_read]))


def _join(job: Job, fills: Fills, cells: Ints, found: Floats) -> None:
    assert fills.sd is not None
    weights = _UNVALIDATED if job.field_weights is None else job.field_weights
    values, sd = fills.values[cells], fills.sd[cells].astype(float)
    # Validation hides nothing like a break, so past a column's ends precision alone decides.
    rows, columns, ends = fills.rows[cells], fills.columns[cells], job.sound.site_summary
    is_past = np.maximum(ends.first[0, columns] - rows, rows - ends.last[0, columns]) > 1
    offers = _offers(values, sd, found, np.where(is_past, 1e6, _MOST_PRECISION))
    move, joint, kept = _joined(sd, offers, np.where(is_past, 1.0, weights[:2, None]))
    # Only one axis knows the history of what was lost, and the other may be far calmer. So the
    # wider SD holds, and it moves halfway toward the model's if that is wider still.
    widest = np.maximum(joint, np.sqrt(offers[1].max(axis=0)))
    joint = np.where(is_past, np.sqrt(widest * np.maximum(widest, sd)), joint)
    growth = np.where(kept < 1, weights[2] * joint / sd, 1)
    for part in fills.arrays(("lower", "upper", "draws")).values():
        part[..., cells] = values + move + growth * (part[..., cells] - values)
    fills.sd[cells] *= growth
    fills.values[cells] += move
    fills.source[cells[kept < 0.5]] = len(fills.names) - 1


def _line_across(values: Floats, across: Floats, left: Ints, j: Ints, right: Ints) -> Floats:
    """The line between two columns, which may be the same, at columns j."""
    share = (across[j] - across[left]) / np.where(
        left == right, np.inf, across[right] - across[left]
    )
    return np.asarray(values[:, left] + share * (values[:, right] - values[:, left]))


def _fill_lost(
    job: Job, fills: Fills, field: Field, rows: Ints, places: Ints, is_lost: Bools
) -> None:
    """A line between the columns on both sides, which errs as it does for the columns nearby."""
    from scipy.ndimage import uniform_filter1d
    from scipy.special import stdtrit

    assert fills.sd is not None
    level, across, known = job.method.level, field.across, np.flatnonzero(~is_lost)
    values, variances = field.values.copy(), np.zeros(field.values.shape)
    cells = np.flatnonzero(places >= 0)
    values[rows[cells], places[cells]] = fills.values[cells]
    variances[rows[cells], places[cells]] = fills.sd[cells] ** 2
    if job.method.faults == "keep":  # so that readings which were set aside got no fill
        values[:, known] = interpolated(values[:, known], field.at)
    for j in np.flatnonzero(is_lost)[:, None]:
        k = np.searchsorted(known, j)
        left, right = known[np.maximum(k - 1, 0)], known[np.minimum(k, len(known) - 1)]
        # Columns that were read stand in, as far from their ends as the record has room for.
        room = max(len(known) // 3, 1)
        back, ahead = (j - left).clip(-room, room), (right - j).clip(-room, room)
        tried = np.arange(max(back[0], 0), len(known) - max(ahead[0], 0))
        tried = tried[np.argsort(np.abs(known[tried] - j), kind="stable")[:_NEAREST_COLUMNS]]
        starts, tried, ends = known[tried - back], known[tried], known[tried + ahead]
        errors = values[:, tried] - _line_across(values, across, starts, tried, ends)
        squares = (errors**2 + uniform_filter1d(errors**2, _NEAREST_ROWS, axis=0).clip(0)) / 2
        # Erratic columns come in spells, so those on both sides count alone if they err more.
        squares = np.maximum(squares.mean(axis=1), squares[:, :2].mean(axis=1))
        reach = np.abs(across[[left, right]] - across[j]).mean()
        reach /= np.abs(across[[starts, ends]] - across[tried]).mean()
        unread = _line_across(variances, across, left, j, right)[:, 0]
        cells = np.flatnonzero(places == j)
        sd = np.sqrt(squares * max(reach, 1) ** 2 + unread)[rows[cells]]
        sd *= stdtrit(len(tried), (1 + level) / 2) / normal_quantile(level)
        line = _line_across(values, across, left, j, right)[rows[cells], 0]
        fills.fall_back(cells, line, sd, level)
        fills.source[cells] = np.where(np.isnan(sd), UNFILLED, len(fills.names) - 1)
        if fills.draws is not None:  # the whole column errs together
            rng = np.random.default_rng([job.errors.seed if job.errors else 0, job.batch, j[0]])
            fills.draws[:, cells] += sd * rng.standard_normal((len(fills.draws), 1))
