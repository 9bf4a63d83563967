"""A scikit-learn transformer for each method. The engine does the work."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from os import PathLike
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from fastimpute.engine.filler import Filler, is_partitioned
from fastimpute.engine.indicator import Indicator
from fastimpute.engine.modelling import Modelling
from fastimpute.engine.pipeline import Pipeline
from fastimpute.engine.result import Imputation
from fastimpute.engine.serving import RowServer, server_for
from fastimpute.engine.stream import Stream
from fastimpute.imputers import storage
from fastimpute.imputers.storage.archive import refusal
from fastimpute.methods import make_method
from fastimpute.methods.anchored.correlation import Correlation
from fastimpute.methods.anchored.pls import PLS
from fastimpute.methods.auto.method import Auto
from fastimpute.methods.base import FillMethod
from fastimpute.methods.interpolation import Linear, Mean, Spline
from fastimpute.methods.knn import KNN
from fastimpute.methods.lssvm import LSSVM
from fastimpute.methods.mcmc import MCMC
from fastimpute.methods.missforest import MissForestMethod
from fastimpute.methods.mlp import MLP
from fastimpute.methods.stepwise import Stepwise

# By pipeline and level. They are kept out of the imputers, which `transform` must not change.
_SERVERS: WeakKeyDictionary[Pipeline, dict[float, RowServer | None]] = WeakKeyDictionary()


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, FillMethod):
    """What all imputers share. Each takes its parameters from its method's class."""

    method: ClassVar[str]
    pipeline_: Pipeline
    indicator_: Indicator | None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.method = getattr(cls, "name", "")

    def filler(self) -> Filler:
        """The engine, with a copy of today's parameters and with what `fit` has learnt."""
        kind = next(base for base in type(self).__mro__ if "name" in vars(base))
        method = kind(**{option.name: getattr(self, option.name) for option in fields(kind)})
        return Filler(method, vars(self).get("pipeline_"), vars(self).get("indicator_"))

    def _fitted_filler(self) -> Filler:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.filler()

    def adopt(self, filler: Filler) -> Self:
        """Take over what a filler has learnt, in place of any earlier fit."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.pipeline_, self.indicator_ = filler.fitted, filler.indicator
        schema, last_step = self.pipeline_.schema, self.pipeline_.steps[-1]
        self.n_features_in_ = len(schema.columns)
        if schema.named and all(isinstance(name, str) for name in schema.columns):
            self.feature_names_in_ = np.array(schema.columns, object)
        if isinstance(last_step, Modelling) and last_step.fitted is not None:
            for name in self.shown:
                setattr(self, f"{name}_", getattr(last_step.fitted, name))
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from X (rows, columns), whose gaps are NaN. `y` is ignored."""
        return self.adopt(self.filler().fit(X))

    def fit_impute(self, X: Any) -> Imputation:
        """Learn from X and fill it, with bounds and sources."""
        filler = self.filler()
        result = filler.fit_impute(X)
        self.adopt(filler)
        return result

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Learn from X and return it filled."""
        result = self.fit_impute(X)
        return self.filler().output_of(result)

    def impute(self, X: Any) -> Imputation:
        """Fill X, with bounds and sources. Columns are matched by label."""
        return self._fitted_filler().impute(X)

    def transform(self, X: Any) -> Any:
        """Return X filled, in its own type. Columns must be in the order of `fit`."""
        if (server := self._row_server()) and (filled := server.transform(X)) is not None:
            return filled
        filler = self._fitted_filler()
        return filler.output_of(filler.impute(X, any_order=False))

    def _row_server(self) -> RowServer | None:
        """The quick way for a few rows, unless an option that can change after `fit` is in use."""
        has_rules = self.max_gap is not None or self.review is not None or self.add_indicator
        if has_rules or type(self.missing) is not str or "pipeline_" not in vars(self):
            return None
        servers = _SERVERS.setdefault(self.pipeline_, {})
        if self.level not in servers:
            servers[self.level] = server_for(self.filler().method, self.pipeline_)
        return servers[self.level]

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that `transform` returns."""
        names = super().get_feature_names_out(input_features)
        return np.append(names, self.indicator_.names(names)) if self.indicator_ else names

    def check(self, X: Any) -> pd.DataFrame:
        """List the faults of X, as `result.faults` would, with no fit and no fill."""
        return self.filler().check(X)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that `fastimpute.load` reads without running code."""
        filler = self._fitted_filler()
        if type(self) is not globals().get(self.title):
            raise refusal(self, "the model")
        storage.save(filler, path, getattr(self, "_sklearn_output_config", {}).get("transform"))

    def __sklearn_is_fitted__(self) -> bool:
        return "pipeline_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _lazy_for_dask(wrapped: Any) -> Callable[..., Any]:
    """Bypass the wrapper that scikit-learn adds for `set_output`, which computes a Dask frame."""

    @wraps(wrapped)
    def method(self: Imputer, X: Any, *args: Any, **options: Any) -> Any:
        return (wrapped.__wrapped__ if is_partitioned(X) else wrapped)(self, X, *args, **options)

    return method


for _name in ("transform", "fit_transform"):
    setattr(Imputer, _name, _lazy_for_dask(getattr(Imputer, _name)))


class StreamingImputer(Imputer):
    """An imputer that can also fill rows as they arrive."""

    def stream(self) -> Stream:
        """Start a stream at the end of the fitted history. The imputer is not changed."""
        return self._fitted_filler().stream()


class AutoImputer(StreamingImputer, Auto):
    __doc__ = Auto.__doc__


class CorrelationImputer(StreamingImputer, Correlation):
    __doc__ = Correlation.__doc__


class PLSImputer(StreamingImputer, PLS):
    __doc__ = PLS.__doc__


class LSSVMImputer(Imputer, LSSVM):
    __doc__ = LSSVM.__doc__


class MissForestImputer(Imputer, MissForestMethod):
    __doc__ = MissForestMethod.__doc__


class MCMCImputer(Imputer, MCMC):
    __doc__ = MCMC.__doc__


class LinearImputer(Imputer, Linear):
    __doc__ = Linear.__doc__


class SplineImputer(Imputer, Spline):
    __doc__ = Spline.__doc__


class KNNImputer(Imputer, KNN):
    __doc__ = KNN.__doc__


class MLPImputer(Imputer, MLP):
    __doc__ = MLP.__doc__


class StepwiseImputer(Imputer, Stepwise):
    __doc__ = Stepwise.__doc__


class MeanImputer(Imputer, Mean):
    __doc__ = Mean.__doc__


def make_imputer(method: str, **options: Any) -> Imputer:
    """Build the imputer of a method, given by name in any letter case."""
    made = make_method(method, **options)
    return globals()[made.title](**made.options())


def load(path: str | PathLike[str]) -> Imputer:
    """Read an imputer written by `save`, by this release or any earlier one.

    Raises `ForeignFileError`, `DamagedFileError` or `NewerFormatError`, all ValueErrors.
    """
    filler, output = storage.load_with_output(path)
    imputer = make_imputer(filler.method.name, **filler.method.options())
    return imputer.adopt(filler).set_output(transform=output)
