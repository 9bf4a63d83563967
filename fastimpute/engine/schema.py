"""What a fit knows of the user's columns, axis and sites, and checks later tables against."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.metadata import CODE, are_identifiers
from fastimpute.kinds.recognition import KINDS, declared_mask, plain_roles
from fastimpute.messages import Message, Option
from fastimpute.methods.base import Drivers, FillMethod
from fastimpute.tables.axis import Axis, AxisKind
from fastimpute.tables.containers import Container
from fastimpute.tables.intake import Intake
from fastimpute.tables.limits import declared_limits
from fastimpute.tables.order import FEWEST_IN_FIELD, columns_in_order
from fastimpute.tables.sites import NO_SITE, Sites, site_name
from fastimpute.tables.table import Table

_SAMPLE_ROWS = 48
_AXIS_NAMES = {"time": "dates", "position": "numbers", "rows": "row order"}


@dataclass
class KnownSites:
    """`keys` names the sites at `fit`, which `groups` and `axis` find in a table. See `Sites`."""

    keys: list[Any]
    groups: list[Hashable]
    axis: Hashable
    anonymous: bool
    aligned: bool

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {key: k for k, key in enumerate(self.keys) if NO_SITE not in site_name(key)}

    def numbers_of(self, sites: Sites) -> Ints:
        """Each site's number at `fit`, or -1 if it is new."""
        if self.anonymous or sites.anonymous:
            return np.full(len(sites.keys), -1)
        return np.array([self._numbers.get(key, -1) for key in sites.keys.tolist()], np.int64)


@dataclass
class Schema:
    """The columns at `fit`. The steps complete it as they learn.

    `roles` names what each is: a kind, a label, a flag, a code or the time. A role `is_declared`
    if the user named it, and so are the `limits`. `spread` and `readings` are the SD and the count
    of each column's sound readings. `sample` has a few rows, then each column's two extremes.
    `zone` is "" if the model does not know whether its stamps had a time zone.
    `instruments` has the rows of the user's sheet. If some columns are
    epochs or positions in order, `field` has the place of each, and NaN for the others.
    """

    columns: list[Any]
    named: bool
    labels: dict[Hashable, list[Any]]
    is_number: Bools
    is_integer: Bools
    is_driver: Bools
    is_declared: Bools
    roles: list[str]
    limits: Floats
    spread: Floats
    readings: Floats
    sample: Floats
    axis_kind: AxisKind
    zone: str | None
    ordered: bool
    sites: KnownSites | None = None
    instruments: list[dict[str, Any]] = field(default_factory=list)
    field: Floats | None = None

    @cached_property
    def is_sensor(self) -> Bools:
        return np.array([role in KINDS for role in self.roles])

    @property
    def column_noun(self) -> str:
        if self.field is None:
            return "sensor"
        return "position" if self.axis_kind == "time" else "epoch"

    def check_labels(self, given: list[Any]) -> None:
        present, known = set(given), set(self.columns)
        absent = [name for name in self.columns if name not in present]
        extra = [name for name in given if name not in known]
        if absent or extra:
            causes = [f"missing {absent}"] * bool(absent) + [f"unknown {extra}"] * bool(extra)
            raise ValueError(f"The columns do not match the model: {'; '.join(causes)}.")

    def places_in(self, container: Container, owner: str) -> Ints | None:
        """Where each fitted column is in `container`, by label if both have labels; None if each
        is where it was."""
        given, places = container.columns, None
        if self.named and container.named and given != self.columns:
            self.check_labels(given)
            place = {name: j for j, name in enumerate(given)}
            places = np.array([place[name] for name in self.columns])
        elif len(given) != len(self.columns):
            raise ValueError(
                f"X has {len(given)} features, but {owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        for k in np.flatnonzero(self.is_number) if container.labels or container.inert else ():
            j = k if places is None else places[k]
            if container.labels.get(given[j]) or j in container.inert:
                raise ValueError(
                    f"Column {given[j]!r} held numbers at fit, but now holds text or dates. "
                    "Convert it with pandas.to_numeric(errors='coerce')."
                )
        return places

    def check_zone(self, has_zone: bool) -> None:
        if self.zone != "" and has_zone != (self.zone is not None):
            fitted = f"in the time zone {self.zone}" if self.zone else "with no time zone"
            raise ValueError(
                f"The model was fitted on stamps {fitted}, but these have "
                f"{'one' if has_zone else 'none'}. Use tz_localize to make them alike."
            )

    def checked_axis(self, axis: Axis) -> Axis:
        """The axis of later rows, in the time zone of the fit."""
        if (axis.kind == "time") != (self.axis_kind == "time"):
            raise ValueError(
                f"The model was fitted on an axis of {_AXIS_NAMES[self.axis_kind]}, but these "
                f"rows are indexed by {_AXIS_NAMES[axis.kind]}. Give them the same kind of index."
            )
        if axis.kind != "time" or axis.zone == self.zone or self.zone == "":
            return axis
        self.check_zone(axis.zone is not None)
        return replace(axis, zone=self.zone)

    def axis_and_groups(self, method: FillMethod) -> tuple[Any, Any]:
        """The `axis` and `groups` that find in a later table what was found at `fit`."""
        if (sites := self.sites) is None:
            looks_for_dates = method.axis is not None or self.axis_kind == "time"
            return method.axis if looks_for_dates else False, method.groups if self.ordered else []
        if sites.groups and None not in sites.groups and not sites.anonymous:
            return sites.axis if sites.aligned else False, sites.groups
        return method.axis, True if None in sites.groups else method.groups


def _driver_mask(drivers: Drivers, columns: Sequence[Any]) -> Bools:
    if drivers is None:
        return np.zeros(len(columns), bool)
    single = isinstance(drivers, str) or not np.iterable(drivers)
    names = [drivers] if single else list(cast(Iterable[Any], drivers))
    for name in names:
        if name not in columns:
            shown = ", ".join(map(str, columns[:30])) + (", …" if len(columns) > 30 else "")
            raise ValueError(f"Unknown driver {name!r}. The columns are: {shown}.")
    return np.array([name in names for name in columns])


def described(table: Table) -> dict[str, Any]:
    """The fields of a schema that the table's values and axis give."""
    summary, sample = table.summary, table.values[:: -(-len(table.values) // _SAMPLE_ROWS)]
    return {
        "columns": list(table.columns),
        "spread": summary.sd,
        "readings": summary.readings,
        "sample": np.concatenate([sample, [summary.low, summary.high]]),
        "axis_kind": table.axis.kind,
        "zone": table.axis.zone,
        "ordered": table.ordered,
    }


def _field_of(intake: Intake, schema: Schema, wanted: str | bool) -> Floats | None:
    places, is_declared = None, wanted != "auto"
    if wanted and schema.ordered and not intake.sites:
        is_free = np.equal(schema.roles, "continuous") & ~schema.is_driver
        places = columns_in_order(intake.table.values, schema.columns, is_free, is_declared)
    if wanted and is_declared and places is None:
        needs = (
            f" needs one site with its rows in order, and {FEWEST_IN_FIELD} columns with readings "
            "whose labels are distinct dates or numbers."
        )
        raise ValueError(Message(Option("field", True), needs))
    if places is not None:  # all of a field is one quantity, and strain that grows is no counter
        schema.is_declared |= ~np.isnan(places)
    return places


def learn_schema(intake: Intake, method: FillMethod) -> Schema:
    container, table = intake.container, intake.table
    schema = Schema(
        **described(table),
        named=container.named,
        labels=dict(container.labels),
        is_number=intake.is_number,
        is_integer=intake.is_integer,
        limits=declared_limits(method.limits, container.columns, intake.is_number),
        roles=plain_roles(intake, method.kinds),
        is_declared=declared_mask(method.kinds, table.columns),
        is_driver=_driver_mask(method.drivers, table.columns),
        instruments=method.instruments or [],
    )
    schema.field = _field_of(intake, schema, getattr(method, "field", False))
    if (sites := intake.sites) is not None:
        found_by = list(sites.groups), sites.axis_name, sites.anonymous, sites.aligned
        schema.sites = KnownSites(sites.keys.tolist(), *found_by)
        is_site = np.array([name in sites.groups for name in table.columns])
        schema.roles = np.where(is_site, CODE, schema.roles).tolist()
        schema.is_number = intake.is_number & ~is_site
        schema.labels = {
            name: [] if are_identifiers(len(labels), len(table.values)) else labels
            for name, labels in container.labels.items()
            if name not in sites.groups
        }
    return schema
