"""Fitting and filling a table of several sites, part by part."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fastimpute.faults.detector import Fault, Findings, learn_detector
from fastimpute.imputers import notes
from fastimpute.imputers.review import Review
from fastimpute.imputers.schema import Schema, driver_mask, learn_schema
from fastimpute.imputers.screening import Flag, Screened, Survey, by_rules, learn_flags
from fastimpute.imputers.sites import screening
from fastimpute.imputers.sites.constraints import ends_of
from fastimpute.imputers.sites.layout import SHORT, layout_of, wide_tables
from fastimpute.imputers.sites.parts import Part, SharedPart, WidePart
from fastimpute.imputers.sites.result import Filled, SiteImputation, fault_table, put_together
from fastimpute.imputers.sites.state import SharedModel, SiteModel, WideModel
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kinds.metadata import CODE, METADATA
from fastimpute.kinds.recognition import recognise_kinds
from fastimpute.tables.containers import Container
from fastimpute.tables.gaps import gap_limit
from fastimpute.tables.intake import take_in
from fastimpute.tables.limits import declared_limits
from fastimpute.tables.result import Imputation
from fastimpute.tables.sites import Sites
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import Stacked, stacked

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer

_TAIL_ROWS = 24


@dataclass
class _Run:
    """One table on its way. `readings` are its values less the `faults` that were found here."""

    imputer: Imputer
    schema: Schema
    flags: list[Flag]
    model: SiteModel
    table: Stacked
    readings: Floats = field(init=False)
    faults: list[Fault] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.readings = self.table.stack.values
        if self.flags:
            self._by_rules(self.flags, Review())

    def _by_rules(self, flags: list[Flag], review: Review) -> None:
        intake, roles = self.table.intake, self.schema.roles
        limits = declared_limits(None, intake.columns, intake.is_number)
        self._set_aside(by_rules(intake, limits, flags, review, roles, find_zeros=False).faults)

    def _set_aside(self, faults: list[Fault]) -> None:
        found = list(screening.within_sites(faults, self.table.stack))
        self.faults += found
        screened = Screened(self.readings, self.readings, [])
        self.readings = screened.with_findings(Findings(self.table.stack.at, found)).readings

    @property
    def _drivers(self) -> list[Any]:
        return [self.schema.columns[j] for j in self.model.used if self.schema.is_driver[j]]

    def imputer_for(self, part: Part, fitted: Imputer | None = None) -> Imputer:
        """The user's imputer as the part needs it; or the part's own, with the user's options."""
        imputer = type(self.imputer)() if fitted is None else copy.copy(fitted)
        own = {"groups": [], "axis": None, "max_gap": None, "add_indicator": False}
        own |= {"random_state": self.model.seed}
        if isinstance(part, WidePart):
            own |= part.options(self.imputer, self._drivers, self.table.sites.aligned)
        elif isinstance(part, SharedPart):
            own |= part.options(self.imputer, self._drivers)
        vars(imputer).update(self.imputer.get_params(deep=False) | own)
        return imputer

    def wide_part(self, sites: Ints, keys: list[Any] | None = None, wanted: Any = True) -> WidePart:
        keys = self.table.sites.keys[sites].tolist() if keys is None else keys
        exact = self.imputer.needs_order
        return WidePart(self.table, self.readings, self.model.used, keys, sites, exact, wanted)

    def short_sites(self, sites: Ints) -> tuple[Stack, Ints]:
        """Their used columns, and their rows in the table."""
        whole, used = self.table.stack, self.model.used
        rows, starts = whole.rows_of(sites)
        values = self.readings if len(rows) == len(whole.at) else self.readings[rows]
        return Stack(values.take(used, axis=1), whole.at[rows], starts), rows

    def screen_short(self, sites: Ints, shared: SharedModel, detect: bool) -> None:
        """Set aside what the review rejects and the detector finds, learning that if need be."""
        review = screening.review_by_rows(self.imputer.review, self.table, sites)
        if review.rejected:
            self._by_rules([], review)
        if detect:
            (stack, rows), used = self.short_sites(sites), self.model.used
            readings = screening.chained_readings(stack, shared.roles)
            vouched = list(screening.among(review.vouched, rows, used))
            if shared.detector is None:
                shared.detector, findings = learn_detector(readings, vouched)
            else:
                findings = shared.detector.find(readings, vouched)
            self._set_aside(screening.of_the_table(findings.faults, stack, rows, used))

    def result(self, filled: list[Filled], known: Ints | None = None) -> SiteImputation:
        return put_together(
            self.imputer, self.schema, self.model, self.table, self.faults, filled, known
        )

    def shared_part(
        self, sites: Ints, shared: SharedModel, known: Ints | None = None
    ) -> SharedPart:
        stack, rows = self.short_sites(sites)
        if known is not None and self.table.sites.axis.kind != "rows":
            stack, rows = _after_tails(stack, rows, known[sites], shared)
        return SharedPart(
            self.table,
            stack,
            rows,
            self.model.used,
            shared.roles
            if self.imputer.infers
            else [self.schema.roles[j] for j in self.model.used],
        )


def _after_tails(stack: Stack, rows: Ints, known: Ints, shared: SharedModel) -> tuple[Stack, Ints]:
    """With the rows of the fit that lie before each known site's first row put ahead of it."""
    series = pd.Index(np.where(known >= 0, known, -1 - np.arange(len(known)))).get_indexer(
        shared.tail_sites
    )
    leads = np.flatnonzero((series >= 0) & (shared.tail_at < stack.at[stack.starts[:-1]][series]))
    series = np.append(series[leads], stack.series)
    order = np.argsort(series, kind="stable")
    values, at = (
        np.vstack([shared.tail[leads], stack.values]),
        np.append(shared.tail_at[leads], stack.at),
    )
    starts = np.searchsorted(series[order], np.arange(len(stack.starts)))
    return Stack(values[order], at[order], starts), np.append(np.full(len(leads), -1), rows)[order]


def _schema_of(imputer: Imputer, table: Stacked) -> Schema:
    """What each column is. It has no plain columns: the parts learn those."""
    intake, groups = table.intake, table.sites.groups
    columns, values = intake.columns, intake.values
    limits = declared_limits(imputer.limits, columns, intake.is_number)
    nothing = [CODE] * len(columns), np.zeros(len(columns), bool), limits, [], None
    schema = learn_schema(
        Survey(intake, Screened(values, values, []), *nothing), None, False, False
    )[0]
    is_site = np.array([name in groups for name in columns])
    roles = np.where(is_site, CODE, recognise_kinds(intake, imputer.kinds, infer=False)).tolist()
    labels = {
        name: own if len(own) <= max(10, len(values) / 2) else []
        for name, own in intake.container.labels.items()
        if name not in groups
    }
    is_number, is_driver = intake.is_number & ~is_site, driver_mask(imputer.drivers, columns)
    return replace(schema, roles=roles, labels=labels, is_number=is_number, is_driver=is_driver)


def _start(imputer: Imputer, container: Container, sites: Sites) -> _Run:
    if imputer.max_gap is not None:
        gap_limit(imputer.max_gap, sites.axis.kind)
    table = stacked(take_in(container, imputer.missing, ordered=False), sites)
    schema = _schema_of(imputer, table)
    used = np.flatnonzero(~np.isin(schema.roles, METADATA) | (schema.is_driver & schema.is_number))
    if not len(used):
        raise ValueError("The table has no numeric column to fill.")
    found_by = list(sites.groups), sites.axis_name, sites.anonymous, sites.aligned
    ends, seed = ends_of(table.stack), imputer._draw_seed()
    model = SiteModel(used, *found_by, sites.keys.tolist(), ends, seed, [], None)
    return _Run(imputer, schema, learn_flags(table.intake, schema.roles), model, table)


def _new_parts(run: _Run, detect: bool) -> Iterator[tuple[Part, Imputer]]:
    """Each part with an imputer yet to be fitted, which is entered in the model."""
    imputer, model = run.imputer, run.model
    wide, short = layout_of(run.table, len(model.used), imputer.needs_order)
    for sites in wide:
        part: Part = run.wide_part(sites)
        model.wide.append(WideModel(sites, run.imputer_for(part)))
        yield part, model.wide[-1].imputer
    if len(short):
        stack, rows = run.short_sites(short)
        names, given = (
            [each[j] for j in model.used] for each in (run.schema.columns, run.schema.roles)
        )
        roles = screening.roles_of(stack, names, given, imputer.kinds)
        is_tail = np.arange(len(rows)) >= stack.starts[stack.series + 1] - _TAIL_ROWS
        tail = np.flatnonzero(is_tail & (not model.anonymous) & (run.schema.axis_kind != "rows"))
        longest = max(SHORT, 2 * int(run.table.lengths[short].max()))
        ending = stack.values[tail], stack.at[tail], short[stack.series[tail]]
        model.shared = shared = SharedModel(imputer, longest, roles, None, *ending)
        run.screen_short(short, shared, detect)
        part = run.shared_part(short, shared)
        shared.imputer, shared.tail = run.imputer_for(part), part.values[tail]
        yield part, shared.imputer


def _fitted(
    imputer: Imputer, container: Container, sites: Sites, fill: bool
) -> tuple[_Run, list[Filled]]:
    run, filled = _start(imputer, container, sites), []
    for part, own in _new_parts(run, detect=imputer.infers or imputer.faults == "replace"):
        if fill:
            filled.append(Filled(part, own.fit_impute(part)))
        else:
            own.fit(part)
        own.review = None  # it is handed on afresh at each fill
    return run, filled


def fit_sites(imputer: Imputer, container: Container, sites: Sites, fill: bool) -> Any:
    """Fit the imputer, and return the result if it is to `fill`."""
    run, filled = _fitted(imputer, container, sites, fill)
    imputer._keep(run.schema, run.flags, None, container)
    imputer.sites_, imputer._fitted = run.model, True
    if fill:
        return run.result(filled)
    notes.warn_of([*run.table.intake.notes, *notes.on_faults(run.faults, run.schema, False)])


def check_sites(imputer: Imputer, container: Container, sites: Sites) -> pd.DataFrame:
    run = _start(imputer, container, sites)
    listed = [(part, own.check(part)) for part, own in _new_parts(run, detect=True)]
    return fault_table(run.table, run.faults, listed, replaced=False)


def names_at_fit(imputer: Imputer) -> tuple[Any, Any]:
    """The `axis` and `groups` that find in a later table what was found at `fit`."""
    model = imputer.sites_
    if model is None:
        schema = imputer.schema_
        axis = imputer.axis if imputer.axis is not None or schema.axis_kind == "time" else False
        return axis, imputer.groups if schema.ordered else []
    if model.groups and None not in model.groups and not model.anonymous:
        return model.axis if model.aligned else False, model.groups
    return imputer.axis, imputer.groups


def impute_sites(imputer: Imputer, container: Container, places: Ints | None) -> Imputation:
    """Fill a table of sites, whose columns are the fit's at `places`."""
    schema, model, sites = imputer.schema_, imputer.sites_, container.sites
    if sites is None:
        raise ValueError(
            "The model was fitted on a table of several sites, but this one names none. Give it "
            "the same dimensions, or the same columns and index."
        )
    if model is None:
        return _impute_unknown_sites(imputer, container, sites)
    intake = take_in(container, imputer.missing, False, history=schema.history, places=places)
    table = stacked(intake, sites)
    table.intake.axis = schema.checked_axis(table.intake.axis)
    run, known, filled = _Run(imputer, schema, imputer.flags_, model, table), model.known(sites), []
    places, is_left = np.full(len(model.keys), -1), np.ones(len(known), bool)
    places[known[known >= 0]] = np.flatnonzero(known >= 0)
    for wide in model.wide:
        if (own := places[wide.sites]).max() >= 0:
            part: Part = run.wide_part(own, [model.keys[k] for k in wide.sites])
            filled.append(Filled(part, run.imputer_for(part, wide.imputer).impute(part)))
            is_left[own[own >= 0]] = False
    if (shared := model.shared) is not None:
        short = np.flatnonzero(is_left & ((known >= 0) | (table.lengths <= shared.longest)))
        if len(short):
            run.screen_short(short, shared, shared.detector is not None)
            part, is_left[short] = run.shared_part(short, shared, known), False
            filled.append(Filled(part, run.imputer_for(part, shared.imputer).impute(part)))
    filled += _fill_new_sites(run, is_left) if is_left.any() else []
    return run.result(filled, known)


def _impute_unknown_sites(imputer: Imputer, container: Container, sites: Sites) -> Imputation:
    """For an imputer that was fitted on one site. It fills each sample of an array alone.

    Sites with names are not the one that it knows, so they are learnt from their own rows.
    """
    if not sites.anonymous:
        run, filled = _fitted(imputer, container, sites, fill=True)
        return run.result(filled)
    run, filled = _start(imputer, container, sites), []
    run.model.used, own = np.arange(len(container.columns)), copy.copy(imputer)
    own.max_gap = None
    for site in np.arange(len(sites.keys))[:, None]:
        part = run.wide_part(site)
        part.columns = container.columns
        filled.append(Filled(part, own.impute(part)))
    return run.result(filled)


def _fill_new_sites(run: _Run, is_new: np.ndarray) -> Iterator[Filled]:
    """No model knows these sites, so each learns from its rows here and the sites beside it."""
    everyone, imputer = np.arange(len(is_new)), run.imputer
    for sites in wide_tables(run.table, everyone, len(run.model.used), imputer.needs_order):
        if is_new[sites].any():
            part = run.wide_part(sites, wanted=is_new[sites])
            yield Filled(part, run.imputer_for(part).fit_impute(part))
