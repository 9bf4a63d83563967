"""The methods of a comparison: specs, imputers and functions, each behind one timed call."""

import copy
import functools
import inspect
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import joblib
import numpy as np

from fastimpute.engine.filler import Filler, impute
from fastimpute.experiments import specs
from fastimpute.experiments.conversion import in_table_units, numeric_table, read_output
from fastimpute.experiments.preparation import Dataset
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.methods import METHODS, make_method
from fastimpute.methods.base import FillMethod
from fastimpute.tables.containers import Container
from fastimpute.tables.opening import open_container


class TimedFill(NamedTuple):
    """Tables in the layout of `Dataset.values`, and the time that they took."""

    values: Floats
    lower: Floats | None
    upper: Floats | None
    seconds: float
    cpu_seconds: float

    @classmethod
    def of_failure(cls, dataset: Dataset) -> "TimedFill":
        gaps = np.full(dataset.values.shape, np.nan)
        return cls(gaps, gaps, gaps, np.nan, np.nan)


def cpu_time() -> float:
    """CPU time of the process and its children; of the thread alone where runs share a process."""
    if threading.current_thread() is not threading.main_thread():
        return time.thread_time()
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def can_fill(imputer: Any) -> bool:
    return hasattr(imputer, "fit_transform") or can_fill_new_rows(imputer)


def can_fill_new_rows(imputer: Any) -> bool:
    fits = hasattr(imputer, "fit") and hasattr(imputer, "transform")
    return fits or isinstance(imputer, FillMethod | Filler)


def seed_options(estimator: Any) -> list[str]:
    """The options named `random_state`, at any depth, that are not set."""
    options = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return [
        name
        for name, value in options.items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]


def _fit_and_fill(imputer: Any, table: Any) -> Any:
    for name in ("fit_impute", "fit_transform"):
        if hasattr(imputer, name):
            return getattr(imputer, name)(table)
    if not can_fill_new_rows(imputer):
        return imputer(table)
    imputer.fit(table)
    return imputer.transform(table)


def _fill_once(imputer: Any, table: Any) -> Any:
    """Where no fit is to be kept, `impute` can pass over steps that would change nothing."""
    if not isinstance(imputer, Filler) or not imputer.method.is_direct:
        return _fit_and_fill(imputer, table)
    kind = type(imputer.method)
    changed = {
        name: value
        for name, value in vars(imputer.method).items()
        if type(value) is not type(usual := getattr(kind, name)) or value != usual
    }
    return impute(table, kind.name, **changed)


def _fill_new_rows(imputer: Any, table: Any) -> Any:
    if not can_fill_new_rows(imputer):
        return _fit_and_fill(imputer, table)
    return imputer.impute(table) if hasattr(imputer, "fit_impute") else imputer.transform(table)


def _tables_of(output: Any) -> tuple[Any, Any, Any]:
    """The filled table and its bounds, from a table, a triple or an `Imputation`."""
    if isinstance(output, tuple) and len(output) == 3:
        return output
    if hasattr(output, "filled") and not hasattr(output, "shape"):  # masked arrays have `filled`
        return output.filled, getattr(output, "lower", None), getattr(output, "upper", None)
    return output, None, None


def _describe_table(imputer: FillMethod, dataset: Dataset) -> None:
    """Tell one of our methods what was declared of the table, unless its options say otherwise."""
    usable = [name for name in dataset.drivers if imputer.uses_labels or name in dataset.columns]
    options = dataset.options | {"drivers": list(map(dataset.key_of, usable)) or None}
    if not isinstance(kinds := dataset.options["kinds"], str):
        options["kinds"] = {dataset.key_of(n): kinds[n] for n in dataset.names if n in kinds}
    for name, value in options.items():
        current = getattr(imputer, name)
        if current is None or (isinstance(current, str) and current == "auto"):
            setattr(imputer, name, value)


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


class PreparedMethod:
    """A named, unfitted imputer or a function. `family` is its name without a grid's options.

    Where it can be, one of our imputers is held `is_bare`: as its method, with no scikit-learn.
    """

    def __init__(self, name: str, family: str, imputer: Any, *, labels: bool = False) -> None:
        self.name = name
        self.family = family
        self.token = uuid.uuid4().hex
        self.is_ours = isinstance(imputer, FillMethod)
        self.is_built_in = type(imputer).__module__.startswith("fastimpute.")
        self.labels = bool(labels) or self.is_ours
        self._seed_options = seed_options(imputer)
        self.is_bare = self.is_ours and self.is_built_in and "__" not in "".join(self._seed_options)
        self._opened: tuple[Dataset | None, Container | None] = None, None
        if self.is_bare:
            self.imputer = imputer.filler().method if hasattr(imputer, "filler") else imputer
        else:
            from sklearn.base import BaseEstimator, clone

            self._is_estimator = isinstance(imputer, BaseEstimator)
            self.imputer = clone(imputer, safe=False)
        if self.is_ours:
            self.imputer.check_options()
            if isinstance(self.imputer.missing, str):
                self.imputer.missing = []  # the table's codes are settled before it is masked

    def _fresh_copy(self, dataset: Dataset, seed: int) -> Any:
        if self.is_bare and self.imputer.random_state is None:
            imputer = copy.copy(self.imputer)  # our methods change no option while fitting
            imputer.random_state = seed
        else:
            imputer = copy.deepcopy(self.imputer)
            if self._seed_options:
                imputer.set_params(**dict.fromkeys(self._seed_options, seed))
        if self.is_ours:
            _describe_table(imputer, dataset)
        return Filler(imputer) if self.is_bare else imputer

    def _table(self, imputer: Any, dataset: Dataset, hidden: Bools) -> Any:
        """With its labels. A bare method has a table of numbers opened once for all its runs."""
        if not self.is_bare or dataset.labels or imputer.pipeline is not None:
            return dataset.without(hidden)
        opened_for, whole = self._opened
        if opened_for is not dataset or whole is None:
            method = imputer.method
            groups = method.groups if method.ordered else []
            whole = open_container(dataset.without(False), {}, method.axis, groups)
            self._opened = dataset, whole
        return dataset.without(hidden) if whole.inert else _Masked(whole, hidden)

    def _call(
        self, call: Callable[[Any, Any], Any], imputer: Any, dataset: Dataset, hidden: Bools
    ) -> TimedFill:
        # A scikit-learn estimator gets a 3-D array flattened; other code gets it as it is.
        labels = self.labels or bool(dataset.steps and not self._is_estimator)
        table = self._table(imputer, dataset, hidden) if labels else numeric_table(dataset, hidden)
        with joblib.parallel_config("sequential"):  # whatever n_jobs it was given
            start = time.perf_counter()
            cpu_start = cpu_time()
            output = call(imputer, table)
            cpu_seconds = cpu_time() - cpu_start
            seconds = time.perf_counter() - start
        filled, *bounds = _tables_of(output)
        if self.is_ours:
            values = read_output(filled, dataset, labels=True)
        else:
            values = in_table_units(filled, imputer, dataset, hidden, labels=labels)
        if bounds[0] is None or bounds[1] is None:
            return TimedFill(values, None, None, seconds, cpu_seconds)
        lower, upper = (read_output(bound, dataset, labels=labels) for bound in bounds)
        return TimedFill(values, lower, upper, seconds, cpu_seconds)

    def fill(
        self, dataset: Dataset, hidden: Bools, seed: int, test: Bools | None = None
    ) -> TimedFill:
        """Fill with a fresh copy. With `test` rows, it learns from the others alone."""
        imputer = self._fresh_copy(dataset, seed)
        if test is None:
            return self._call(_fill_once, imputer, dataset, hidden)
        learnt = self._call(_fit_and_fill, imputer, dataset.take(~test), hidden[~test])
        new = self._call(_fill_new_rows, imputer, dataset.take(test), hidden[test])

        def joined(train_rows: Floats | None, test_rows: Floats | None) -> Any:
            if test_rows is None:
                return None
            whole = np.empty(hidden.shape)
            whole[~test] = np.nan if train_rows is None else train_rows
            whole[test] = test_rows
            return whole

        values, lower, upper = map(joined, learnt[:3], new[:3])
        seconds = learnt.seconds + new.seconds
        return TimedFill(values, lower, upper, seconds, learnt.cpu_seconds + new.cpu_seconds)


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


def _from_spec(spec: str) -> Any:
    name = spec.partition(":")[0].strip()
    if name.lower() in METHODS or not specs.is_importable_spec(spec):
        return make_method(name, **specs.parse_spec(spec)[1])
    if name == "sklearn.impute.IterativeImputer":
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    return specs.import_spec(spec, "method")


def _check_usable(name: str, imputer: Any) -> None:
    if isinstance(imputer, type) or not (can_fill(imputer) or callable(imputer)):
        raise ValueError(
            f"The method {name!r} must be a name, a function, or an instance of an imputer "
            "with fit_transform, such as KNNImputer()."
        )
    if not can_fill(imputer):
        try:
            inspect.signature(imputer).bind("a table")
        except TypeError as error:
            raise ValueError(f"The method {name!r} must take one table: {error}.") from None
        except ValueError:  # built-in functions may have no signature
            pass


def _with_options(imputer: Any, options: dict[str, Any]) -> Any:
    from sklearn.base import clone

    from fastimpute.imputers.estimators import make_imputer

    if isinstance(imputer, FillMethod) and not hasattr(imputer, "set_params"):
        imputer = make_imputer(imputer.name, **imputer.options())
    if hasattr(imputer, "set_params"):
        return clone(imputer).set_params(**options)
    if can_fill(imputer):
        raise ValueError(f"A grid needs set_params, which {type(imputer).__name__} lacks.")
    return functools.partial(imputer, **options)


def _grid_points(name: str, given: Method) -> Iterator[tuple[str, Any]]:
    imputer = _from_spec(given.method) if isinstance(given.method, str) else given.method
    if not given.grid:
        yield name, imputer
        return
    from sklearn.model_selection import ParameterGrid

    try:
        for options in ParameterGrid(given.grid):
            words = [f"{option}={specs.name_of(value)}" for option, value in options.items()]
            yield ":".join([name, *words]), _with_options(imputer, options)
    except TypeError as error:
        raise ValueError(f"Cannot use the grid of {name!r}: {error}") from error


def _as_method(name: str, given: Any) -> tuple[str, Method]:
    """A spec's options that have several values, as in `knn:n_neighbors=3|5`, are a grid."""
    if isinstance(given, Mapping):
        try:
            given = Method(**given)
        except TypeError:
            keys = "method, grid and labels"
            raise ValueError(f"The method {name!r} takes the keys {keys}.") from None
    method = given if isinstance(given, Method) else Method(given)
    if not isinstance(spec := method.method, str) or "|" not in spec:
        return name, method
    fixed = ":".join(part for part in spec.split(":") if "|" not in part)
    grid = {
        option.strip(): [specs.plain_value(value.strip()) for value in values.split("|")]
        for option, _, values in (part.partition("=") for part in spec.split(":") if "|" in part)
    }
    whole = Method(fixed, grid={**grid, **(method.grid or {})}, labels=method.labels)
    return (fixed if name == spec else name), whole


def named_methods(methods: Any) -> list[tuple[str, Any]]:
    """Read a mapping of names to methods, or a list of methods and (name, method) pairs."""
    pairs = [
        one
        if specs.is_named(one)
        else (specs.name_of(one.method if isinstance(one, Method) else one), one)
        for one in (methods.items() if isinstance(methods, Mapping) else specs.as_list(methods))
    ]
    return [(str(name), method) for name, method in pairs]


def prepare_methods(methods: Any, level: float = 0.95) -> list[PreparedMethod]:
    """Our methods give their bounds at `level`, unless they were given another."""
    prepared = []
    for pair in named_methods(methods):
        family, method = _as_method(*pair)
        for name, imputer in _grid_points(family, method):
            _check_usable(name, imputer)
            prepared.append(one := PreparedMethod(name, family, imputer, labels=method.labels))
            if one.is_ours and one.imputer.level == FillMethod.level:
                one.imputer.level = level
    specs.check_distinct("method", [method.name for method in prepared])
    return prepared
