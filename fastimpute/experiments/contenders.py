"""The methods of a comparison: specs, imputers and functions, each behind one timed call."""

import contextlib
import copy
import functools
import inspect
import itertools
import math
import os
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import joblib
import numpy as np

from fastimpute.engine.filler import impute
from fastimpute.experiments import specs
from fastimpute.experiments.conversion import in_table_units, numeric_table, read_output
from fastimpute.experiments.preparation import Dataset
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.methods import METHODS, make_method
from fastimpute.methods.base import FillMethod
from fastimpute.options import plain_value

_WARM_UP_CELLS = 2000
_WARM_UP_ROWS = 40
_OPENING = ("axis", "groups", "ordered")  # the options that say how to open a table
_warmed: set[str] = set()


class TimedFill(NamedTuple):
    """The filled table and any bounds, in the layout of `Dataset.values`, and the time taken."""

    tables: list[Floats]
    seconds: float
    cpu_seconds: float


def cpu_time() -> float:
    """CPU time of the process and its children; of the thread alone where runs share a process."""
    if threading.current_thread() is not threading.main_thread():
        return time.thread_time()
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def can_fill_new_rows(imputer: Any) -> bool:
    fits = hasattr(imputer, "fit") and hasattr(imputer, "transform")
    return fits or isinstance(imputer, FillMethod)


def _is_imputer(method: Any) -> bool:
    return hasattr(method, "fit_transform") or can_fill_new_rows(method)


def set_seeds(estimator: Any, seed: int) -> None:
    """Set the options named `random_state`, at any depth, that are not set."""
    for name, value in estimator.get_params().items() if hasattr(estimator, "get_params") else ():
        if name.rpartition("__")[2] == "random_state" and value is None:
            estimator.set_params(**{name: seed})


def _fit_and_fill(imputer: Any, table: Any) -> Any:
    for name in ("fit_impute", "fit_transform"):
        if hasattr(imputer, name):
            return getattr(imputer, name)(table)
    if not can_fill_new_rows(imputer):
        return imputer(table)
    imputer.fit(table)
    return imputer.transform(table)


def _fill_new_rows(imputer: Any, table: Any) -> Any:
    if not can_fill_new_rows(imputer):
        return _fit_and_fill(imputer, table)
    return imputer.impute(table) if hasattr(imputer, "fit_impute") else imputer.transform(table)


def _tables_of(output: Any) -> Sequence[Any]:
    """The filled table and any bounds, from a table, a triple or an `Imputation`."""
    if hasattr(output, "filled") and not hasattr(output, "shape"):  # masked arrays have `filled`
        output = output.filled, getattr(output, "lower", None), getattr(output, "upper", None)
    if not (isinstance(output, tuple) and len(output) == 3):
        return [output]
    return output[:1] if output[1] is None or output[2] is None else output


def _changed_options(method: FillMethod) -> dict[str, Any]:
    """Less the shared ones left unset. The table's codes are settled before it is masked."""
    changed = {
        name: value
        for name, value in method.options().items()
        if type(value) is not type(usual := getattr(FillMethod, name, ...)) or value != usual
    }
    return changed | ({"missing": []} if isinstance(method.missing, str) else {})


class Contender:
    """A named, unfitted imputer or a function. `family` is its name without a grid's options.

    One of ours gives bounds at `level` and is told how the table was read, unless its options say
    otherwise. A built-in one runs through `impute`, which needs no scikit-learn.
    """

    def __init__(self, name: str, family: str, imputer: Any, labels: bool, level: float) -> None:
        self.name = name
        self.family = family
        self.imputer = imputer
        self._token = uuid.uuid4().hex
        self._is_ours = isinstance(imputer, FillMethod)
        self.is_built_in = self._is_ours and type(imputer).__module__.startswith("fastimpute.")
        self.labels = bool(labels) or self._is_ours
        if not self.is_built_in or hasattr(imputer, "get_params"):
            from sklearn.base import BaseEstimator, clone

            self._is_estimator = isinstance(imputer, BaseEstimator)
            self.imputer = clone(imputer, safe=False)
        if self._is_ours:
            imputer.check_options()
            self._options = {"level": level} | _changed_options(self.imputer)

    def _options_for(self, dataset: Dataset, seed: int) -> dict[str, Any]:
        usable = dataset.names if self.imputer.uses_labels else dataset.columns
        drivers = [dataset.key_of(name) for name in dataset.drivers if name in usable]
        told = dataset.options | {"random_state": seed} | ({"drivers": drivers} if drivers else {})
        return told | copy.deepcopy(self._options)  # a generator among them must start afresh

    def _fresh_copy(self, dataset: Dataset, seed: int) -> Any:
        from fastimpute.imputers.estimators import make_imputer

        imputer = (
            make_imputer(self.imputer.name) if self.is_built_in else copy.deepcopy(self.imputer)
        )
        set_seeds(imputer, seed)
        if self._is_ours:
            imputer.__dict__.update(self._options_for(dataset, seed))
        return imputer

    def _call(
        self, call: Callable[[Any, Any], Any], imputer: Any, dataset: Dataset, hidden: Bools
    ) -> TimedFill:
        # A scikit-learn estimator gets a 3-D array flattened; other code gets it as it is.
        labels = self.labels or bool(dataset.steps and not self._is_estimator)
        if self.is_built_in and callable(imputer) and self._options.keys().isdisjoint(_OPENING):
            table = dataset.opened_without(hidden)
        else:
            table = dataset.without(hidden) if labels else numeric_table(dataset, hidden)
        with joblib.parallel_config("sequential"):  # whatever n_jobs it was given
            start = time.perf_counter()
            cpu_start = cpu_time()
            output = call(imputer, table)
            cpu_seconds = cpu_time() - cpu_start
            seconds = time.perf_counter() - start
        filled, *bounds = _tables_of(output)
        if self._is_ours:
            values = read_output(filled, dataset, labels=True)
        else:
            values = in_table_units(filled, imputer, dataset, hidden, labels=labels)
        bounds = [read_output(bound, dataset, labels=labels) for bound in bounds]
        return TimedFill([values, *bounds], seconds, cpu_seconds)

    def fill(
        self, dataset: Dataset, hidden: Bools, seed: int, test: Bools | None = None
    ) -> TimedFill:
        """Fill with a fresh copy. With `test` rows, it learns from the others alone."""
        if test is None and self.is_built_in:
            options = self._options_for(dataset, seed)
            imputer = functools.partial(impute, method=self.imputer.name, **options)
        else:
            imputer = self._fresh_copy(dataset, seed)
        if test is None:
            return self._call(_fit_and_fill, imputer, dataset, hidden)
        learnt = self._call(_fit_and_fill, imputer, dataset.take(~test), hidden[~test])
        new = self._call(_fill_new_rows, imputer, dataset.take(test), hidden[test])
        tables = np.full((len(new.tables), *hidden.shape), np.nan)
        tables[0, ~test] = learnt.tables[0]  # for a downstream model; only test rows are scored
        tables[:, test] = new.tables
        seconds = learnt.seconds + new.seconds
        return TimedFill(list(tables), seconds, learnt.cpu_seconds + new.cpu_seconds)

    def warm_up(self, dataset: Dataset) -> None:
        """Load the kernels of a built-in method, so that no run's time includes that."""
        if not self.is_built_in or self._token in _warmed:
            return
        _warmed.add(self._token)
        rows = max(_WARM_UP_ROWS, _WARM_UP_CELLS // dataset.values.shape[1])
        steps = dataset.steps or 1
        small = dataset.take(slice(math.ceil(rows / steps) * steps))
        hidden = np.zeros(small.values.shape, bool)
        hidden[2::7, dataset.sensors[0]] = True
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            self.fill(small, hidden, 0)


@dataclass(frozen=True)
class Method:
    """A method for `compare`, with what it needs beyond the default treatment.

    Parameters
    ----------
    method : a spec, an imputer or a function
    grid : mapping of options to lists of values, optional
        Each combination is compared as a separate method, named `name:option=value`.
    labels : bool
        Give it the label columns as pandas categories, and not as indicator columns.
    """

    method: Any
    _: KW_ONLY
    grid: Mapping[str, Sequence[Any]] | None = None
    labels: bool = False

    def __str__(self) -> str:
        return specs.name_of(self.method)


def _with_options(method: Any, options: dict[str, Any]) -> Any:
    """The imputer or function that a spec names, or the one given, with these `options` set."""
    if isinstance(method, str):
        name = method.partition(":")[0].strip()
        if name.lower() in METHODS or not specs.is_importable_spec(method):
            return make_method(name, **specs.parse_spec(method)[1] | options)
        if name == "sklearn.impute.IterativeImputer":
            from sklearn.experimental import enable_iterative_imputer  # noqa: F401
        method = specs.import_spec(method, "method")
    if not options:
        return method
    if hasattr(method, "set_params"):
        from sklearn.base import clone

        return clone(method).set_params(**options)
    if _is_imputer(method):
        raise ValueError(f"A grid needs set_params, which {type(method).__name__} lacks.")
    return functools.partial(method, **options)


def _check_usable(name: str, imputer: Any) -> None:
    if isinstance(imputer, type) or not (_is_imputer(imputer) or callable(imputer)):
        raise ValueError(
            f"The method {name!r} must be a name, a function, or an instance of an imputer "
            "with fit_transform, such as KNNImputer()."
        )
    try:
        with contextlib.suppress(ValueError):  # built-in functions may have no signature
            if not _is_imputer(imputer):
                inspect.signature(imputer).bind("a table")
    except TypeError as error:
        raise ValueError(f"The method {name!r} must take one table: {error}.") from None


def _grid_points(name: str, given: Method) -> Iterator[tuple[str, Any]]:
    if not given.grid:
        yield name, _with_options(given.method, {})
        return
    from sklearn.model_selection import ParameterGrid

    try:
        for options in ParameterGrid(given.grid):
            words = [f"{option}={specs.name_of(value)}" for option, value in options.items()]
            yield ":".join([name, *words]), _with_options(given.method, options)
    except TypeError as error:
        raise ValueError(f"Cannot use the grid of {name!r}: {error}") from error


def _as_method(name: str, given: Any) -> tuple[str, Method]:
    """A spec's options that have several values, as in `knn:n_neighbors=3|5`, are a grid."""
    if isinstance(given, Mapping):
        with specs.user_code(f"The method {name!r} takes the keys method, grid and labels"):
            given = Method(**given)
    method = given if isinstance(given, Method) else Method(given)
    if not isinstance(spec := method.method, str) or "|" not in spec:
        return name, method
    fixed = ":".join(part for part in spec.split(":") if "|" not in part)
    grid = {
        option.strip(): [plain_value(value.strip()) for value in values.split("|")]
        for option, _, values in (part.partition("=") for part in spec.split(":") if "|" in part)
    }
    whole = replace(method, method=fixed, grid={**grid, **(method.grid or {})})
    return (fixed if name == spec else name), whole


def prepare_methods(methods: Any, level: float = 0.95) -> list[Contender]:
    prepared = []
    for family, method in itertools.starmap(_as_method, specs.named(methods)):
        for name, imputer in _grid_points(family, method):
            _check_usable(name, imputer)
            prepared.append(Contender(name, family, imputer, method.labels, level))
    specs.check_distinct("method", [method.name for method in prepared])
    return prepared
