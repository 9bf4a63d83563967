"""The one path of every fill: take in, kinds, faults, the method, limits, the result.

A method adds only its mathematics, in `_learn` and `_estimate`.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from numbers import Real
from os import PathLike
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from fastimpute.engine.notes import FillWarning, on_faults, warn_of
from fastimpute.engine.result import Imputation
from fastimpute.engine.review import FOLLOWED, SET_ASIDE, fault_list, read_review
from fastimpute.engine.screening import (
    Flag,
    Screened,
    Survey,
    by_rules,
    detect_faults,
    learn_flags,
)
from fastimpute.faults.detector import Detector
from fastimpute.imputers.assembly import completed, tuned_kinds
from fastimpute.imputers.draws import draws_around
from fastimpute.imputers.finishing import finish
from fastimpute.imputers.indicator import Indicator, learn_indicator
from fastimpute.imputers.job import Job
from fastimpute.imputers.partitioned import is_partitioned
from fastimpute.imputers.schema import Drivers, Schema, learn_schema
from fastimpute.imputers.sites.fitting import check_sites, fit_sites
from fastimpute.imputers.sites.later import impute_sites, names_at_fit
from fastimpute.imputers.sites.parts import SharedPart
from fastimpute.imputers.sites.state import SiteModel
from fastimpute.imputers.storage import save
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.threads import ThreadLimits
from fastimpute.kinds.recognition import Kinds, declared_kinds, recognise_kinds
from fastimpute.messages import Message, Option
from fastimpute.methods.error_paths import ErrorPaths, learn_error_paths
from fastimpute.methods.fallback import fall_back
from fastimpute.methods.shared.method import SharedFit, estimate_shared, learn_shared
from fastimpute.options import check_choice, check_flag
from fastimpute.tables.codes import Missing, code_rule
from fastimpute.tables.containers import Container
from fastimpute.tables.gaps import MaxGap, gap_limit
from fastimpute.tables.intake import Intake, Ordered, take_in
from fastimpute.tables.limits import Limits, declared_limits
from fastimpute.tables.opening import open_container
from fastimpute.tables.sites import Groups, Sites
from fastimpute.tables.table import Estimate, StandardTable

__all__ = ["FillWarning", "Imputer", "Seed"]

Seed = int | np.random.RandomState | np.random.Generator | None


@dataclass(kw_only=True, repr=False, eq=False)
class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """What all imputers share.

    Parameters
    ----------
    drivers : column labels, optional
        Inputs such as water level, for the methods that tell them from sensors.
    max_gap : int or duration, optional
        A gap of more rows, or a longer time, is left wholly unfilled.
    edges : "fill" or "leave"
        Whether to fill before a column's first reading and after its last.
    missing : "auto" or numbers
        Values that stand for a lost reading, beside logger codes such as -9999. [] keeps them all.
    limits : (low, high), or a mapping of columns to such pairs, optional
        Physical limits for fills, bounds and draws. None leaves an end open.
    kinds : "auto", "continuous", or a mapping of columns to kinds
        "angle", "counter", "intermittent", "state", "skewed" or "continuous". Only `auto` infers
        those that are not named.
    faults : "keep" or "replace"
        Whether faulty readings stay in the output.
    review : frame, optional
        A copy of `result.faults` in which periods have the action "reject" or "vouch".
    ordered : "auto" or bool
        Whether the rows are a series. "auto" goes by the axis, and without one by the values.
    axis : column label, optional
        The column or index level that holds the time or position.
    groups : column labels, optional
        The columns or index levels that name the sites. By default they are found; [] for none.
    add_indicator : bool
        Whether `transform` appends a column of 0 and 1 for each that had gaps at `fit`.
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
    needs_order: ClassVar[bool] = False  # whoever asks for it says that the rows are a series
    infers: ClassVar[bool] = False  # kinds, relations and faults, unasked

    schema_: Schema = field(init=False)
    flags_: Annotated[list[Flag], "given = len(schema_.columns)"] = field(init=False)
    detector_: Annotated[Detector, "columns = len(schema_.columns)"] | None = field(init=False)
    errors_: ErrorPaths | None = field(init=False)
    n_features_in_: int = field(init=False)
    indicator_: Indicator | None = field(init=False, default=None)
    sites_: Annotated[SiteModel, "given = len(schema_.columns)"] | None = field(
        init=False, default=None
    )
    shared_: SharedFit | None = field(init=False, default=None)

    drivers: Drivers = None
    max_gap: MaxGap = None
    edges: str = "fill"
    missing: Missing = "auto"
    limits: Limits = None
    kinds: Kinds = "auto"
    faults: str = "keep"
    review: Any = None
    ordered: Ordered = "auto"
    axis: Hashable = None
    groups: Groups = None
    add_indicator: bool = False
    level: float = 0.95
    n_jobs: int | None = None
    random_state: Seed = None

    def _check_options(self) -> None:
        """Raise ValueError for a bad value of one of the method's own options."""

    def _learn(self, table: StandardTable) -> None:
        """Keep all that `_estimate` needs, for every column, in attributes that end in `_`."""

    def _estimate(self, table: StandardTable) -> Estimate:
        """Estimate the gaps. Many threads may call this at once, so it changes no state."""
        raise NotImplementedError

    def _learn_and_estimate(self, table: StandardTable) -> Estimate:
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
        with ThreadLimits(self.n_jobs):
            container = self._open(X)
            if sites := self._sites_of(container):
                fit_sites(self, container, sites, fill=False)
                return self
            job = self._start_fit(container)
            if self.infers or isinstance(container, SharedPart):
                self._learn_and_tune(job)
            elif job.table.columns:
                self._learn(job.table)
        self._fitted = True
        warn_of([*job.intake.notes, *on_faults(job.screened.faults, self.schema_, False)])
        return self

    def fit_impute(self, X: Any) -> Imputation:
        """Learn from X and fill it, with bounds and sources."""
        if is_partitioned(X):
            return self.fit(X).impute(X)
        with ThreadLimits(self.n_jobs):
            container = self._open(X)
            if sites := self._sites_of(container):
                return fit_sites(self, container, sites, fill=True)
            job = self._start_fit(container)
            estimate = self._learn_and_tune(job)
            self._fitted = True
            return self._finish(job, estimate)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from X and return it filled."""
        return self._output(self.fit_impute(X))

    def impute(self, X: Any) -> Imputation:
        """Fill X, with bounds and sources. Columns are matched by label."""
        with ThreadLimits(self.n_jobs):
            return self._impute(X, any_order=True)

    def transform(self, X: Any) -> Any:
        """Return X filled, in its own type. Columns must be in the order of `fit`."""
        with ThreadLimits(self.n_jobs):
            return self._output(self._impute(X, any_order=False))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that `transform` returns."""
        names = super().get_feature_names_out(input_features)
        return np.append(names, self.indicator_.names(names)) if self.indicator_ else names

    def check(self, X: Any) -> Any:
        """List the faults of X, as `result.faults` would, with no fit and no fill."""
        with ThreadLimits(self.n_jobs):
            container = self._open(X)
            if sites := self._sites_of(container):
                return check_sites(self, container, sites)
            found = self._survey(container, detect=True)
        return fault_list(found.screened.faults, found.intake, (FOLLOWED, SET_ASIDE))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `fastimpute.load` reads without running code."""
        self._check_fitted()
        save(self, path)

    def _check_shared_options(self) -> None:
        if not isinstance(self.level, Real) or not 0 < self.level < 1:
            refusal = f" must lie between 0 and 1, like 0.95, not {self.level!r}."
            raise ValueError(Message(Option("level"), refusal))
        check_choice("edges", self.edges, ("fill", "leave"))
        check_choice("faults", self.faults, ("keep", "replace"))
        check_flag("add_indicator", self.add_indicator)
        if self.ordered != "auto":
            check_flag("ordered", self.ordered)

    def _screen(
        self, intake: Intake, limits: Floats, flags: list[Flag], roles: list[str], history: Any
    ) -> Screened:
        review, find_zeros = read_review(self.review, intake), code_rule(self.missing).detect
        return by_rules(intake, limits, flags, review, roles, find_zeros, history)

    def _open(self, X: Any) -> Container:
        self._check_shared_options()
        self._check_options()
        if is_partitioned(X):
            from fastimpute.engine.partitions import windows_of

            X = windows_of(X)
        return open_container(X, {}, self.axis, self.groups if self.ordered else [])

    def _sites_of(self, container: Container) -> Sites | None:
        """Rows in no order have no gap to bridge, and a site's name is a label like any other."""
        return container.sites if self.ordered else None

    def _output(self, result: Imputation) -> Any:
        return result.filled if self.indicator_ is None else self.indicator_.added_to(result)

    def _survey(self, container: Container, detect: bool) -> Survey:
        ordered = True if self.needs_order and self.ordered == "auto" else self.ordered
        ordered = "auto" if ordered == "auto" else bool(ordered)
        intake = take_in(container, self.missing, ordered, self.uses_axis)
        if self.max_gap is not None:
            gap_limit(self.max_gap, intake.axis.kind)
        limits = declared_limits(self.limits, container.columns, intake.is_number)
        roles = recognise_kinds(intake, self.kinds, infer=False)
        flags = learn_flags(intake, roles)
        screened = self._screen(intake, limits, flags, roles, None)
        detector = None
        if detect:
            recognised, detector, findings = detect_faults(intake, screened, self.kinds)
            roles, screened = recognised if self.infers else roles, screened.with_findings(findings)
        declared = list(declared_kinds(self.kinds, intake.columns))
        is_declared = np.isin(np.arange(len(roles)), declared)
        return Survey(intake, screened, roles, is_declared, limits, flags, detector)

    def _start_fit(self, container: Container) -> Job:
        survey = self._survey(container, detect=self.infers or self.faults == "replace")
        infers = self.infers and self.kinds != "continuous"
        schema, table = learn_schema(survey, self.drivers, self.uses_labels, infers)
        self._keep(schema, survey.flags, survey.detector, container)
        return self._job(survey.intake, survey.screened, table)

    def _keep(
        self, schema: Schema, flags: list[Flag], detector: Detector | None, container: Container
    ) -> None:
        # A fit that fails half-way must not leave a mix of two models.
        self._fitted = False
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.schema_, self.flags_, self.detector_ = schema, flags, detector
        self.indicator_ = learn_indicator(container) if self.add_indicator else None
        self.n_features_in_ = len(schema.columns)
        if schema.named and all(isinstance(name, str) for name in schema.columns):
            self.feature_names_in_ = np.array(schema.columns, object)
        self.errors_ = None

    def _job(self, intake: Intake, screened: Screened, fitted: StandardTable | None = None) -> Job:
        replaces = self.faults == "replace"
        return Job(intake, screened, self.schema_, self.method, self.level, replaces, fitted)

    def _learn_and_tune(self, job: Job) -> Estimate:
        if not job.table.columns:
            return Estimate(np.empty(0))
        if isinstance(part := job.intake.container, SharedPart):
            self.shared_, held_out = learn_shared(self, job.table, part.stack)
            estimate = replace(self._estimate_of(job), held_out=held_out)
        elif self.needs_order and not job.table.ordered:
            estimate = self._estimate_of(job)
        else:
            estimate = self._learn_and_estimate(job.table)
        self.schema_.kinds = tuned_kinds(self.schema_, job.table, estimate, job.variable)
        if self.infers:
            self.errors_ = learn_error_paths(job.table, estimate.held_out, self._draw_seed())
        estimate.held_out = None
        return estimate

    def _imputations_to_add(self) -> int:
        """How many completed tables to draw around the fills, for a method that `infers`."""
        return 0

    def _finish(self, job: Job, estimate: Estimate) -> Imputation:
        estimate = completed(estimate, self.has_bounds)
        fall_back(estimate, job.table, job.schema, self.level)
        if count := self._imputations_to_add():
            estimate.draws = draws_around(estimate, job.table, self.errors_, count)
        return finish(job, estimate, self.errors_, self.max_gap, self.edges, self.kinds)

    def _estimate_of(self, job: Job) -> Estimate:
        if self.shared_ and isinstance(part := job.intake.container, SharedPart):
            return estimate_shared(self, self.shared_, job, part.stack)
        if self.needs_order and not job.table.ordered:
            return Estimate(np.full(len(job.table.gaps[0]), np.nan))
        return self._estimate(job.table) if job.table.columns else Estimate(np.empty(0))

    def _impute(self, X: Any, any_order: bool) -> Imputation:
        self._check_fitted()
        if is_partitioned(X):
            from fastimpute.engine.partitions import LazyImputation

            return LazyImputation(self, X, any_order)  # type: ignore[return-value]
        schema = self.schema_
        container = open_container(X, schema.labels, *names_at_fit(self))
        places = schema.places_in(container, type(self).__name__)
        if places is not None and not any_order:
            raise ValueError(
                "The columns are in another order than at fit, which would mislead the next step "
                "of a pipeline. Reorder them, or call impute(), which matches them by label."
            )
        if self.sites_ or self._sites_of(container):
            return impute_sites(self, container, places)
        intake = take_in(
            container, self.missing, schema.ordered, self.uses_axis, schema.history, places
        )
        if self.uses_axis and schema.ordered:
            intake.axis = schema.checked_axis(intake.axis)
        limits, roles = schema.limits.declared, schema.roles
        screened = self._screen(intake, limits, self.flags_, roles, schema.history)
        if self.detector_ is not None:
            findings = self.detector_.find(screened.for_detector(intake, roles), screened.vouched)
            screened = screened.with_findings(findings)
        job = self._job(intake, screened)
        return self._finish(job, self._estimate_of(job))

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
