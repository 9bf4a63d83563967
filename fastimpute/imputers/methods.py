"""The table of methods, and the one-call `impute`."""

from typing import TYPE_CHECKING, Any

from fastimpute.lazy import lookup

if TYPE_CHECKING:
    import pandas as pd

    from fastimpute.imputers.base import Imputer
    from fastimpute.tables.result import Imputation

METHODS = {
    "auto": "fastimpute.imputers.auto.imputer:AutoImputer",
    "lssvm": "fastimpute.imputers.lssvm:LSSVMImputer",
    "correlation": "fastimpute.imputers.correlation:CorrelationImputer",
    "pls": "fastimpute.imputers.pls:PLSImputer",
    "missforest": "fastimpute.imputers.missforest:MissForestImputer",
    "mcmc": "fastimpute.imputers.mcmc:MCMCImputer",
    "linear": "fastimpute.imputers.interpolation:LinearImputer",
    "spline": "fastimpute.imputers.interpolation:SplineImputer",
    "knn": "fastimpute.imputers.knn:KNNImputer",
    "mlp": "fastimpute.imputers.mlp:MLPImputer",
    "stepwise": "fastimpute.imputers.stepwise:StepwiseImputer",
    "mean": "fastimpute.imputers.mean:MeanImputer",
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
