"""Fast, accurate gap filling for monitoring data."""

from typing import TYPE_CHECKING

from fastimpute.lazy import exports

__version__ = "0.2.0"

_MODULES = {
    "AutoImputer": "methods.auto.method",
    "CorrelationImputer": "methods.anchored.correlation",
    "ELMClassifier": "imputers.elm",
    "Imputation": "engine.result",
    "KNNImputer": "methods.knn",
    "LSSVMImputer": "methods.lssvm",
    "LSSVMRegressor": "imputers.regressors",
    "LinearImputer": "methods.interpolation",
    "MCMCImputer": "methods.mcmc",
    "MLPImputer": "methods.mlp",
    "MeanImputer": "methods.interpolation",
    "MissForestImputer": "methods.missforest",
    "PLSImputer": "methods.anchored.pls",
    "PLSRegressor": "imputers.regressors",
    "SplineImputer": "methods.interpolation",
    "StepwiseImputer": "methods.stepwise",
    "check": "methods",
    "compare": "experiments.comparison",
    "impute": "methods",
    "kernels": "kernels",
    "load": "imputers.storage",
    "pool": "methods.pooling",
    "read_table": "files.reading",
    "samples": "samples",
}

if TYPE_CHECKING:
    from fastimpute import kernels as kernels
    from fastimpute import samples as samples
    from fastimpute.engine.result import Imputation as Imputation
    from fastimpute.experiments.comparison import compare as compare
    from fastimpute.files.reading import read_table as read_table
    from fastimpute.imputers.elm import ELMClassifier as ELMClassifier
    from fastimpute.imputers.regressors import LSSVMRegressor as LSSVMRegressor
    from fastimpute.imputers.regressors import PLSRegressor as PLSRegressor
    from fastimpute.imputers.storage import load as load
    from fastimpute.methods import check as check
    from fastimpute.methods import impute as impute
    from fastimpute.methods.anchored.correlation import CorrelationImputer as CorrelationImputer
    from fastimpute.methods.anchored.pls import PLSImputer as PLSImputer
    from fastimpute.methods.auto.method import AutoImputer as AutoImputer
    from fastimpute.methods.interpolation import LinearImputer as LinearImputer
    from fastimpute.methods.interpolation import MeanImputer as MeanImputer
    from fastimpute.methods.interpolation import SplineImputer as SplineImputer
    from fastimpute.methods.knn import KNNImputer as KNNImputer
    from fastimpute.methods.lssvm import LSSVMImputer as LSSVMImputer
    from fastimpute.methods.mcmc import MCMCImputer as MCMCImputer
    from fastimpute.methods.missforest import MissForestImputer as MissForestImputer
    from fastimpute.methods.mlp import MLPImputer as MLPImputer
    from fastimpute.methods.pooling import pool as pool
    from fastimpute.methods.stepwise import StepwiseImputer as StepwiseImputer
else:
    __all__ = list(_MODULES)
    __getattr__, __dir__ = exports(__name__, _MODULES)
