"""What a comparison will run, with every option checked before any work starts."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fastimpute.experiments.collection import named_tables, prepare_all
from fastimpute.experiments.dataset import Dataset
from fastimpute.experiments.fingerprints import code_version
from fastimpute.experiments.holdout import as_downstream, check_test_size
from fastimpute.experiments.masks import check_rate
from fastimpute.experiments.methods import prepare_methods
from fastimpute.experiments.metrics import Scorer
from fastimpute.experiments.own_masks import OwnGaps, bind_fixed_mask, read_patterns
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
from fastimpute.options import check_count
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


def _cases(
    tables: list[Any], datasets: list[Dataset], patterns: list[Any], rates: list[Any], seed: int
) -> list[Case]:
    cases: list[Case] = []
    for (k, dataset), gaps in itertools.product(enumerate(datasets), patterns):
        hidden = [(gaps, float(rate)) for rate in rates]
        if isinstance(gaps, OwnGaps) and gaps.is_fixed:
            hidden = [bind_fixed_mask(gaps, tables[k], dataset)]
        for gaps_and_rate in hidden:
            cases.append(case := Case(len(cases), k, *gaps_and_rate, seed))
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
    prepared, tables = prepare_methods(methods, level), named_tables(tables)
    total = len(tables) * len(gaps) * len(rates) * runs * len(prepared)
    if total > MOST_RUNS:
        raise ValueError(f"That is {total:,} runs, and the limit is {MOST_RUNS:,}. Split them up.")

    uses_axis = any(getattr(method.imputer, "uses_axis", True) for method in prepared)
    by_table = {"drivers": drivers, "hide": hide, "target": target, "groups": groups, "axis": axis}
    datasets = prepare_all(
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
