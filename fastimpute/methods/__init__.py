"""The methods, each with its options and its mathematics. `base` says what a method is."""

from typing import TYPE_CHECKING, Any

from fastimpute.lazy import lookup

if TYPE_CHECKING:
    from fastimpute.methods.base import FillMethod

METHODS = {
    "auto": "fastimpute.methods.auto.method:Auto",
    "lssvm": "fastimpute.methods.lssvm:LSSVM",
    "correlation": "fastimpute.methods.anchored.correlation:Correlation",
    "pls": "fastimpute.methods.anchored.pls:PLS",
    "missforest": "fastimpute.methods.missforest:MissForestMethod",
    "mcmc": "fastimpute.methods.mcmc:MCMC",
    "linear": "fastimpute.methods.interpolation:Linear",
    "spline": "fastimpute.methods.interpolation:Spline",
    "knn": "fastimpute.methods.knn:KNN",
    "mlp": "fastimpute.methods.mlp:MLP",
    "stepwise": "fastimpute.methods.stepwise:Stepwise",
    "mean": "fastimpute.methods.interpolation:Mean",
}


def make_method(name: str, /, **options: Any) -> "FillMethod":
    """Build a method from its name, in any letter case, and its options."""
    kind = lookup(METHODS, str(name).lower(), "method")
    known = kind.__dataclass_fields__
    for option in options.keys() - known.keys():
        listed = ", ".join(sorted(kind().options()))
        raise ValueError(f"Method {name!r} has no option {option!r}. It has: {listed}.")
    return kind(**options)
