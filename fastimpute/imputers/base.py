"""The only fit and transform. A method adds its mathematics in `_learn` and `_estimate`."""

import contextlib
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from fastimpute.imputers.assembly import fall_back, gather, leave_unfilled
from fastimpute.imputers.limits import Limits
from fastimpute.imputers.schema import Drivers, Schema, learn_schema
from fastimpute.kernels.policy import Ints
from fastimpute.kernels.threads import default_threads, one_blas_thread, thread_count
from fastimpute.tables.gaps import MaxGap, gap_limit, spans_of, too_long
from fastimpute.tables.intake import Intake, Missing, take_in
from fastimpute.tables.opening import open_container
from fastimpute.tables.result import UNFILLED, Imputation
from fastimpute.tables.table import Estimate, Table

Seed = int | np.random.RandomState | np.random.Generator | None


class FillWarning(UserWarning):
    """Something a reader of the fills must know. It is also in the result's `notes`."""


@dataclass(kw_only=True, repr=False, eq=False)
class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """What all imputers share.

    Parameters
    ----------
    drivers : column labels, optional
        Inputs such as water level, for the methods that tell them from sensors.
    max_gap : int or duration, optional
        A gap of more rows, or a longer time, is left wholly unfilled.
    missing : "auto" or numbers
        Values that stand for a lost reading. "auto" finds logger codes such as -9999.
    level : float
        The share of true values that the bounds should cover.
    n_jobs : int, optional
        Threads; by default every core the thread caps allow. Fills do not depend on it.
    random_state : int, optional
        Repeats a fill exactly.
    """

    method: ClassVar[str]
    has_bounds: ClassVar[bool] = False
    uses_axis: ClassVar[bool] = True
    uses_labels: ClassVar[bool] = False

    schema_: Schema = field(init=False)
    n_features_in_: int = field(init=False)

    drivers: Drivers = None
    max_gap: MaxGap = None
    missing: Missing = "auto"
    limits: Limits = None
    level: float = 0.95
    n_jobs: int | None = None
    random_state: Seed = None

    def _check_options(self) -> None:
        """Raise ValueError for a bad value of one of the method's own options."""

    def _learn(self, table: Table) -> None:
        """Keep all that `_estimate` needs, for every column, in attributes that end in `_`."""

    def _estimate(self, table: Table) -> Estimate:
        """Estimate the gaps. Many threads may call this at once, so it changes no state."""
        raise NotImplementedError

    def _learn_and_estimate(self, table: Table) -> Estimate:
        """Override this where one pass can do both."""
        self._learn(table)
        return self._estimate(table)

    def _draw_seed(self) -> int:
        """A seed for `_learn` to keep, so that later fills repeat."""
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        return int(np.random.default_rng(self.random_state).integers(2**31))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from X (rows, columns), whose gaps are NaN. `y` is ignored."""
        with self._thread_limits():
            intake, table = self._start_fit(X)
            if table.columns:
                self._learn(table)
        self._fitted = True
        warn_of(intake.notes)
        return self

    def fit_impute(self, X: Any) -> Imputation:
        """Learn from X and fill it, with bounds and sources."""
        with self._thread_limits():
            intake, table = self._start_fit(X)
            estimate = self._learn_and_estimate(table) if table.columns else Estimate(np.empty(0))
            self._fitted = True
            return self._finish(intake, table, estimate, np.arange(self.n_features_in_))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from X and return it filled."""
        return self.fit_impute(X).filled

    def impute(self, X: Any) -> Imputation:
        """Fill X, with bounds and sources. Columns are matched by label."""
        with self._thread_limits():
            return self._impute(X, any_order=True)

    def transform(self, X: Any) -> Any:
        """Return X filled, in its own type. Columns must be in the order of `fit`."""
        with self._thread_limits():
            return self._impute(X, any_order=False).filled

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `fastimpute.load` reads without running code."""
        from fastimpute.imputers.storage import save

        self._check_fitted()
        save(self, path)

    @contextlib.contextmanager
    def _thread_limits(self) -> Iterator[None]:
        thread_count(self.n_jobs)  # refuses a bad value
        with default_threads(self.n_jobs), one_blas_thread:
            yield

    def _start_fit(self, X: Any) -> tuple[Intake, Table]:
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            raise ValueError(f"level must lie between 0 and 1, like 0.95, not {self.level!r}.")
        self._check_options()
        intake = take_in(open_container(X, {}), self.missing, self.uses_axis, {})
        if self.max_gap is not None:
            gap_limit(self.max_gap, intake.axis.kind)
        schema, notes = learn_schema(intake, self.drivers, self.uses_labels)
        intake.notes += notes
        # A fit that fails half-way must not leave a mix of two models.
        self._fitted = False
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.schema_, self.n_features_in_ = schema, len(schema.columns)
        if schema.named and all(isinstance(name, str) for name in schema.columns):
            self.feature_names_in_ = np.array(schema.columns, object)
        return intake, schema.table(intake, np.arange(self.n_features_in_))

    def _impute(self, X: Any, any_order: bool) -> Imputation:
        self._check_fitted()
        schema = self.schema_
        container = open_container(X, schema.labels)
        places = schema.places_in(container, type(self).__name__)
        if not any_order and (places != np.arange(len(places))).any():
            raise ValueError(
                "The columns are in another order than at fit, which would mislead the next step "
                "of a pipeline. Reorder them, or call impute(), which matches them by label."
            )
        history = {container.columns[j]: schema.history[:, k] for k, j in enumerate(places)}
        intake = take_in(container, self.missing, self.uses_axis, history)
        if self.uses_axis:
            schema.check_axis(intake.axis.kind)
        table = schema.table(intake, places)
        estimate = self._estimate(table) if table.columns else Estimate(np.empty(0))
        return self._finish(intake, table, estimate, places)

    def _finish(self, intake: Intake, table: Table, estimate: Estimate, places: Ints) -> Imputation:
        schema, columns = self.schema_, places[self.schema_.used]
        fills, explanation = gather(intake, table, estimate, columns, self.method, self.has_bounds)
        notes = [*intake.notes, *estimate.notes]
        if self.max_gap is not None or (fills.source == UNFILLED).any():
            spans = spans_of(intake.values)
            fall_back(fills, spans, intake, schema, places, self.level)
            for j in np.unique(fills.columns[fills.source == UNFILLED]):
                if intake.summary.readings[j] == 0:
                    name = intake.container.columns[j]
                    notes.append(f"Column {name!r} has no reading, so it stays empty.")
            if self.max_gap is not None:
                leave_unfilled(fills, too_long(spans, intake.axis, self.max_gap))
        warn_of(notes)
        return Imputation(intake, fills, explanation, self.method, self.level, notes)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def warn_of(notes: list[str]) -> None:
    for note in notes:
        warnings.warn(note, FillWarning, stacklevel=4)
