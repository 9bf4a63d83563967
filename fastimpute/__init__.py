"""Fast, accurate gap filling for monitoring data."""

from typing import TYPE_CHECKING

from fastimpute.lazy import exports
from fastimpute.version import __version__ as __version__

_MODULES = {
    "AutoImputer": "imputers.estimators",
    "CorrelationImputer": "imputers.estimators",
    "ELMClassifier": "imputers.elm",
    "FillWarning": "engine.notes",
    "Imputation": "engine.result",
    "KNNImputer": "imputers.estimators",
    "LSSVMImputer": "imputers.estimators",
    "LSSVMRegressor": "imputers.regressors",
    "LinearImputer": "imputers.estimators",
    "MCMCImputer": "imputers.estimators",
    "MLPImputer": "imputers.estimators",
    "MeanImputer": "imputers.estimators",
    "MissForestImputer": "imputers.estimators",
    "PLSImputer": "imputers.estimators",
    "PLSRegressor": "imputers.regressors",
    "SplineImputer": "imputers.estimators",
    "StepwiseImputer": "imputers.estimators",
    "check": "engine.filler",
    "compare": "experiments.comparison",
    "impute": "engine.filler",
    "kernels": "kernels",
    "load": "imputers.estimators",
    "pool": "methods.pooling",
    "read_table": "files.reading",
    "samples": "samples",
}

if TYPE_CHECKING:
    from fastimpute import kernels as kernels
    from fastimpute import samples as samples
    from fastimpute.engine.filler import check as check
    from fastimpute.engine.filler import impute as impute
    from fastimpute.engine.notes import FillWarning as FillWarning
    from fastimpute.engine.result import Imputation as Imputation
    from fastimpute.experiments.comparison import compare as compare
    from fastimpute.files.reading import read_table as read_table
    from fastimpute.imputers.elm import ELMClassifier as ELMClassifier
    from fastimpute.imputers.estimators import AutoImputer as AutoImputer
    from fastimpute.imputers.estimators import CorrelationImputer as CorrelationImputer
    from fastimpute.imputers.estimators import KNNImputer as KNNImputer
    from fastimpute.imputers.estimators import LinearImputer as LinearImputer
    from fastimpute.imputers.estimators import LSSVMImputer as LSSVMImputer
    from fastimpute.imputers.estimators import MCMCImputer as MCMCImputer
    from fastimpute.imputers.estimators import MeanImputer as MeanImputer
    from fastimpute.imputers.estimators import MissForestImputer as MissForestImputer
    from fastimpute.imputers.estimators import MLPImputer as MLPImputer
    from fastimpute.imputers.estimators import PLSImputer as PLSImputer
    from fastimpute.imputers.estimators import SplineImputer as SplineImputer
    from fastimpute.imputers.estimators import StepwiseImputer as StepwiseImputer
    from fastimpute.imputers.estimators import load as load
    from fastimpute.imputers.regressors import LSSVMRegressor as LSSVMRegressor
    from fastimpute.imputers.regressors import PLSRegressor as PLSRegressor
    from fastimpute.methods.pooling import pool as pool
else:
    __all__ = list(_MODULES)
    __getattr__, __dir__ = exports(__name__, _MODULES)
