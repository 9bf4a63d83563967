"""Hide, fill and score: the part of a comparison that runs on a worker."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastimpute.experiments.contenders import PreparedMethod, prepare_methods
from fastimpute.experiments.journal import code_version
from fastimpute.experiments.masking import (
    Masks,
    OwnGaps,
    OwnMasks,
    bind_fixed_mask,
    check_rate,
    read_patterns,
)
from fastimpute.experiments.metrics import Scorer
from fastimpute.experiments.patterns import Gaps
from fastimpute.experiments.preparation import Dataset, named_tables, prepare_all
from fastimpute.experiments.scoring import (
    MaskScorer,
    Scoring,
    as_downstream,
    check_test_size,
    read_metrics,
)
from fastimpute.experiments.specs import (
    as_list,
    check_distinct,
    name_of,
)
from fastimpute.kernels.policy import Bools
from fastimpute.kinds.recognition import Kinds
from fastimpute.messages import Message, Option
from fastimpute.options import check_count
from fastimpute.tables.codes import Missing
from fastimpute.tables.intake import Ordered

_WARM_UP_CELLS, _WARM_UP_ROWS = 2000, 40
# Small masks are drawn many at a time: between fills, cold caches double their cost.
_BATCH_CELLS, _BATCH_TRIALS = 100_000, 50
_ERROR_CHARACTERS = 300
_warmed: set[str] = set()


class Case(NamedTuple):
    """One kind of mask. `number` and `table` count among the comparison's cases and tables."""

    number: int
    table: int
    gaps: Gaps | OwnGaps
    rate: float
    seed: int

    @property
    def has_fixed_mask(self) -> bool:
        return isinstance(self.gaps, OwnGaps) and self.gaps.is_fixed

    def masks(self, dataset: Dataset) -> Masks | OwnMasks:
        if isinstance(self.gaps, OwnGaps):
            return OwnMasks(dataset, self.gaps, self.rate, self.seed)
        return Masks(dataset, self.gaps, self.rate, self.seed)


class Row(NamedTuple):
    """The outcome of one run: the values of `Scoring.columns`, and the error if the method raised.

    It is not `final` if the machine was at fault, so that a resumed comparison tries again.
    """

    case: int
    run: int
    method: int
    values: list[float]
    error: str = ""
    final: bool = True


def warm_up(method: PreparedMethod, dataset: Dataset) -> None:
    """Load the kernels of one of our own methods, so that no run's time includes that."""
    if not method.is_built_in or method.token in _warmed:
        return
    _warmed.add(method.token)
    rows, steps = max(_WARM_UP_ROWS, _WARM_UP_CELLS // dataset.values.shape[1]), dataset.steps or 1
    small = dataset.take(slice(math.ceil(rows / steps) * steps))
    hidden = np.zeros(small.values.shape, bool)
    hidden[2::7, dataset.sensors[0]] = True
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        method.fill(small, hidden, 0)


def _with_masks(
    dataset: Dataset, scoring: Scoring, case: Case, trials: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int, Bools, int, MaskScorer]]:
    """Add each trial's hidden cells, seed and scorer."""
    masks, trials = case.masks(dataset), iter(trials)
    size = min(max(_BATCH_CELLS // dataset.values.size, 1), _BATCH_TRIALS)
    drawn: dict[int, tuple[Bools, int, MaskScorer]] = {}

    def draw(run: int) -> tuple[Bools, int, MaskScorer]:
        hidden, seed = masks.draw(run)
        return hidden, seed, MaskScorer(scoring, dataset, hidden, seed)

    while batch := list(itertools.islice(trials, size)):
        with warnings.catch_warnings(action="ignore"):
            drawn = {run: drawn.get(run) or draw(run) for run in dict(batch)}
        yield from ((run, method, *drawn[run]) for run, method in batch)


def run_trials(
    dataset: Dataset,
    methods: list[PreparedMethod],
    scoring: Scoring,
    case: Case,
    trials: Iterable[tuple[int, int]],
) -> Iterator[Row]:
    """Carry out (run, method) pairs. Those of one run share its mask, so keep them together."""
    for run, k, hidden, seed, score in _with_masks(dataset, scoring, case, trials):
        warm_up(methods[k], dataset)
        fill, text, final = None, "", True
        # A warning would come once a run, and the caller's filters must not change a score.
        with warnings.catch_warnings(action="ignore"):
            try:
                fill = methods[k].fill(dataset, hidden, seed, score.test)
            except (Exception, SystemExit) as error:
                text = " ".join(f"{type(error).__name__}: {error}".split())[:_ERROR_CHARACTERS]
                final = not isinstance(error, MemoryError | OSError | ImportError)
            values = score(fill)
        yield Row(case.number, run, k, values, text, final)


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
