"""The methods of a comparison, ours and others', behind one call."""

import copy
import pkgutil
import time
import uuid
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from fastimpute.experiments.specs import as_list, check_distinct, parse_spec
from fastimpute.experiments.subject import Subject
from fastimpute.imputers.base import Imputer
from fastimpute.imputers.methods import make_imputer
from fastimpute.kernels.policy import Bools, Floats

# Observed readings that move by more than this many standard deviations were not just smoothed.
_MOST_MOVED = 0.5


def _can_fill(imputer: Any) -> bool:
    return hasattr(imputer, "fit_transform") or (
        hasattr(imputer, "fit") and hasattr(imputer, "transform")
    )


def _call(imputer: Any, table: Any) -> Any:
    with joblib.parallel_config("sequential"):  # whatever n_jobs it was given
        if hasattr(imputer, "fit_transform"):
            return imputer.fit_transform(table)
        return imputer.fit(table).transform(table) if _can_fill(imputer) else imputer(table)


def _from_spec(spec: str) -> Any:
    name, options = parse_spec(spec)
    if "." not in name:
        return make_imputer(name, **options)
    if name == "sklearn.impute.IterativeImputer":
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    try:
        kind = pkgutil.resolve_name(name)
        if not isinstance(kind, type) or not _can_fill(kind):
            raise TypeError("it is no class with fit_transform")
        return kind(**options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot use the method {spec!r}: {error}.") from error


def _seed_options(imputer: Any) -> list[str]:
    options = imputer.get_params() if hasattr(imputer, "get_params") else {}
    return [
        name
        for name, value in options.items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]


def _numbers(table: Any, subject: Subject) -> Floats:
    """A method's output in the layout of `subject.values`."""
    if isinstance(table, pd.DataFrame):
        columns = table.columns
        if not columns.equals(subject.columns) and subject.columns.isin(columns).all():
            table = table[subject.columns]
        table = table.to_numpy(np.float64)
    values = np.ma.filled(np.asanyarray(table, np.float64), np.nan)
    if values.shape != subject.values.shape:
        raise ValueError(f"it returned shape {values.shape} for a table of {subject.values.shape}")
    return values


def _check_readings(values: Floats, subject: Subject, hidden: Bools) -> None:
    moved = np.abs(values - subject.values)[:, subject.sensors] / subject.spread[subject.sensors]
    moved = moved[~hidden[:, subject.sensors] & ~np.isnan(moved)]
    if len(moved) and moved.mean() > _MOST_MOVED:
        raise ValueError("it changed the observed readings; undo any scaling or reordering")


class Contender:
    """A named, unfitted imputer, or a function from a gappy table to a filled one."""

    def __init__(self, name: str, method: Any) -> None:
        imputer = _from_spec(method) if isinstance(method, str) else method
        if isinstance(imputer, type) or not (_can_fill(imputer) or callable(imputer)):
            raise ValueError(
                f"The method {name!r} must be a name, a function, or an instance of an imputer "
                "with fit_transform, such as KNNImputer()."
            )
        self.name, self.token = name, uuid.uuid4().hex
        self.imputer = clone(imputer, safe=False)
        self.is_ours = isinstance(imputer, Imputer)
        self._seed_options = _seed_options(self.imputer)
        if self.is_ours:
            self.imputer._check_options()
            if isinstance(self.imputer.missing, str):
                self.imputer.missing = []  # the table's codes are settled before it is masked

    def fill(self, subject: Subject, hidden: Bools, seed: int) -> tuple[list[Floats], float]:
        """Fill with a fresh copy. Returns the table, then any bounds, and the seconds it took."""
        imputer = copy.deepcopy(self.imputer)
        if self.is_ours and self._seed_options == ["random_state"]:
            imputer.random_state = seed
        elif self._seed_options:
            imputer.set_params(**dict.fromkeys(self._seed_options, seed))
        table = subject.without(hidden, labels=self.is_ours)
        if self.is_ours and imputer.drivers is None:
            usable = [n for n in subject.drivers if imputer.uses_labels or n in subject.columns]
            imputer.drivers = usable or None
        start = time.perf_counter()
        if self.is_ours:
            result = imputer.fit_impute(table)
            seconds = time.perf_counter() - start
            parts = (result.filled, result.lower, result.upper)
            return [_numbers(part, subject) for part in parts if part is not None], seconds
        filled = _call(imputer, table)
        seconds = time.perf_counter() - start
        values = _numbers(filled, subject)
        _check_readings(values, subject, hidden)
        return [values], seconds


def _name_of(method: Any) -> str:
    if isinstance(method, str):
        return method
    return getattr(method, "__name__", None) or " ".join(_short_form(method).split())


def _short_form(imputer: Any) -> str:
    has_options = hasattr(imputer, "get_params") and " at 0x" not in repr(imputer)
    return repr(imputer).removesuffix("()") if has_options else type(imputer).__name__


def as_contenders(methods: Any) -> list[Contender]:
    """Read a mapping of names to methods, or a list of methods and (name, method) pairs."""
    named = [
        method if isinstance(method, tuple) and len(method) == 2 else (_name_of(method), method)
        for method in (methods.items() if isinstance(methods, Mapping) else as_list(methods))
    ]
    check_distinct("method", [str(name) for name, _ in named])
    return [Contender(str(name), method) for name, method in named]
