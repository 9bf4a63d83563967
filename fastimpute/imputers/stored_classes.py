"""The only classes that a model file can name.

Files hold these names and their classes' field names, so neither may change. A class may move,
and may gain fields that have defaults.
"""

from fastimpute.imputers.methods import METHODS

STORED_CLASSES = {
    **METHODS,
    "Axis": "fastimpute.tables.axis:Axis",
    "Draft": "fastimpute.kernels.anchors:Draft",
    "Ending": "fastimpute.models.drafts:Ending",
    "Errors": "fastimpute.models.forest_errors:Errors",
    "Extent": "fastimpute.imputers.remoteness:Extent",
    "FactorPlan": "fastimpute.kernels.factors:FactorPlan",
    "Factors": "fastimpute.models.factors:Factors",
    "Forest": "fastimpute.models.forest:Forest",
    "GapModel": "fastimpute.models.profiles:GapModel",
    "History": "fastimpute.kernels.regressions:History",
    "Indicators": "fastimpute.models.indicators:Indicators",
    "IteratedPLS": "fastimpute.models.iterated_pls:IteratedPLS",
    "LSSVMRegressor": "fastimpute.models.lssvm:LSSVMRegressor",
    "MissForest": "fastimpute.models.missforest:MissForest",
    "Models": "fastimpute.kernels.anchors:Models",
    "Network": "fastimpute.imputers.mlp:Network",
    "Normal": "fastimpute.models.normal:Normal",
    "PLSRegressor": "fastimpute.models.pls:PLSRegressor",
    "ProfileModel": "fastimpute.models.profiles:ProfileModel",
    "Sample": "fastimpute.models.chains:Sample",
    "Schema": "fastimpute.imputers.schema:Schema",
    "Setting": "fastimpute.kernels.profiles:Setting",
    "StepwiseFit": "fastimpute.models.stepwise:StepwiseFit",
    "Tiers": "fastimpute.models.tiers:Tiers",
    "Training": "fastimpute.kernels.regressions:Training",
    "Trees": "fastimpute.kernels.trees:Trees",
    "Variogram": "fastimpute.tables.gaps:Variogram",
}
