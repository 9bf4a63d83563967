"""A method with its fitted pipeline: all that an imputer does, without scikit-learn."""

import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fastimpute.engine import notes, running
from fastimpute.engine.direct import HARMLESS_OPTIONS, fill_directly
from fastimpute.engine.indicator import Indicator
from fastimpute.engine.job import Goal, Job
from fastimpute.engine.pipeline import Pipeline
from fastimpute.engine.result import Imputation
from fastimpute.engine.review import FOLLOWED, SET_ASIDE, fault_frame
from fastimpute.engine.sites import BySite
from fastimpute.engine.stream import Stream
from fastimpute.kernels.threads import ThreadLimits
from fastimpute.methods import make_method
from fastimpute.methods.base import FillMethod
from fastimpute.tables.containers import ArrayContainer
from fastimpute.tables.intake import Intake


@dataclass
class Filler:
    """`pipeline` is None until `fit`. The methods are those of an imputer, which documents them."""

    method: FillMethod
    pipeline: Pipeline | None = None
    indicator: Indicator | None = None

    @property
    def fitted(self) -> Pipeline:
        if self.pipeline is None:
            raise ValueError(f"This {self.method.title} is not fitted yet. Call fit first.")
        return self.pipeline

    def set_options(self, **options: Any) -> Self:
        self.method = replace(self.method, **options)
        return self

    def complete(self) -> bool:
        """Learn what an older model file lacked. False if it lacked nothing."""
        pipelines = [self.fitted]
        if isinstance(sites := self.fitted.steps[-1], BySite):
            pipelines = [part.pipeline for part in (*sites.groups, sites.shared) if part]
        return sum(pipeline.complete(self.method) for pipeline in pipelines) > 0

    def _fit(self, X: Any, goal: Goal) -> tuple[Pipeline, Intake, Job]:
        if is_partitioned(X):
            from fastimpute.engine.partitions import windows_of

            self.method.check_options()
            X = windows_of(X)
        intake = running.take_in_for_fit(self.method, X)
        pipeline, _, job = running.fit(self.method, intake, goal)
        if goal != "check":
            self.pipeline, self.indicator = pipeline, None
            if self.method.add_indicator:
                has_gaps = np.isnan(intake.container.values).any(axis=0)
                self.indicator = Indicator(np.flatnonzero(has_gaps))
        return pipeline, intake, job

    def fit(self, X: Any) -> Self:
        with ThreadLimits(self.method.n_jobs):
            job = self._fit(X, "fit")[2]
        job.warnings += notes.on_faults(job.faults, job.schema, replaced=False)
        notes.warn_of(dict.fromkeys(job.warnings))
        return self

    def fit_impute(self, X: Any) -> Imputation:
        if is_partitioned(X):
            return self.fit(X).impute(X)
        with ThreadLimits(self.method.n_jobs):
            return running.finish(*self._fit(X, "fill"))

    def impute(self, X: Any, any_order: bool = True) -> Imputation:
        method, pipeline = self.method, self.fitted
        if is_partitioned(X):
            from fastimpute.engine.partitions import LazyImputation

            return LazyImputation(method, pipeline, X, any_order)  # type: ignore[return-value]
        with ThreadLimits(method.n_jobs):
            container = running.open_later(method, pipeline.schema, X)
            return running.fill_later(method, pipeline, container, any_order)

    def output_of(self, result: Imputation) -> Any:
        """What `transform` returns: the filled table, and any indicators."""
        return result.filled if self.indicator is None else self.indicator.added_to(result)

    def check(self, X: Any) -> pd.DataFrame:
        with ThreadLimits(self.method.n_jobs):
            _, intake, job = self._fit(X, "check")
        actions = [SET_ASIDE if fault.void else FOLLOWED for fault in job.faults]
        return fault_frame(job.faults, actions, intake, self.method.review)

    def stream(self) -> Stream:
        if self.fitted.schema.sites:
            raise ValueError("A stream is of one site. Fit an imputer on that site's rows alone.")
        return Stream(self.method, self.fitted)


def is_partitioned(data: Any) -> bool:
    """Whether `data` is a Dask frame or a path, told without importing Dask."""
    return isinstance(data, str | os.PathLike) or hasattr(type(data), "map_partitions")


def _as_table(table: Any) -> Any:
    is_vector = getattr(table, "ndim", 2) == 1 and not hasattr(table, "name")  # a Series has one
    return ArrayContainer(table) if is_vector else table


def check(table: Any, **options: Any) -> pd.DataFrame:
    """List the faults of a table, as `impute(table).faults` does, with no fill.

    `options` are those of every imputer, such as `limits`, `kinds` and `review`.
    """
    return Filler(make_method("auto", **options)).check(_as_table(table))


def impute(table: Any, method: str = "auto", **options: Any) -> Imputation:
    """Fill the gaps of an array, Series or frame. `options` are those of the method's imputer.

    >>> impute(pd.Series([0, None, 10], index=[0, 1, 10]), "linear").filled.round(9).tolist()
    [0.0, 1.0, 10.0]
    """
    chosen = make_method(method, **options)
    if is_partitioned(table):
        return Filler(chosen).fit_impute(table)
    with ThreadLimits(chosen.n_jobs):
        intake = running.take_in_for_fit(chosen, _as_table(table))
        result = fill_directly(chosen, intake) if options.keys() <= HARMLESS_OPTIONS else None
        return result or running.finish(*running.fit(chosen, intake, "fill"))
