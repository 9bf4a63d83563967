"""The result of a fill."""

import copy
from functools import cached_property, partial
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from fastimpute.engine.encoding import Encoding
from fastimpute.engine.field import Field
from fastimpute.engine.instruments import declared_statistic
from fastimpute.engine.job import Job, sensor_jobs
from fastimpute.engine.notes import on_skipped_rows
from fastimpute.engine.pipeline import Pipeline
from fastimpute.engine.review import FOLLOWED, LISTED, REPLACED, SET_ASIDE, fault_frame
from fastimpute.engine.screening import Faults
from fastimpute.engine.totals import Totals, totals_of, unbroken
from fastimpute.faults.detector import Fault
from fastimpute.kernels.columns import copy_of
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.threads import over_rows
from fastimpute.kinds.base import Continuous
from fastimpute.kinds.recognition import KINDS
from fastimpute.tables.fills import FALLBACK, OBSERVED, UNFILLED, WEAK, Fills
from fastimpute.tables.intake import Intake
from fastimpute.tables.text import BELOW

# The arrays of `Fills` that have another name in `cells`.
_IN_CELLS = {"values": "value", "draws": "value", "sd": "expected_error"}


def _said_of_columns(job: Job, pipeline: Pipeline, has_faults: bool) -> pd.DataFrame:
    """A row for each column of such a job: its kind, what the method says, and its faults."""
    encoding, estimate, said = pipeline.step(Encoding), job.estimate, dict(job.estimate.per_column)
    if estimate.usual_sd is not None:
        said = {"expected_error": estimate.usual_sd * encoding.scale * encoding.slope, **said}
    by_method = pd.DataFrame(said, encoding.origin)
    roles = [Continuous.name if j in job.lifted else r for j, r in enumerate(job.schema.roles)]
    frame = pd.DataFrame({"kind": roles}).join(by_method[~by_method.index.duplicated()])
    for name in ("spike", "step") if has_faults and not pipeline.step(Faults).chained else ():
        counts = np.zeros(len(roles), np.int64)
        for fault in (fault for fault in job.faults if fault.name == name):
            counts[fault.column] += fault.end - fault.start + 1 if fault.void else 1
        frame[f"{name}s"] = counts
    return frame


class Imputation:
    """A filled table, with bounds and the source of every cell.

    `filled`, `lower`, `upper` and `source` have the type, shape and labels of the input.
    All but `filled` are built when first read. With several sites, `cells` and `faults`
    have a column `site`, `sensors` sums over the sites, and `sites` does not.

    Attributes
    ----------
    filled : the table with its gaps filled
    method : the method's name
    level : the share of true values that the bounds should cover; None without bounds
    """

    _made: Fills | None = None  # by the pipeline, if some of its fills were overruled

    def __init__(self, intake: Intake, job: Job, pipeline: Pipeline, fills: Fills) -> None:
        self._intake, self._job, self._pipeline, self._fills = intake, job, pipeline, fills
        for part in (job, *sensor_jobs(job)):
            part.shelve_sound()
        self.method = job.method.name
        self.level = None if fills.lower is None else job.method.level
        self.filled = intake.container.restore(self._dense(fills.values))

    def _dense(self, values: np.ndarray, elsewhere: np.ndarray | None = None) -> np.ndarray:
        """The readings, or what is to stand `elsewhere`, and a value for each fill, as given."""
        whole = copy_of(self._intake.table.values) if elsewhere is None else elsewhere
        fills = self._fills

        def place(cells: slice) -> None:
            whole[fills.rows[cells], fills.columns[cells]] = values[cells]

        over_rows(place, values.shape)
        return self._intake.as_given(whole)

    def _places(self) -> np.ndarray:
        """Each given cell's place among the fills, or -1."""
        nowhere = np.full(self._intake.table.values.shape, -1)
        return self._dense(np.arange(len(self._fills.rows)), nowhere)

    def _bound(self, values: Floats | None, side: int) -> Any:
        if values is None:
            return None
        container, dense = self._intake.container, self._dense(values)
        rows, columns, limits, sides = container.censored
        open_end = np.where((sides == BELOW) & (limits > 0), 0, side * np.inf)
        dense[rows, columns] = np.where(sides == side, open_end, limits)
        return container.restore(dense, numbers_only=True)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the fills should know, a sentence each."""
        job = self._job
        skipped = [note for part in sensor_jobs(job) for note in on_skipped_rows(part.table.axis)]
        return tuple(dict.fromkeys([*job.warnings, *job.remarks, *skipped]))

    @cached_property
    def lower(self) -> Any:
        """Lower bounds, equal to the reading where there is one; None if the method has none."""
        return self._bound(self._fills.lower, -1)

    @cached_property
    def upper(self) -> Any:
        """Upper bounds, equal to the reading where there is one; None if the method has none."""
        return self._bound(self._fills.upper, 1)

    @cached_property
    def imputations(self) -> list[Any] | None:
        """The completed tables of a multiple imputation; None unless it was asked for."""
        if self._fills.no_draws:
            raise ValueError(self._fills.no_draws)
        draws, container = self._fills.draws, self._intake.container
        return None if draws is None else [container.restore(self._dense(draw)) for draw in draws]

    @cached_property
    def faults(self) -> pd.DataFrame:
        """One row per fault: its `sensor`, `start`, `end`, the `fault`, the `action` taken, its
        `size` in the sensor's units, and the `reason` for doubting it."""
        void = REPLACED if self._job.method.faults == "replace" else SET_ASIDE
        heeded, unheeded = self._job.faults, self._tested[1]
        actions = [void if fault.void else FOLLOWED for fault in heeded] + [LISTED] * len(unheeded)
        return fault_frame([*heeded, *unheeded], actions, self._intake, self._job.method.review)

    @cached_property
    def _tested(self) -> tuple[list[str] | None, list[Fault]]:
        """The kinds and the faults, for a method that did not look for them."""
        job, faults = self._job, []
        if not job.parts and job.findings is None:
            roles, _, findings = self._pipeline.step(Faults).learn(job)
            return roles, findings.faults
        for part in (part for part in job.parts if part.job.findings is None):
            findings = part.pipeline.step(Faults).learn(part.job)[2]
            faults += part.in_the_table(findings.faults, job.table)
        return None, faults

    @cached_property
    def _expectation(self) -> Floats:
        """The expected values and the departures (2, rows, columns), as the table was given."""
        job = self._job
        both = np.full((2, *job.table.values.shape), np.nan)
        if not job.parts:
            both[:] = self._pipeline.step(Faults).expected(job)
        for layout, part, pipeline in job.parts:
            rows, columns = layout.cells(*np.indices(layout.values.shape).reshape(2, -1))
            of_part = np.reshape(pipeline.step(Faults).expected(part), (2, -1))
            both[:, rows[rows >= 0], columns[rows >= 0]] = of_part[:, rows >= 0]
        return np.array([self._intake.as_given(values) for values in both])

    @cached_property
    def expected(self) -> Any:
        """Like `filled`: what the other sensors, the drivers, the states and the season say of
        each cell. The reading itself has no part in it, whatever the method."""
        return self._intake.container.restore(self._expectation[0], numbers_only=True)

    @cached_property
    def departure(self) -> Any:
        """Each reading less `expected`, in SDs of that difference; NaN in the gaps."""
        return self._intake.container.restore(self._expectation[1], numbers_only=True)

    @cached_property
    def row_labels(self) -> tuple[pd.Index, pd.Index | None]:
        """Each row's stamp and, if there are several, its site, as `faults` names them."""
        if (sites := self._intake.sites) is None:
            return self._intake.container.stamps, None
        return sites.stamps, sites.keys.to_flat_index()[sites.codes]

    @cached_property
    def _source_codes(self) -> np.ndarray:
        intake, source = self._intake, self._fills.source
        codes = self._dense(source, np.full(intake.table.values.shape, OBSERVED, np.int8))
        if intake.rows is not None:  # a gap closed by another row with the same stamp
            codes[(codes == OBSERVED) & np.isnan(intake.container.values)] = FALLBACK
        for column, absent in intake.container.inert.items():
            codes[absent, column] = UNFILLED
        return codes

    @cached_property
    def source(self) -> Any:
        """Per cell: "observed", "unfilled", "fallback", "replaced" or the name of the model."""
        return self._intake.container.restore_names(self._source_codes, self._fills.names)

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """One row per column: its kind, the cells observed, filled, by fallback and left, and what
        the method says of it. `filled` includes `fallback`."""
        codes, intake, fills = self._source_codes, self._intake, self._fills
        counts = {name: marks.sum(axis=0) for name, marks in _fates(codes).items()}
        said = self._per_column()
        if fills.sd is not None and "expected_error" in said:
            _add_errors(said, fills, fills.columns, self._job.schema.spread)
            if intake.sites:  # weak at most of the sites
                is_weak = self._per_site["weak"].groupby(level=1).mean() > 0.5
                said["weak"] = is_weak.reindex(said.index, fill_value=False)
        said = said if intake.places is None else said.set_axis(intake.places)
        names = pd.Index(intake.container.columns, name="column", tupleize_cols=False)
        return pd.DataFrame(counts).join(said).set_axis(names)

    def _per_column(self) -> pd.DataFrame:
        if not self._job.parts:
            return _said_of_columns(self._job, self._pipeline, bool(self._job.faults))
        said = pd.DataFrame({"kind": self._job.schema.roles})
        by_column = self._per_site.groupby(level=1)
        said.update(by_column["kind"].agg(lambda kinds: kinds.mode().iloc[0]))
        if "expected_error" in self._per_site:
            squares = self._per_site["expected_error"] ** 2
            said["expected_error"] = np.sqrt(squares.groupby(level=1).mean())
        return said

    @cached_property
    def _per_site(self) -> pd.DataFrame:
        """As `sites`, by the numbers of the sites and columns."""
        frames, table, fills = [], self._intake.table, self._fills
        for layout, job, pipeline in self._job.parts:
            index = pd.MultiIndex.from_product([layout.sites, layout.used])
            said = _said_of_columns(job, pipeline, bool(self._job.faults))
            said = said.iloc[np.arange(len(index)) % len(said)].set_axis(index)
            frames.append(said[np.repeat(layout.sites >= 0, len(layout.used))])
        said, shape = pd.concat(frames).sort_index(), (len(table.starts) - 1, len(table.columns))
        sites, columns = (said.index.get_level_values(k).to_numpy() for k in (0, 1))
        places = np.full(shape, len(said))
        places[sites, columns] = np.arange(len(said))
        places = places[table.axis.site_of[fills.rows], fills.columns]
        counts = {
            name: np.bincount(places[marks], minlength=len(said) + 1)[:-1]
            for name, marks in _fates(fills.source).items()
        }
        counts["observed"] = np.diff(table.starts)[sites] - counts["filled"] - counts["unfilled"]
        if fills.sd is not None and "expected_error" in said:
            spread = pd.DataFrame(table.values).groupby(table.axis.site_of).std(ddof=0).to_numpy()
            _add_errors(said, fills, places, np.nan_to_num(spread[sites, columns]))
        return pd.DataFrame(counts, said.index).join(said)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """As `sensors`, with one row per site and column. A table of one site does not have it."""
        if self._intake.sites is None:
            raise AttributeError("The table is of one site, so see `sensors` instead of `sites`.")
        sites, columns = (self._per_site.index.get_level_values(k) for k in (0, 1))
        keys = self._intake.sites.keys.to_flat_index()[sites]
        names = pd.Index(self._intake.table.columns).to_flat_index()[columns]
        return self._per_site.set_axis(
            pd.MultiIndex.from_arrays([keys, names], names=["site", "column"])
        )

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row per gap or replaced reading: its row, column, value, bounds and source, and
        what the method says of it."""
        container, fills = self._intake.container, self._fills
        is_listed = self._source_codes != OBSERVED
        is_listed[:, list(container.inert)] = False
        rows, columns = np.nonzero(is_listed)
        values = self._dense(fills.values)[rows, columns]
        if container.labels:
            values = values.astype(object)
            for k in np.flatnonzero(~pd.isna(values)):
                if labels := container.labels.get(container.columns[columns[k]]):
                    values[k] = labels[int(values[k])]
        sites = self.row_labels[1] if self._intake.sites else None
        cells = {
            **({} if sites is None else {"site": sites[rows]}),
            "row": container.index[rows].to_flat_index(),
            "column": pd.Index(container.columns).to_flat_index()[columns],
            "value": values,
        }
        is_label = np.array([name in container.labels for name in container.columns])[columns]
        for name, bound in (("lower", fills.lower), ("upper", fills.upper)):
            if bound is not None:
                cells[name] = np.where(is_label, np.nan, self._dense(bound)[rows, columns])
        cells["source"] = pd.Categorical.from_codes(self._source_codes[rows, columns], fills.names)
        said = self._per_fill().reindex(self._places()[rows, columns]).reset_index(drop=True)
        marks = said.columns.intersection(["weak", "extrapolated"])
        said[marks] = said[marks].eq(True)
        return pd.DataFrame(cells).join(said)

    def _per_fill(self) -> pd.DataFrame:
        fills, said = self._fills, {}
        is_filled = fills.source != UNFILLED
        if fills.sd is not None and fills.weak is not None:
            said = {"expected_error": fills.sd.astype(float), "weak": fills.weak & is_filled}
        if fills.confidence is not None:
            said["confidence"] = fills.confidence
        if fills.extrapolated is not None:
            said["extrapolated"] = fills.extrapolated & is_filled
        frame = pd.DataFrame(said, pd.RangeIndex(len(fills.rows)))
        return frame.join(fills.details().drop(columns=frame.columns, errors="ignore"))

    @cached_property
    def field(self) -> pd.Index | None:
        """The columns that were taken for a field, in their order and named "epoch" or "position";
        None if there is no field."""
        if (field := Field.of(self._job)) is None:
            return None
        schema = self._job.schema
        return pd.Index([schema.columns[j] for j in field.columns], name=schema.column_noun)

    @property
    def drivers(self) -> list[Any]:
        """The columns that were declared to be drivers."""
        return list(compress(self._job.schema.columns, self._job.schema.is_driver))

    def explain(self, sensor: Any, at: Any, site: Any = None) -> pd.DataFrame:
        """Why a cell has its value: a row for each `term`, whose `contribution`s add up to it.

        `at` is the row's stamp. The term of an input is its name, with its reading as `value`.
        A label has no parts, so its one row has the label as `value` and no contribution.
        """
        from fastimpute.engine.contributions import contributions

        intake, fills = self._intake, self._fills
        row, j = intake.cell_at(sensor, at, site)
        cell = np.flatnonzero((fills.rows == row) & (fills.columns == j))
        value = fills.values[cell[0]] if len(cell) else intake.table.values[row, j]
        source = fills.names[fills.source[cell[0]] if len(cell) else OBSERVED]
        if np.isnan(value):
            raise ValueError(f"{sensor!r} was left unfilled at {intake.row_name(row)}.")
        if labels := intake.container.labels.get(sensor):
            term = source, labels[int(value)], np.nan
        elif ((self._made or fills).values[cell] == value).any():  # else read, or overruled
            return contributions(self._job, self._pipeline, row, j, value, source)
        else:
            term = source, value, value
        return pd.DataFrame([term], columns=["term", "value", "contribution"])

    def statistic_of(self, name: Any, kind: str, how: str = "auto") -> str | None:
        """What `aggregate` makes of a column of this kind."""
        return declared_statistic(self._job.schema.instruments, name, kind, how)

    def aggregate(self, period: Any, how: str = "auto") -> Totals:
        """Sums or means per period, such as "MS" or "D", with bounds. Without dates, `period` is a
        length along the axis. Absent rows and faulty readings are filled for it, whatever the
        method. A period with a gap left has no total.

        `how` is "sum", "mean" or "auto", which goes by `instruments`, and else sums rain and
        counts. The sum of a counter is its rise, and the mean of an angle goes round the circle.
        """
        kinds = (not self._job.parts and self._tested[0]) or self._per_column()["kind"]
        statistics = {
            j: (statistic, kind)
            for j, (name, kind) in enumerate(zip(self._intake.table.columns, kinds, strict=True))
            if kind in KINDS and (statistic := self.statistic_of(name, kind, how))
        }
        given, made = self._fills, self._made or self._fills
        unheeded = [fault for fault in self._tested[1] if fault.void]
        if unheeded:  # they steered the method's fills, so only those that overrule it stand
            given = given.take((given.values != made.values) | (given.source != made.source))
        record = unbroken(self._intake, self._job, self._pipeline, made, unheeded)
        return totals_of(record, given, period, statistics)

    def with_fills(self, cells: pd.DataFrame) -> Self:
        """A copy in which some fills are overruled, such as by those that were published before.

        `cells` has a `row` by position, a `column` by label, a `value`, `lower`, `upper` and
        `source`, and any other column of `cells`. Cells that hold a reading are passed over.
        """
        intake, fills = self._intake, self._fills.take(np.arange(len(self._fills.rows)))
        columns = pd.Index(intake.container.columns).get_indexer(cells["column"])
        rows = cells["row"].to_numpy(np.int64)
        places = np.where(columns >= 0, self._places()[rows, columns], -1)
        cells, places = cells[places >= 0], places[places >= 0]
        fills.leave(places)
        fills.names = tuple(dict.fromkeys([*fills.names, *cells["source"].astype(str)]))
        fills.source[places] = pd.Index(fills.names).get_indexer(cells["source"].astype(str))
        for name, labels in intake.container.labels.items():
            if (is_label := cells["column"].eq(name) & cells["value"].notna()).any():
                labels += [
                    label for label in cells["value"][is_label].unique() if label not in labels
                ]
                codes = cells["value"].map({label: code for code, label in enumerate(labels)})
                cells = cells.assign(value=cells["value"].astype(object).mask(is_label, codes))
        parts = {name: _IN_CELLS.get(name, name) for name in fills.arrays()}
        for part, name in parts.items():
            if name in cells:
                whole = getattr(fills, part)
                whole[..., places] = cells[name].to_numpy(whole.dtype)
        assert fills.places is not None
        fills.places[places] = -1  # what the method says is of its own fills
        said = cells.drop(columns=["row", "column", "source", *parts.values()], errors="ignore")
        if not (said := said.dropna(axis=1, how="all")).empty:
            details = pd.concat([fills.details().drop(places), said.set_axis(places)]).sort_index()
            fills.per_gap, fills.places = partial(dict, details), None
        result = copy.copy(self)
        for name, member in vars(Imputation).items():
            if isinstance(member, cached_property):
                vars(result).pop(name, None)
        result._fills = fills
        result._made = self._made or self._fills
        result.filled = intake.container.restore(result._dense(fills.values))
        return result

    def __repr__(self) -> str:
        total = self.sensors[["filled", "fallback", "unfilled"]].sum()
        return (
            f"<Imputation by {self.method}: {total['filled']} cells filled "
            f"({total['fallback']} by fallback), {total['unfilled']} left>"
        )


def _fates(source: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "observed": source == OBSERVED,
        "filled": source >= FALLBACK,
        "fallback": source == FALLBACK,
        "unfilled": source == UNFILLED,
    }


def _add_errors(said: pd.DataFrame, fills: Fills, places: np.ndarray, spread: Floats) -> None:
    """Give each row of `said` the expected error of its fills, if it has any, and a weak mark."""
    assert fills.sd is not None
    squares = pd.Series(fills.sd.astype(float) ** 2).groupby(places).mean()
    errors = np.sqrt(squares.reindex(range(len(said))).to_numpy())
    said["expected_error"] = errors = np.where(np.isnan(errors), said["expected_error"], errors)
    said.insert(said.columns.get_loc("expected_error") + 1, "weak", errors > WEAK * spread)
