"""What a comparison will run, with every option checked before any work starts."""

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.fingerprints import code_version
from fastimpute.experiments.holdout import as_downstream, check_test_size
from fastimpute.experiments.masks import check_rate
from fastimpute.experiments.methods import prepare_methods
from fastimpute.experiments.metrics import Scorer
from fastimpute.experiments.own_masks import OwnGaps, bind_fixed_mask, read_patterns
from fastimpute.experiments.preparation import prepare
from fastimpute.experiments.prepared import PreparedMethod
from fastimpute.experiments.scoring import Scoring, read_metrics
from fastimpute.experiments.specs import (
    as_list,
    check_distinct,
    name_of,
)
from fastimpute.experiments.trials import Case
from fastimpute.kinds.recognition import Kinds
from fastimpute.messages import Message, Option
from fastimpute.models.options import check_count
from fastimpute.tables.codes import Missing
from fastimpute.tables.intake import Ordered

DEFAULT_METHODS = ("auto", "correlation", "linear")
MOST_RUNS = 20_000_000  # their rows take 3 GB


@dataclass(frozen=True)
class Experiment:
    """Every method on `runs` masks of every case, to be ranked by `metric`."""

    datasets: list[Dataset]
    methods: list[PreparedMethod]
    cases: list[Case]
    runs: int
    scoring: Scoring
    metric: str
    greater_is_better: tuple[str, ...]
    version_key: Any
    settings: dict[str, Any]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.cases), self.runs, len(self.methods)

    @property
    def sign(self) -> int:
        """1 if less of `metric` is better, and -1 if more is."""
        return -1 if self.metric in self.greater_is_better else 1

    @property
    def has_fixed_masks(self) -> bool:
        return all(case.has_fixed_mask for case in self.cases)

    @property
    def case_labels(self) -> list[tuple[str, str, float]]:
        return [(self.datasets[case.table].name, case.gaps.label, case.rate) for case in self.cases]


def _named_tables(tables: Any) -> dict[str, Any]:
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


def _datasets(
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


def _cases(
    tables: list[Any], datasets: list[Dataset], patterns: list[Any], rates: list[Any], seed: int
) -> list[Case]:
    cases: list[Case] = []
    for (k, dataset), gaps in itertools.product(enumerate(datasets), patterns):
        kinds = [(gaps, float(rate)) for rate in rates]
        if isinstance(gaps, OwnGaps) and gaps.is_fixed:
            kinds = [bind_fixed_mask(gaps, tables[k], dataset)]
        for kind in kinds:
            cases.append(case := Case(len(cases), k, *kind, seed))
            masks = case.masks(dataset)  # which refuses what is impossible
            if isinstance(gaps, OwnGaps) and not masks.draw(0)[0].any():
                raise ValueError(f"The mask {gaps.label!r} hides no reading of {dataset.name!r}.")
    return cases


def _check_metric(metric: str, scoring: Scoring, datasets: list[Dataset]) -> None:
    if metric not in scoring.columns:
        raise ValueError(Message("A downstream score needs ", Option("target"), "."))
    if metric == "pfc" and not any(one.sensors[-1] >= len(one.columns) for one in datasets):
        raise ValueError(Message("pfc scores labels. Name their columns in ", Option("hide"), "."))


def _plain(given: Any) -> Any:
    if isinstance(given, Mapping):
        return {str(name): _plain(value) for name, value in given.items()}
    return list(map(str, as_list(given)))


def make_experiment(
    tables: Any,
    methods: Any = DEFAULT_METHODS,
    *,
    patterns: Any = "points",
    rates: Any = 0.1,
    runs: int = 50,
    seed: int = 0,
    drivers: Any = None,
    hide: Any = None,
    missing: Missing = "auto",
    kinds: Kinds = "auto",
    ordered: Ordered = "auto",
    groups: Any = None,
    axis: Any = None,
    metric: Any = None,
    level: float = 0.95,
    test_size: float | None = None,
    target: Any = None,
    model: Any = None,
    scoring: Any = None,
    version_key: Any = None,
) -> Experiment:
    """Check everything about a comparison, and fill nothing. See `compare`."""
    check_count("runs", runs)
    check_count("seed", seed, 0)
    gaps = read_patterns(patterns)
    for rate in (rates := as_list(rates)):
        check_rate(rate)
    check_distinct("rate", rates)
    prepared, tables = prepare_methods(methods, level), _named_tables(tables)
    total = len(tables) * len(gaps) * len(rates) * runs * len(prepared)
    if total > MOST_RUNS:
        raise ValueError(f"That is {total:,} runs, and the limit is {MOST_RUNS:,}. Split them up.")

    uses_axis = any(getattr(method.imputer, "uses_axis", True) for method in prepared)
    by_table = {"drivers": drivers, "hide": hide, "target": target, "groups": groups, "axis": axis}
    datasets = _datasets(
        tables, by_table, kinds, missing=missing, ordered=ordered, uses_axis=uses_axis
    )
    cases = _cases(list(tables.values()), datasets, gaps, rates, int(seed))
    for dataset in datasets if test_size is not None else ():
        check_test_size(test_size, dataset)
    hides_numbers = any(one.sensors[0] < len(one.columns) for one in datasets)
    metric, own = read_metrics(metric or ("nrmse" if hides_numbers else "pfc"))
    measured = Scoring(level, test_size, own, as_downstream(model, scoring, datasets))
    _check_metric(metric, measured, datasets)
    greater = ["r2", "downstream"]
    if own:
        scorer = Scorer(datasets[0], cases[0].masks(datasets[0]).draw(0)[0])
        greater += [one.name for one in own if one.prefers_greater(datasets[0], scorer)]

    settings = {
        "tables": list(tables),
        "methods": [method.name for method in prepared],
        "patterns": [one.label for one in gaps],
        "rates": list(map(float, rates)),
        "runs": int(runs),
        "seed": int(seed),
        "drivers": _plain(drivers),
        "hide": _plain(hide),
        "metric": metric,
        "level": float(level),
    }
    rare = {"test_size": test_size, "target": target, "model": model, "scoring": scoring}
    rare |= {"kinds": kinds, "ordered": ordered, "groups": groups, "axis": axis}
    settings |= {
        name: name_of(value) for name, value in rare.items() if value not in (None, "auto")
    }
    settings["code"] = code_version()
    return Experiment(
        datasets, prepared, cases, int(runs), measured, metric, (*greater,), version_key, settings
    )
