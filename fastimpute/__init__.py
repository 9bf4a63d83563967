"""Fast, accurate gap filling for monitoring data."""

from fastimpute.lazy import exports

__version__ = "0.1.0"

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
    "compare": "experiments.comparison",
    "impute": "imputers.methods",
    "kernels": "kernels",
    "load": "imputers.storage",
    "pool": "models.pooling",
    "read_table": "files.reading",
    "samples": "samples",
}
__all__ = list(_MODULES)
__getattr__ = exports(__name__, _MODULES)
