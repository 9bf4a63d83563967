"""The tables of a comparison as `Dataset`s: checked once, in axis order, with sensors marked."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.experiments.specs import as_list, check_distinct
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.angle import Angle
from fastimpute.kinds.metadata import METADATA, are_identifiers
from fastimpute.kinds.recognition import Kinds, recognise_kinds
from fastimpute.messages import Message, Option
from fastimpute.options import check_flag
from fastimpute.tables.codes import Missing
from fastimpute.tables.containers import ArrayContainer, Container
from fastimpute.tables.intake import Intake, Ordered, take_in
from fastimpute.tables.opening import open_container
from fastimpute.tables.sites import Groups, Sites, site_name

KEPT_READINGS = 2  # a mask leaves every sensor this many
_MOST_INDICATORS = 200  # of one label column, so that memory stays linear in the rows
_BY_TABLE = ("drivers", "hide", "target", "groups", "axis")  # options that may differ by table


class LabelColumn(NamedTuple):
    """`labels` is indexed by code. The codes in `indicated` each get an indicator column."""

    name: Hashable
    labels: pd.Index
    indicated: Ints


def _label_column(name: Hashable, labels: Sequence[Any], codes: Floats | Ints) -> LabelColumn:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]
    if are_identifiers(len(counts), counts.sum()):
        commonest = commonest[:0]
    return LabelColumn(name, pd.Index(labels), np.sort(commonest))


def _column(intake: Intake, name: Hashable) -> pd.Series:
    """A column's numbers or labels, by the rows that have one."""
    values = pd.Series(intake.table.values[:, intake.table.columns.index(name)], name=name).dropna()
    labels = intake.container.labels.get(name)
    return values if labels is None else values.map(dict(enumerate(labels)))


def _site_index(intake: Intake, sites: Sites) -> pd.Index:
    """Each row's site and, if the sites share an axis, its place there."""
    keys = sites.keys[intake.table.axis.site_of]
    levels = [keys.get_level_values(k) for k in range(keys.nlevels)]
    names = [f"site {k}" if key.name is None else key.name for k, key in enumerate(levels, 1)]
    if sites.aligned:
        levels.append(intake.stamps)
        names.append("step" if sites.axis_name is None else sites.axis_name)
    index = pd.MultiIndex.from_arrays(levels, names=names)
    return index if index.nlevels > 1 else index.get_level_values(0)


def deviations(readings: Floats, groups: Ints, angles: Ints) -> Floats:
    """Each reading less the mean of its group. The `angles` among them use the mean direction."""
    some = np.zeros(groups.max(initial=0) + 1)
    some[groups] = readings
    above = readings - some[groups]  # so that a large offset costs no precision
    found = above - np.bincount(groups, above)[groups] / np.bincount(groups)[groups]
    if len(angles):
        radians = np.radians(readings[angles])
        sums = (np.bincount(groups[angles], wave(radians)) for wave in (np.sin, np.cos))
        usual = np.degrees(np.arctan2(*sums))[groups[angles]]
        found[angles] = Angle.difference(readings[angles], usual)
    return found


def _spread(column: Floats, is_angle: bool, sites: Ints | None) -> float:
    """The standard deviation within sites."""
    rows = np.flatnonzero(~np.isnan(column))
    groups = np.zeros_like(rows) if sites is None else sites[rows]
    found = deviations(column[rows], groups, np.arange(len(rows) * is_angle))
    return float(np.sqrt(np.mean(found**2)))


def _readings(intake: Intake) -> Bools:
    """The cells that can be scored against: not gaps, and not beyond a detection limit."""
    readings = ~np.isnan(intake.table.values)
    rows, columns, *_ = intake.container.censored
    readings[rows if intake.rows is None else intake.rows[rows], columns] = False
    return readings


class _Masked(Container):
    """An opened table of numbers with some cells hidden. Its fills stay arrays."""

    def __init__(self, whole: Container, hidden: Bools) -> None:
        self._whole, self.values = whole, np.where(hidden, np.nan, whole.values)
        for name in ("columns", "index", "named", "labels", "inert", "is_integer", "sites"):
            setattr(self, name, getattr(whole, name))

    def axis(self, declared: bool = False) -> Any:
        return self._whole.axis(declared)

    def restore(self, values: Floats, *, numbers_only: bool = False) -> Floats:
        return values


class Dataset:
    """A table checked as an imputer would. It need not have all the `drivers`, `hide` and `kinds`.

    `values` (rows, columns) has the numeric `columns`, and then the codes of the `labels`. Of
    these, `sensors` lists those whose `readings` may be hidden: the columns in `hide`, or else the
    numeric ones that vary and are no drivers, flags or codes. `spread`, `low` and `high` are each
    column's standard deviation and range, which scale the scores. No method sees those, or the
    `target` of a downstream model. `options` tell our methods how the table was read.

    Several `sites` lie end to end, and are named in the index. Those of a 3-D array each have
    `steps` rows. The table as given has `shape` and the columns `given`; `rows` maps its rows to
    `values`, and `places` maps the columns of `values` to its columns.
    """

    def __init__(
        self,
        table: Any,
        name: str = "table",
        *,
        drivers: Any = None,
        hide: Any = None,
        target: Hashable = None,
        missing: Missing = "auto",
        kinds: Kinds = "auto",
        ordered: Ordered = "auto",
        groups: Groups = None,
        axis: Hashable = None,
        uses_axis: bool = True,
    ) -> None:
        if ordered != "auto":
            check_flag("ordered", ordered)
        if isinstance(table, np.ndarray) and table.ndim == 1:
            table = table.reshape(-1, 1)
        container = open_container(table, {}, axis, groups if ordered else [])
        sites = container.sites if ordered else None
        self.name = name
        self.given = container.columns
        self._check_present("hide", as_list(hide))
        self._check_present("target", [target] * (target is not None))
        intake = take_in(container, missing, ordered, uses_axis, sites=sites)
        self.shape = container.values.shape
        self.rows = intake.rows
        self.notes = intake.notes
        self.ordered = intake.table.ordered
        self.is_array = isinstance(container, ArrayContainer)
        self.steps = np.shape(table)[1] if sites and self.is_array else None
        self.sites = intake.table.axis.site_of if sites else None
        self.index = _site_index(intake, sites) if sites else intake.stamps
        self.target = None if target is None else _column(intake, target)
        self._take_columns(intake, [target, *(self.index.names if sites else ())])
        self.drivers = [column for column in as_list(drivers) if column in self.names]
        self.options: dict[str, Any] = {"ordered": ordered, "groups": None if sites else []}
        if sites and not self.is_array:
            self.options["groups"] = list(self.index.names[: sites.keys.nlevels])
            self.options["axis"] = self.index.names[-1] if sites.aligned else None
        if isinstance(kinds, Mapping):
            kinds = {column: kind for column, kind in kinds.items() if column in self.given}
            self.options["kinds"] = {self.key_of(n): kinds[n] for n in self.names if n in kinds}
        elif kinds != "auto":
            self.options["kinds"] = kinds
        self._find_sensors(intake, np.array(recognise_kinds(intake, kinds)), as_list(hide))
        self._opened: Container | None = None

    def _check_present(self, option: str, wanted: list[Hashable]) -> None:
        if wanted and not any(column in self.given for column in wanted):
            lack = f"Table {self.name!r} has no column {wanted[0]!r} for "
            known = ", ".join(map(str, self.given[:30]))
            raise ValueError(Message(lack, Option(option), f". It has: {known}."))

    def _take_columns(self, intake: Intake, apart: list[Hashable]) -> None:
        """Those with a reading, numbers first. The `indicated` ones are the labels and the site."""
        container, table = intake.container, intake.table
        usable = [
            j for j, n in enumerate(self.given) if n not in apart and j not in container.inert
        ]
        usable = [j for j in usable if table.summary.readings[j]]
        self.places = np.array(sorted(usable, key=lambda j: not intake.is_number[j]), np.int64)
        self.names = [self.given[j] for j in self.places]
        self.values = np.ascontiguousarray(table.values[:, self.places])
        width = np.count_nonzero(intake.is_number[self.places])
        self.columns = pd.Index(self.names[:width], tupleize_cols=False)
        coded = zip(self.names[width:], self.values[:, width:].T, strict=True)
        self.labels = [_label_column(n, container.labels[n], codes) for n, codes in coded]
        self.indicated = list(self.labels)
        if intake.sites:
            names = list(map(site_name, intake.sites.keys))
            self.indicated.append(_label_column("site", names, table.axis.site_of))

    def _find_sensors(self, intake: Intake, kinds: np.ndarray, hide: list[Hashable]) -> None:
        summary, places = intake.table.summary, self.places
        self.is_angle = kinds[places] == Angle.name
        self.low = summary.low[places]
        self.high = summary.high[places]
        self.spread = summary.sd[places]
        for k in np.flatnonzero(self.is_angle | bool(intake.sites)):
            self.spread[k] = _spread(self.values[:, k], self.is_angle[k], self.sites)
        readings = _readings(intake)[:, places]
        is_sensor = intake.is_number[places] & ~np.isin(kinds[places], list(METADATA))
        if hide:
            is_sensor = np.array([name in hide for name in self.names], bool)
        is_sensor &= np.array([name not in self.drivers for name in self.names], bool)
        is_sensor &= (self.high > self.low) & (self.spread > 1e-9 * summary.sd[places])
        is_sensor &= readings.sum(axis=0) > KEPT_READINGS
        if not is_sensor.any():
            raise ValueError(
                f"Table {self.name!r} has no readings to hide. That needs a numeric column that "
                "varies, is no driver, and has at least three readings."
            )
        self.sensors = np.flatnonzero(is_sensor)
        self.readings = np.ascontiguousarray(readings & is_sensor)

    def key_of(self, name: Hashable) -> Hashable:
        """What a column is called in the table that a method gets."""
        return self.names.index(name) if self.is_array else name

    def take(self, rows: slice | Bools) -> "Dataset":
        """Some of the rows, to give to a method. Of a 3-D array, take whole samples."""
        part = copy.copy(self)
        part.values = self.values[rows]
        part.index = self.index[rows]
        if isinstance(self.index, pd.RangeIndex) and not self.ordered:
            part.index = pd.RangeIndex(len(part.index))  # or skipped numbers would be positions
        part.sites = None if self.sites is None else self.sites[rows]
        part._opened = None
        return part

    def without(self, hidden: Bools | bool) -> Any:
        """A fresh copy of the table in which the `hidden` cells are gaps."""
        values = np.where(hidden, np.nan, self.values)
        width = len(self.columns)
        if self.is_array:
            return values.reshape(-1, self.steps, width) if self.steps else values
        frame = pd.DataFrame(values[:, :width], self.index, self.columns, copy=False)
        if not self.labels:
            return frame
        codes = np.nan_to_num(values[:, width:], nan=-1).astype(np.int64)
        labels = {
            column.name: pd.Categorical.from_codes(codes[:, k], column.labels)
            for k, column in enumerate(self.labels)
        }
        return pd.concat([frame, pd.DataFrame(labels, self.index)], axis=1)

    def opened_without(self, hidden: Bools) -> Any:
        """The same for `impute`. A table of numbers is opened once, by `options`, for all runs."""
        if self._opened is None:
            axis, groups = self.options.get("axis"), self.options["groups"]
            self._opened = open_container(self.without(False), {}, axis, groups)
        is_plain = not self.labels and not self._opened.inert
        return _Masked(self._opened, hidden) if is_plain else self.without(hidden)


def named_tables(tables: Any) -> dict[str, Any]:
    if isinstance(tables, Mapping) and not hasattr(tables, "dims"):  # an xarray Dataset is one
        check_distinct("table", list(map(str, tables)))
        return {str(name): table for name, table in tables.items()}
    if isinstance(tables, str | PathLike):
        raise ValueError("compare takes tables, not paths. Read each with fastimpute.read_table.")
    if isinstance(tables, list | tuple) and all(
        isinstance(table, pd.Series) or np.ndim(table) >= 2 for table in tables
    ):
        check_distinct("table", list(range(len(tables))))
        return {f"table {k}": table for k, table in enumerate(tables, 1)}
    return {"table": tables}


def _check_found(kind: str, wanted: Any, datasets: list[Dataset]) -> None:
    """A "driver" or "sensor" may be absent from some of the `datasets`, but not from all."""
    found = [name for one in datasets for name in one.drivers]
    if kind == "sensor":
        found = [one.names[j] for one in datasets for j in one.sensors]
    for name in (name for name in as_list(wanted) if name not in found):
        lack = "No table has the" if len(datasets) > 1 else f"{datasets[0].name!r} has no"
        columns = dict.fromkeys(str(n) for dataset in datasets for n in dataset.names[:30])
        raise ValueError(f"{lack} {kind} {name!r}. Columns: {', '.join(columns)}.")


def prepare_all(tables: dict[str, Any], kinds: Kinds = "auto", **options: Any) -> list[Dataset]:
    """An option in `_BY_TABLE` may map the tables' names to a value for each."""
    mapped = [option for option in _BY_TABLE if isinstance(options.get(option), Mapping)]
    by_table: Any = {name: options | dict.fromkeys(mapped) for name in tables}
    for option in mapped:
        for name, value in options[option].items():
            if str(name) not in tables:
                known = f" names the table {str(name)!r}, but the tables are: {', '.join(tables)}."
                raise ValueError(Message(Option(option), known))
            by_table[str(name)][option] = value
    datasets = [Dataset(tables[name], name, kinds=kinds, **by_table[name]) for name in tables]
    for kind, option in (("driver", "drivers"), ("sensor", "hide")):
        for group in [[one] for one in datasets] if option in mapped else [datasets]:
            _check_found(kind, by_table[group[0].name][option], group)
    for name in kinds if isinstance(kinds, Mapping) else ():
        if not any(name in dataset.given for dataset in datasets):
            raise ValueError(Message(Option("kinds"), f" names {name!r}, which is no column."))
    return datasets
