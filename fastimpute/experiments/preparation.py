"""From a user's table of any type to a `Dataset`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.dataset import KEPT_READINGS, Dataset, LabelColumn
from fastimpute.kernels.policy import Bools, Floats, Ints
from fastimpute.kinds.angle import Angle
from fastimpute.kinds.metadata import METADATA, are_identifiers
from fastimpute.kinds.recognition import Kinds, recognise_kinds
from fastimpute.messages import Message, Option
from fastimpute.tables.codes import Missing
from fastimpute.tables.containers import ArrayContainer
from fastimpute.tables.intake import Intake, Ordered, take_in
from fastimpute.tables.opening import open_container
from fastimpute.tables.sites import Groups, site_name
from fastimpute.tables.stacking import Stacked, stacked

_MOST_INDICATORS = 200  # of one label column, so that memory stays linear in the rows


def _label_column(name: Hashable, labels: Sequence[Any], codes: Floats | Ints) -> LabelColumn:
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]
    if are_identifiers(len(counts), counts.sum()):
        commonest = commonest[:0]
    return LabelColumn(name, pd.Index(labels), np.sort(commonest))


def _target_of(intake: Intake, target: Hashable) -> pd.Series:
    values = pd.Series(intake.values[:, intake.columns.index(target)], name=target).dropna()
    labels = intake.container.labels.get(target)
    return values if labels is None else values.map(dict(enumerate(labels)))


def _site_index(table: Stacked) -> pd.Index:
    """Each row's site and, if the sites share an axis, its place there."""
    sites = table.sites
    keys = sites.keys[table.stack.series]
    levels = [keys.get_level_values(k) for k in range(keys.nlevels)]
    names = [f"site {k}" if key.name is None else key.name for k, key in enumerate(levels, 1)]
    if sites.aligned:
        levels.append(table.stamps)
        names.append("step" if sites.axis_name is None else sites.axis_name)
    index = pd.MultiIndex.from_arrays(levels, names=names)
    return index if index.nlevels > 1 else index.get_level_values(0)


def _deviations(values: Floats, is_angle: Bools, sites: Ints | None) -> Floats:
    """From each column's mean at its site; for an angle, from its mean direction."""

    def means(part: Floats) -> Floats:
        groups = np.zeros(len(part)) if sites is None else sites
        return pd.DataFrame(part).groupby(groups).transform("mean").to_numpy()

    deviations = values - means(values)
    if is_angle.any():
        radians = np.radians(angles := values[:, is_angle])
        usual = np.degrees(np.arctan2(means(np.sin(radians)), means(np.cos(radians))))
        deviations[:, is_angle] = Angle.difference(angles, usual)
    return deviations


def _readings(intake: Intake) -> Bools:
    """A value beyond a detection limit is only a stand-in, and no truth to score against."""
    readings, (rows, columns, *_) = ~np.isnan(intake.values), intake.container.censored
    readings[rows if intake.rows is None else intake.rows[rows], columns] = False
    return readings


def _check_present(option: str, wanted: Sequence[Hashable], name: str, names: list[Any]) -> None:
    if wanted and not any(column in names for column in wanted):
        lack, known = f"Table {name!r} has no column {wanted[0]!r} for ", names[:30]
        raise ValueError(Message(lack, Option(option), f". It has: {', '.join(map(str, known))}."))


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
    names, sites = container.columns, container.sites if ordered else None
    _check_present("hide", hide, name, names)
    _check_present("target", [target] * (target is not None), name, names)
    intake = take_in(container, missing, False if sites else ordered, uses_axis)
    site_codes, site_column, index = None, None, intake.sorted_stamps()
    if sites:
        by_site = stacked(intake, sites)
        intake, site_codes, index = by_site.intake, by_site.stack.series, _site_index(by_site)
        site_column = _label_column("site", list(map(site_name, sites.keys)), site_codes)
    if not isinstance(kinds, str):
        kinds = {column: kind for column, kind in kinds.items() if column in names}
    kind_of, summary = np.array(recognise_kinds(intake, kinds)), intake.summary

    apart = [target, *(index.names if sites else ())]
    usable = [j for j, n in enumerate(names) if n not in apart and j not in container.inert]
    usable = [j for j in usable if summary.readings[j]]
    numeric = [j for j in usable if intake.is_number[j]]
    labelled = [j for j in usable if not intake.is_number[j]]
    places = np.array(numeric + labelled, np.int64)
    values, is_angle = np.ascontiguousarray(intake.values[:, places]), kind_of[places] == Angle.name
    readings, spread = np.ascontiguousarray(_readings(intake)[:, places]), summary.sd[places]
    if sites or is_angle.any():
        spread = np.sqrt(np.nanmean(_deviations(values, is_angle, site_codes) ** 2, axis=0))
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
            _label_column(names[j], container.labels[names[j]], intake.values[:, j])
            for j in labelled
        ],
        drivers=[column for column in drivers if column in [names[j] for j in usable]],
        sensors=np.array(sensors),
        is_angle=is_angle,
        spread=spread,
        low=summary.low[places],
        high=summary.high[places],
        target=None if target is None else _target_of(intake, target),
        ordered=intake.ordered,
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
