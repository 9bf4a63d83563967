"""What a file holds of the method `auto`. `columns` is the width of the method's table."""

import numpy as np

from fastimpute.imputers.storage.forms import (
    COLUMN,
    FLAG,
    NUMBER,
    POSITIVE,
    TEXT,
    Array,
    DictOf,
    ListOf,
    OneOf,
    Record,
    bools,
    floats,
    integer,
    integers,
    number,
    singles,
)
from fastimpute.imputers.storage.method_parts import FORESTS, INDICATORS, NORMAL

_CYCLE = Record(
    "fastimpute.methods.auto.layout:Cycle",
    name=TEXT,
    period=POSITIVE,
    harmonics=integer("0 <= x <= 4"),
    leader=integer("0 <= x < sensors"),
    phase=NUMBER,
)
_CLOCK = Record(
    "fastimpute.methods.auto.layout:Clock",
    origin=NUMBER,
    step=POSITIVE,
    span=POSITIVE,
    anchored=FLAG,
    cycles=ListOf(_CYCLE),
)
_LAYOUT = Record(
    "fastimpute.methods.auto.layout:Layout",
    taken=integers("taken", "0 <= x < columns"),
    widened=INDICATORS.where(columns="taken"),
    clock=_CLOCK.where(sensors="len(self.widened.origin)"),
    spacing=floats("columns"),
    readings=floats("columns"),
    roughness=floats("columns"),
)
_REGRESSIONS = Record(
    "fastimpute.kernels.series.fitting:Regressions",
    fitted=bools("sensors"),
    inputs=integers("sensors inputs", "0 <= x < sensors"),
    sizes=integers("sensors", "0 <= x <= inputs"),
    shares=floats("sensors inputs"),
    response=floats("sensors inputs 6"),
    season=floats("sensors terms"),
    lags=floats("sensors lagged"),
    process=floats("sensors 8"),
    covariance=floats("sensors terms+2*inputs terms+2*inputs"),
)
_GROUP = Record(
    "fastimpute.methods.auto.candidates.autoregression:Group",
    sensors=integers("members", "0 <= x < sensors"),
    filter=floats("3*members+terms 2*members"),
)
_SPECTRA = Record(
    "fastimpute.methods.auto.candidates.cross_spectra:Spectra",
    sensors=integers("members", "0 <= x < sensors"),
    season=floats("members terms"),
    taps=floats("members 13"),
    edges=floats("bands"),
    precision=singles("2 bands members members"),
)
_LINEAR_RELATION = Record(
    "fastimpute.methods.auto.candidates.exact_relation:LinearRelation",
    inputs=integers("inputs", "0 <= x < columns"),
    coefficients=floats("inputs+1"),
    leverage=floats("inputs+1 inputs+1"),
    noise=NUMBER,
)
_BOOSTED_TREES = Record(
    "fastimpute.methods.auto.candidates.trees:BoostedTrees",
    splits=Array(np.int32, "trees leaves-1 4", "0 <= x"),
    values=singles("trees leaves outputs"),
    start=floats("outputs"),
    gains=floats("inputs"),
)
_COVERAGE = Record(
    "fastimpute.methods.auto.candidates.trees:Coverage",
    leading=integers("leading", "0 <= x"),
    low=floats("leading"),
    high=floats("leading"),
)
_CURVED_RELATION = Record(
    "fastimpute.methods.auto.candidates.series_trees:Relation",
    edges=singles("inputs _"),
    folds=ListOf(_BOOSTED_TREES, "_").where(outputs="1"),
)
_BRIDGING = Record(
    "fastimpute.methods.auto.candidates.bridging:Bridging",
    slopes=floats("departures 4"),
    sizes=floats("4"),
    edges=singles("inputs _"),
    trees=_BOOSTED_TREES.where(outputs="1"),
)
_SENSOR_TREES = Record(
    "fastimpute.methods.auto.candidates.series_trees:SensorTrees",
    input_columns=integers("_", "0 <= x < columns"),
    relation=_CURVED_RELATION,
    correlation=floats("11"),
    bridging=_BRIDGING,
    coverage=_COVERAGE,
)
_COMPONENTS = Record(
    "fastimpute.kernels.normal.mixtures:Components",
    mean=floats("blocks numbers 8"),
    precision=floats("blocks numbers numbers 8"),
    height=floats("blocks 8"),
    labels=floats("blocks classes 8"),
    starts=integers("labels+1", "0 <= x <= classes"),
)
_COLUMN_TREES = Record(
    "fastimpute.methods.auto.candidates.trees:ColumnTrees",
    trees=_BOOSTED_TREES.where(inputs="columns", outputs="len(self.classes)+1"),
    classes=integers("_", "0 <= x"),
    coverage=_COVERAGE,
)

CANDIDATES = {
    "interpolation": Record(
        "fastimpute.methods.auto.candidates.interpolation:Interpolation",
        rates=DictOf(COLUMN, NUMBER),
        shares=DictOf(COLUMN, floats("_")),
    ),
    "own history": Record(
        "fastimpute.methods.auto.candidates.regressions:OwnHistory",
        regressions=_REGRESSIONS,
        cautious=FLAG,
    ),
    "autoregression": Record(
        "fastimpute.methods.auto.candidates.autoregression:Autoregression",
        groups=ListOf(_GROUP),
        cautious=FLAG,
    ),
    "near regression": Record(
        "fastimpute.methods.auto.candidates.regressions:NearRegression",
        regressions=_REGRESSIONS,
    ),
    "wide regression": Record(
        "fastimpute.methods.auto.candidates.regressions:WideRegression",
        regressions=_REGRESSIONS,
    ),
    "exact relation": Record(
        "fastimpute.methods.auto.candidates.exact_relation:ExactRelation",
        relations=DictOf(COLUMN, _LINEAR_RELATION),
    ),
    "daily shape": Record(
        "fastimpute.methods.auto.candidates.daily_shape:DailyShape",
        slots=integer("12 <= x <= 144"),
        by_column=DictOf(COLUMN, NORMAL.where(variables="self.slots+6")),
    ),
    "series trees": Record(
        "fastimpute.methods.auto.candidates.series_trees:SeriesTrees",
        by_column=DictOf(COLUMN, _SENSOR_TREES),
    ),
    "curved regression": Record(
        "fastimpute.methods.auto.candidates.curved_regression:CurvedRegression",
        regressions=_REGRESSIONS.where(lagged="lagged+5"),
        knots=floats("sensors 5"),
    ),
    "cross-spectra": Record(
        "fastimpute.methods.auto.candidates.cross_spectra:CrossSpectra", groups=ListOf(_SPECTRA)
    ),
    "normal model": Record(
        "fastimpute.methods.auto.candidates.mixtures:NormalModel",
        indicators=INDICATORS,
        normal=NORMAL.where(variables="len(self.indicators.origin)"),
    ),
    "mixture": Record(
        "fastimpute.methods.auto.candidates.mixtures:Mixtures",
        numbers_at=integers("numbers", "0 <= x < columns"),
        labels_at=integers("labels", "0 <= x < columns"),
        count=integer("1 <= x"),
        components=_COMPONENTS,
    ),
    "row trees": Record(
        "fastimpute.methods.auto.candidates.trees:RowTrees",
        edges=singles("columns _"),
        by_column=DictOf(COLUMN, _COLUMN_TREES),
    ),
    "forest": Record("fastimpute.methods.auto.candidates.trees:RowForest", forest=FORESTS),
}
_CALIBRATION = Record(
    "fastimpute.methods.auto.blend:Calibration",
    slopes=floats("15"),
    offsets=floats("2 columns"),
    quantiles=floats("8 25"),
    turbulent=number("1 < x"),
    disagreement=number("0 <= x <= 1"),
)
AUTO = Record(
    "fastimpute.methods.auto.model:AutoModel",
    layout=_LAYOUT.or_none(),
    candidates=DictOf(TEXT, OneOf(CANDIDATES)).where(
        sensors="self.sensors", terms="self.terms", lagged="self.lagged"
    ),
    weights=DictOf(TEXT, floats("columns 8")),
    calibration=_CALIBRATION,
    low=floats("columns"),
    high=floats("columns"),
    readings=floats("columns"),
    usual_sd=floats("columns"),
    usual_weights=DictOf(TEXT, floats("columns")),
    inputs=ListOf(TEXT, "columns"),
    tail=floats("tail columns"),
    tail_at=floats("tail"),
    failed=ListOf(TEXT),
    implausible=number("0 < x"),
)
