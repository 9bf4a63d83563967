"""The table of methods, and the one-call `impute`."""

from typing import TYPE_CHECKING, Any

from fastimpute.lazy import lookup

if TYPE_CHECKING:
    import pandas as pd

    from fastimpute.engine.result import Imputation
    from fastimpute.imputers.base import Imputer

METHODS = {
    "auto": "fastimpute.methods.auto.method:AutoImputer",
    "lssvm": "fastimpute.methods.lssvm:LSSVMImputer",
    "correlation": "fastimpute.methods.anchored.correlation:CorrelationImputer",
    "pls": "fastimpute.methods.anchored.pls:PLSImputer",
    "missforest": "fastimpute.methods.missforest:MissForestImputer",
    "mcmc": "fastimpute.methods.mcmc:MCMCImputer",
    "linear": "fastimpute.methods.interpolation:LinearImputer",
    "spline": "fastimpute.methods.interpolation:SplineImputer",
    "knn": "fastimpute.methods.knn:KNNImputer",
    "mlp": "fastimpute.methods.mlp:MLPImputer",
    "stepwise": "fastimpute.methods.stepwise:StepwiseImputer",
    "mean": "fastimpute.methods.interpolation:MeanImputer",
}


def make_imputer(method: str, **options: Any) -> "Imputer":
    """Build the imputer of a method, given by name in any letter case."""
    imputer = lookup(METHODS, str(method).lower(), "method")()
    known = imputer.get_params(deep=False)
    for name in options.keys() - known.keys():
        raise ValueError(f"Method {method!r} has no option {name!r}. It has: {', '.join(known)}.")
    return imputer.set_params(**options)


def check(table: Any, **options: Any) -> "pd.DataFrame":
    """List the faults of a table, as `impute(table).faults` does, with no fill.

    `options` are those of every imputer, such as `limits`, `kinds` and `review`.
    """
    return make_imputer("auto", **options).check(_as_table(table))


def _as_table(table: Any) -> Any:
    if getattr(table, "ndim", 2) == 1 and not hasattr(
        table, "name"
    ):  # a Series or DataArray has one
        from fastimpute.tables.containers import Vector

        return Vector(table)
    return table


def impute(table: Any, method: str = "auto", **options: Any) -> "Imputation":
    """Fill the gaps of an array, Series or frame. `options` go to the method's imputer.

    >>> import pandas as pd
    >>> impute(pd.Series([0, None, 10], index=[0, 1, 10]), "linear").filled.round(9).tolist()
    [0.0, 1.0, 10.0]
    """
    return make_imputer(method, **options).fit_impute(_as_table(table))
