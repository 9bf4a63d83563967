"""What a file holds of each method but `auto`. `columns` is the width of the method's table."""

import numpy as np

from fastimpute.imputers.storage.archive import Fields
from fastimpute.imputers.storage.forms import (
    ANY,
    COLUMN,
    FLAG,
    NUMBER,
    SEED,
    TEXT,
    Array,
    DictOf,
    ListOf,
    Record,
    bools,
    floats,
    integer,
    integers,
    number,
    singles,
)

_SETTING = Record(
    "fastimpute.kernels.svm.profiles:Setting",
    sigma=NUMBER,
    gamma=NUMBER,
    layer_weight=NUMBER,
    stride=integer(f"1 <= x < {2**40}"),
)
_GAP_MODEL = Record(
    "fastimpute.methods.lssvm.profiles:GapModel",
    setting=_SETTING,
    signal=NUMBER,
    calibration=NUMBER,
    error=NUMBER,
    beats_line=FLAG,
)
_PROFILE = Record(
    "fastimpute.methods.lssvm.profiles:ProfileModel", spacing=NUMBER, classes=ListOf(_GAP_MODEL)
)
LSSVM = Record(
    "fastimpute.methods.lssvm:LSSVMProfiles", models=ListOf(_PROFILE, "columns"), spread=NUMBER
)

_ENDING = Record(
    "fastimpute.kernels.anchored.working:WorkingTable",
    at=floats("kept"),
    values=floats("kept width"),
    sd=singles("kept width"),
)
_TRAINING_ROWS = Record(
    "fastimpute.kernels.anchored.tiers:TrainingRows",
    at=floats("rows"),
    values=floats("columns rows"),
    read=bools("columns rows"),
)
_TRAINING_SET = Record(
    "fastimpute.kernels.anchored.tiers:TrainingSet",
    history=_TRAINING_ROWS,
    neighbours=integers("columns slots", "0 <= x < columns"),
    min_shared=integer("5 <= x"),
    anchor=FLAG,
)
_TIERS = Record(
    "fastimpute.methods.anchored.correlation:Tiers",
    sums=floats("columns slots 8"),
    mirror=integers("columns slots", "-1 <= x < slots"),
    training=_TRAINING_SET,
    steps=floats("_ 2"),
    most=integer("1 <= x <= 32"),
)
CORRELATION = Record(
    "fastimpute.methods.anchored.correlation:CorrelationFit",
    tiers=_TIERS,
    ending=_ENDING.where(width="columns"),
    seed=SEED,
)

_FACTOR_PLAN = Record(
    "fastimpute.kernels.anchored.factors:FactorPlan",
    origin=NUMBER,
    span=NUMBER,
    periods=floats("_"),
    memories=floats("_"),
    levels=floats("drivers 2"),
)
_FACTORS = Record(
    "fastimpute.methods.factors:Factors",
    names=ListOf(TEXT),
    calendar=integer("2 <= x"),
    drivers=integers("drivers", "0 <= x < columns"),
    plan=_FACTOR_PLAN,
    marks_at=floats("marks"),
    marks=floats("marks _ drivers"),
)
_PLS_MODELS = Record(
    "fastimpute.kernels.anchored.anchors:Models",
    inputs=integers("columns most", "-1 <= x < width"),
    coef=floats("columns most+1 8"),
    lag_tables=floats("columns 10 9"),
    precision=floats("columns most most+1"),
)
_ITERATED_PLS = Record(
    "fastimpute.methods.anchored.pls:IteratedPLS",
    factors=_FACTORS,
    models=_PLS_MODELS.where(width="columns+len(self.factors.names)"),
    diagnostics=floats("columns 5"),
)
PLS = Record(
    "fastimpute.methods.anchored.pls:PLSModels",
    pls=_ITERATED_PLS,
    ending=_ENDING.where(width="columns+len(self.pls.factors.names)"),
)

_STEPWISE_FIT = Record(
    "fastimpute.methods.stepwise:StepwiseFit",
    coef=floats("_"),
    intercept=NUMBER,
    r2=NUMBER,
    calendar_range=ListOf(NUMBER, "2", tuple),
)
STEPWISE = Record(
    "fastimpute.methods.stepwise:StepwiseModels",
    factors=_FACTORS,
    inputs=ListOf(integers("_", "0 <= x"), "columns"),
    fits=ListOf(_STEPWISE_FIT, "columns"),
)

NORMAL = Record(
    "fastimpute.methods.normal:Normal",
    mean=floats("variables"),
    covariance=floats("variables variables"),
    precision=floats("variables variables"),
    prior_rows=NUMBER,
    prior_scale=floats("variables"),
    converged=FLAG,
)
INDICATORS = Record(
    "fastimpute.methods.normal:Indicators",
    origin=integers("widened", "0 <= x < columns"),
    code=integers("widened", "-1 <= x"),
    share=floats("widened"),
    commonest=floats("columns"),
)
_EXTENT = Record("fastimpute.methods.remoteness:Extent", rows=integer(), start=NUMBER, end=NUMBER)
_POSTERIOR = Record(
    "fastimpute.methods.mcmc.chains:Sample",
    models=floats("_ variables variables//8*8+8"),
    r_hat=floats("variables"),
    steps=integer(),
)
MCMC = Record(
    "fastimpute.methods.mcmc:MCMCFit",
    indicators=INDICATORS,
    sample=_POSTERIOR.where(variables="len(self.indicators.origin)"),
    seed=SEED,
    extent=_EXTENT,
    drift=floats("columns"),
    usual_error=floats("columns"),
    r_hat=DictOf(ANY, NUMBER),
    n_iter=integer(),
    converged=FLAG,
    em_mean=floats("numbers"),
    em_covariance=floats("numbers numbers"),
)

_TREES = Record(
    "fastimpute.kernels.forest:Trees",
    starts=integers("_", "0 <= x <= nodes"),
    links=Array(np.uint16, "nodes 2", "0 <= x"),
    values=singles("nodes"),
)
_FOREST = Record(
    "fastimpute.methods.missforest.forest:Forest",
    trees=_TREES,
    label_places=DictOf(COLUMN, singles("_")),
)
_FOREST_ERRORS = Record(
    "fastimpute.methods.missforest.errors:Errors",
    error=NUMBER,
    floor=NUMBER,
    near=floats("_"),
    far=floats("_"),
)
_FOREST_DONORS = Record(
    "fastimpute.methods.missforest.errors:Donors",
    share=NUMBER,
    slopes=floats("columns"),
    predicted=floats("donors"),
    actual=floats("donors"),
)


def _with_one_set_of_donors(old: Fields, version: int) -> Fields:
    """All the imputations of the first release drew from the same `donors`."""
    donors = old.pop("donors")
    return Fields(old, redrawn=old.get("redrawn") or [donors])


FORESTS = Record(
    "fastimpute.methods.missforest.sweeps:MissForest",
    forests=ListOf(_FOREST, "columns"),
    errors=ListOf(_FOREST_ERRORS, "columns"),
    n_labels=integers("columns", "0 <= x"),
    start=singles("columns"),
    order=integers("columns", "0 <= x < columns"),
    sweeps=integer(),
    normal=NORMAL.or_none(),
    redrawn=ListOf(ListOf(_FOREST_DONORS.or_none(), "columns")),
).revised(2, _with_one_set_of_donors)
MISSFOREST = Record(
    "fastimpute.methods.missforest:MissForestFit",
    model=FORESTS,
    seed=SEED,
    extent=_EXTENT,
    oob_error=DictOf(ANY, NUMBER),
    n_iter=integer(),
)

_DONOR_GROUPS = Record(
    "fastimpute.kernels.nearest:DonorGroups",
    values=floats("groups columns 128"),
    means=floats("columns groups"),
    readings=integers("groups columns", "0 <= x"),
)
KNN = Record("fastimpute.methods.knn:KNNFit", donors=_DONOR_GROUPS)

_NETWORK = Record(
    "fastimpute.methods.mlp:Network",
    weights=ListOf(floats("_ _"), "2"),
    biases=ListOf(floats("_"), "2"),
)
MLP = Record(
    "fastimpute.methods.mlp:MLPFit",
    ends=floats("2"),
    sensors=ListOf(integers("_", "0 <= x < columns"), "columns"),
    networks=DictOf(COLUMN, _NETWORK),
    n_iter=integer(),
    has_axis=FLAG,
)

SHARED_AUTOREGRESSION = Record(
    "fastimpute.methods.shared.model:ShortSeriesModel",
    step=number("0 < x"),
    usual=floats("sensors"),
    shared=integers("shared", "0 <= x < sensors"),
    by_site_scale=FLAG.kept_as("by_own_scale"),
    precision=floats("2 window window"),
    weights=floats("sensors"),
    widths=floats("sensors"),
    quantiles=floats("334"),
    mean_level=floats("sensors"),
    level_covariance=floats("sensors sensors"),
)
