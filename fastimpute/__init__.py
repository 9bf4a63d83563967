"""Fast, accurate gap filling for monitoring data."""

from typing import TYPE_CHECKING

from fastimpute.lazy import exports

__version__ = "0.2.0"

_MODULES = {
    "AutoImputer": "imputers.auto.imputer",
    "CorrelationImputer": "imputers.correlation",
    "ELMClassifier": "models.elm",
    "Imputation": "tables.result",
    "KNNImputer": "imputers.knn",
    "LSSVMImputer": "imputers.lssvm",
    "LSSVMRegressor": "models.lssvm",
    "LinearImputer": "imputers.interpolation",
    "MCMCImputer": "imputers.mcmc",
    "MLPImputer": "imputers.mlp",
    "MeanImputer": "imputers.mean",
    "MissForestImputer": "imputers.missforest",
    "PLSImputer": "imputers.pls",
    "PLSRegressor": "models.pls",
    "SplineImputer": "imputers.interpolation",
    "StepwiseImputer": "imputers.stepwise",
    "check": "imputers.methods",
    "compare": "experiments.comparison",
    "impute": "imputers.methods",
    "kernels": "kernels",
    "load": "imputers.storage",
    "pool": "models.pooling",
    "read_table": "files.reading",
    "samples": "samples",
}

if TYPE_CHECKING:
    from fastimpute import kernels as kernels
    from fastimpute import samples as samples
    from fastimpute.experiments.comparison import compare as compare
    from fastimpute.files.reading import read_table as read_table
    from fastimpute.imputers.auto.imputer import AutoImputer as AutoImputer
    from fastimpute.imputers.correlation import CorrelationImputer as CorrelationImputer
    from fastimpute.imputers.interpolation import LinearImputer as LinearImputer
    from fastimpute.imputers.interpolation import SplineImputer as SplineImputer
    from fastimpute.imputers.knn import KNNImputer as KNNImputer
    from fastimpute.imputers.lssvm import LSSVMImputer as LSSVMImputer
    from fastimpute.imputers.mcmc import MCMCImputer as MCMCImputer
    from fastimpute.imputers.mean import MeanImputer as MeanImputer
    from fastimpute.imputers.methods import check as check
    from fastimpute.imputers.methods import impute as impute
    from fastimpute.imputers.missforest import MissForestImputer as MissForestImputer
    from fastimpute.imputers.mlp import MLPImputer as MLPImputer
    from fastimpute.imputers.pls import PLSImputer as PLSImputer
    from fastimpute.imputers.stepwise import StepwiseImputer as StepwiseImputer
    from fastimpute.imputers.storage import load as load
    from fastimpute.models.elm import ELMClassifier as ELMClassifier
    from fastimpute.models.lssvm import LSSVMRegressor as LSSVMRegressor
    from fastimpute.models.pls import PLSRegressor as PLSRegressor
    from fastimpute.models.pooling import pool as pool
    from fastimpute.tables.result import Imputation as Imputation
else:
    __all__ = list(_MODULES)
    __getattr__, __dir__ = exports(__name__, _MODULES)
