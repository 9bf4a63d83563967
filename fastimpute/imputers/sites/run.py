"""One table of sites on its way through an imputer."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastimpute.engine.review import Review
from fastimpute.engine.screening import (
    Flag,
    Screened,
    Survey,
    by_rules,
    learn_flags,
    without_void,
)
from fastimpute.faults.detector import Fault, learn_detector
from fastimpute.imputers.schema import Schema, driver_mask, learn_schema
from fastimpute.imputers.sites import screening
from fastimpute.imputers.sites.constraints import ends_of
from fastimpute.imputers.sites.parts import Part, SharedPart, WidePart
from fastimpute.imputers.sites.state import SharedModel, SiteModel
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kinds.metadata import CODE, METADATA, are_identifiers
from fastimpute.kinds.recognition import recognise_kinds
from fastimpute.tables.containers import Container
from fastimpute.tables.gaps import gap_limit
from fastimpute.tables.intake import take_in
from fastimpute.tables.limits import declared_limits
from fastimpute.tables.sites import Sites
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import Stacked, stacked

if TYPE_CHECKING:
    from fastimpute.imputers.base import Imputer


@dataclass
class Run:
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
        self.readings = without_void(self.readings, found)

    @property
    def _drivers(self) -> list[Any]:
        return [self.schema.columns[j] for j in self.model.used if self.schema.is_driver[j]]

    def imputer_for(self, part: Part, fitted: Imputer | None = None) -> Imputer:
        """The user's imputer as the part needs it; or the part's own, with the user's options."""
        imputer = type(self.imputer)() if fitted is None else copy.copy(fitted)
        own: dict[str, Any] = {"groups": [], "axis": None, "max_gap": None, "add_indicator": False}
        own |= {"random_state": self.model.seed}
        if isinstance(part, WidePart):
            own |= part.options(self.imputer, self._drivers, self.table.sites.aligned)
        elif isinstance(part, SharedPart):
            own |= part.options(self.imputer, self._drivers)
        return imputer.set_params(**self.imputer.get_params(deep=False) | own)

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

    def screen_short(
        self, sites: Ints, shared: SharedModel, kinds: list[str] | None = None
    ) -> None:
        """Set aside what the review rejects and the detector finds. With `kinds`, it is learnt."""
        review = screening.review_by_rows(self.imputer.review, self.table, sites)
        if review.rejected:
            self._by_rules([], review)
        (stack, rows), used = self.short_sites(sites), self.model.used
        vouched, found = list(screening.among(review.vouched, rows, used)), []
        if kinds is not None:
            readings = screening.chained_readings(stack, kinds)
            shared.detector, findings = learn_detector(readings, vouched)
            found = findings.faults
        elif shared.detector is not None:
            readings = screening.chained_readings(stack, shared.detector.kinds)
            found = shared.detector.find(readings, vouched).faults
        self._set_aside(screening.of_the_table(found, stack, rows, used))


def _schema_of(imputer: Imputer, table: Stacked) -> Schema:
    """What each column is. It has no plain columns: the parts learn those."""
    intake, groups = table.intake, table.sites.groups
    columns, values = intake.columns, intake.values
    limits = declared_limits(imputer.limits, columns, intake.is_number)
    unused, undeclared = [CODE] * len(columns), np.zeros(len(columns), bool)
    survey = Survey(intake, Screened(values, values, []), unused, undeclared, limits, [], None)
    schema = learn_schema(survey, None, False, False)[0]
    is_site = np.array([name in groups for name in columns])
    roles = np.where(is_site, CODE, recognise_kinds(intake, imputer.kinds, infer=False)).tolist()
    labels = {
        name: [] if are_identifiers(len(own), len(values)) else own
        for name, own in intake.container.labels.items()
        if name not in groups
    }
    is_number, is_driver = intake.is_number & ~is_site, driver_mask(imputer.drivers, columns)
    return replace(schema, roles=roles, labels=labels, is_number=is_number, is_driver=is_driver)


def start_run(imputer: Imputer, container: Container, sites: Sites) -> Run:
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
    return Run(imputer, schema, learn_flags(table.intake, schema.roles), model, table)
