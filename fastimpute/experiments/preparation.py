"""The tables of a comparison as `Dataset`s: checked once, in axis order, with sensors marked."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from fastimpute.tables.codes import Missing
from fastimpute.tables.containers import ArrayContainer
from fastimpute.tables.intake import Intake, Ordered, take_in
from fastimpute.tables.opening import open_container
from fastimpute.tables.sites import Groups, Sites, site_name

KEPT_READINGS = 2  # a mask leaves every sensor this many
_MOST_INDICATORS = 200  # of one label column, so that memory stays linear in the rows


class LabelColumn(NamedTuple):
    """`labels` is indexed by code. The codes in `indicated` each get an indicator column."""

    name: Hashable
    labels: pd.Index
    indicated: Ints


@dataclass(frozen=True)
class Dataset:
    """`values` (rows, columns) has the numeric `columns`, and then the codes of the `labels`.

    Of these, `sensors` lists the columns whose `readings` may be hidden. `spread`, `low` and `high`
    are each one's standard deviation and range, which scale the scores. No method sees those, or
    the `target` of a downstream model. `options` tell our methods how the table was read.

    Several `sites` lie end to end, and are named in the index. Those of a 3-D array each have
    `steps` rows. The table as given has `shape`; `rows` maps its rows to `values`, and `places`
    maps the columns of `values` to its columns.
    """

    name: str
    values: Floats
    readings: Bools
    index: pd.Index
    columns: pd.Index
    labels: list[LabelColumn]
    drivers: list[Hashable]
    sensors: Ints
    is_angle: Bools
    spread: Floats
    low: Floats
    high: Floats
    target: pd.Series | None
    ordered: bool
    sites: Ints | None
    site_column: LabelColumn | None
    steps: int | None
    is_array: bool
    options: dict[str, Any]
    shape: tuple[int, int]
    rows: Ints | None
    places: Ints
    notes: list[str]

    @cached_property
    def names(self) -> list[Hashable]:
        return [*self.columns, *(column.name for column in self.labels)]

    def key_of(self, name: Hashable) -> Hashable:
        """What a column is called in the table that a method gets."""
        return self.names.index(name) if self.is_array else name

    def take(self, rows: slice | Bools) -> "Dataset":
        """Some of the rows, to give to a method. Of a 3-D array, take whole samples."""
        values = self.values[rows]
        index = self.index[rows]
        if isinstance(self.index, pd.RangeIndex) and not self.ordered:
            index = pd.RangeIndex(len(values))  # or the skipped numbers would be read as positions
        sites = None if self.sites is None else self.sites[rows]
        return replace(self, values=values, index=index, sites=sites, target=None)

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


def _label_column(name: Hashable, labels: Sequence[Any], codes: Floats | Ints) -> LabelColumn:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]
    if are_identifiers(len(counts), counts.sum()):
        commonest = commonest[:0]
    return LabelColumn(name, pd.Index(labels), np.sort(commonest))


def _target_of(intake: Intake, target: Hashable) -> pd.Series:
    values = pd.Series(
        intake.table.values[:, intake.table.columns.index(target)], name=target
    ).dropna()
    labels = intake.container.labels.get(target)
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


def _check_present(option: str, wanted: Sequence[Hashable], name: str, names: list[Any]) -> None:
    if wanted and not any(column in names for column in wanted):
        lack = f"Table {name!r} has no column {wanted[0]!r} for "
        known = ", ".join(map(str, names[:30]))
        raise ValueError(Message(lack, Option(option), f". It has: {known}."))


def prepare(
    table: Any,
    name: str = "table",
    *,
    drivers: Sequence[Hashable] = (),
    hide: Sequence[Hashable] = (),
    target: Hashable = None,
    missing: Missing = "auto",
    kinds: Kinds = "auto",
    ordered: Ordered = "auto",
    groups: Groups = None,
    axis: Hashable = None,
    uses_axis: bool = True,
) -> Dataset:
    """Check a table as an imputer would. It need not have all the `drivers`, `hide` and `kinds`.

    Sensors are the numeric columns that vary and are no drivers, flags or codes. `hide` names
    others, which may hold labels.
    """
    if isinstance(table, np.ndarray) and table.ndim == 1:
        table = table.reshape(-1, 1)
    container = open_container(table, {}, axis, groups if ordered else [])
    names = container.columns
    sites = container.sites if ordered else None
    _check_present("hide", hide, name, names)
    _check_present("target", [target] * (target is not None), name, names)
    intake = take_in(container, missing, ordered, uses_axis, sites=sites)
    site_codes = site_column = None
    index = intake.stamps
    if sites:
        site_codes = intake.table.axis.site_of
        index = _site_index(intake, sites)
        site_column = _label_column("site", list(map(site_name, sites.keys)), site_codes)
    if not isinstance(kinds, str):
        kinds = {column: kind for column, kind in kinds.items() if column in names}
    kind_of = np.array(recognise_kinds(intake, kinds))
    summary = intake.table.summary

    apart = [target, *(index.names if sites else ())]
    usable = [j for j, n in enumerate(names) if n not in apart and j not in container.inert]
    usable = [j for j in usable if summary.readings[j]]
    numeric = [j for j in usable if intake.is_number[j]]
    labelled = [j for j in usable if not intake.is_number[j]]
    places = np.array(numeric + labelled, np.int64)
    values = np.ascontiguousarray(intake.table.values[:, places])
    is_angle = kind_of[places] == Angle.name
    readings = np.ascontiguousarray(_readings(intake)[:, places])
    spread = summary.sd[places]
    if sites or is_angle.any():
        spread = np.array(
            [_spread(values[:, k], is_angle[k], site_codes) for k in range(len(places))]
        )
    varies = (summary.high > summary.low)[places] & (spread > 1e-9 * summary.sd[places])
    sensors = [
        k
        for k, j in enumerate(places)
        if varies[k]
        and np.count_nonzero(readings[:, k]) > KEPT_READINGS
        and names[j] not in drivers
        and (names[j] in hide if hide else k < len(numeric) and kind_of[j] not in METADATA)
    ]
    if not sensors:
        raise ValueError(
            f"Table {name!r} has no readings to hide. That needs a numeric column that varies, "
            "is no driver, and has at least three readings."
        )
    is_array = isinstance(container, ArrayContainer)
    options: dict[str, Any] = {"kinds": kinds, "ordered": ordered, "groups": None if sites else []}
    if sites and not is_array:
        options["groups"] = list(index.names[: sites.keys.nlevels])
        options["axis"] = index.names[-1] if sites.aligned else None
    return Dataset(
        name=name,
        values=values,
        readings=readings,
        index=index,
        columns=pd.Index([names[j] for j in numeric], tupleize_cols=False),
        labels=[
            _label_column(names[j], container.labels[names[j]], intake.table.values[:, j])
            for j in labelled
        ],
        drivers=[column for column in drivers if column in [names[j] for j in usable]],
        sensors=np.array(sensors),
        is_angle=is_angle,
        spread=spread,
        low=summary.low[places],
        high=summary.high[places],
        target=None if target is None else _target_of(intake, target),
        ordered=intake.table.ordered,
        sites=site_codes,
        site_column=site_column,
        steps=np.shape(table)[1] if sites and is_array else None,
        is_array=is_array,
        options=options,
        shape=container.values.shape,
        rows=intake.rows,
        places=places,
        notes=intake.notes,
    )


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


def _by_table(option: str, given: Any, tables: Mapping[str, Any]) -> dict[str, Any]:
    """One value for all the tables, or a mapping of their names to a value for each."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(tables, given)
    values = {str(name): value for name, value in given.items()}
    for name in values.keys() - tables.keys():
        known = f" names the table {name!r}, but the tables are: {', '.join(tables)}."
        raise ValueError(Message(Option(option), known))
    return dict.fromkeys(tables) | values


def _check_names(datasets: list[Dataset], kind: str, names: list[Hashable]) -> None:
    """A "driver" or "sensor" may be absent from some of the `datasets`, but not from all."""
    found = {name for one in datasets for name in one.drivers}
    if kind == "sensor":
        found = {one.names[j] for one in datasets for j in one.sensors}
    for name in names:
        if name not in found:
            lack = "No table has the" if len(datasets) > 1 else f"{datasets[0].name!r} has no"
            columns = dict.fromkeys(str(n) for dataset in datasets for n in dataset.names[:30])
            raise ValueError(f"{lack} {kind} {name!r}. Columns: {', '.join(columns)}.")


def prepare_all(
    tables: dict[str, Any], by_table: dict[str, Any], kinds: Any, **options: Any
) -> list[Dataset]:
    """Each option in `by_table` has one value for all the tables, or one for each."""
    values = {option: _by_table(option, given, tables) for option, given in by_table.items()}
    for option in ("drivers", "hide"):
        values[option] = {name: as_list(given) for name, given in values[option].items()}
    datasets = [
        prepare(table, name, kinds=kinds, **{o: values[o][name] for o in values}, **options)
        for name, table in tables.items()
    ]
    for kind, option in (("driver", "drivers"), ("sensor", "hide")):
        differs = isinstance(by_table[option], Mapping)
        for group in [[one] for one in datasets] if differs else [datasets]:
            _check_names(group, kind, values[option][group[0].name])
    for name in () if isinstance(kinds, str) else kinds:
        if not any(name in dataset.options["kinds"] for dataset in datasets):
            raise ValueError(Message(Option("kinds"), f" names {name!r}, which is no column."))
    return datasets
