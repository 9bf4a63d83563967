"""The tables of a comparison by name, and the options that may differ between them."""

from collections.abc import Hashable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.preparation import prepare
from fastimpute.experiments.specs import as_list, check_distinct
from fastimpute.messages import Message, Option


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
    """One value for all the tables, or a mapping of their names to their own."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(tables, given)
    own = {str(name): value for name, value in given.items()}
    for name in own.keys() - tables.keys():
        known = f" names the table {name!r}, but the tables are: {', '.join(tables)}."
        raise ValueError(Message(Option(option), known))
    return dict.fromkeys(tables) | own


def check_names(datasets: list[Dataset], kind: str, names: list[Hashable]) -> None:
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
    own = {option: _by_table(option, given, tables) for option, given in by_table.items()}
    own |= {o: {name: as_list(own[o][name]) for name in tables} for o in ("drivers", "hide")}
    datasets = [
        prepare(table, name, kinds=kinds, **{o: own[o][name] for o in own}, **options)
        for name, table in tables.items()
    ]
    for kind, option in (("driver", "drivers"), ("sensor", "hide")):
        differs = isinstance(by_table[option], Mapping)
        for group in [[one] for one in datasets] if differs else [datasets]:
            check_names(group, kind, own[option][group[0].name])
    for name in () if isinstance(kinds, str) else kinds:
        if not any(name in dataset.options["kinds"] for dataset in datasets):
            raise ValueError(Message(Option("kinds"), f" names {name!r}, which is no column."))
    return datasets
