"""What a file holds of a filler: its options, and its pipeline with the kinds and the faults.

`given` is the number of the user's columns, and `columns` that of the plain ones.
"""

import pkgutil
from typing import Any

import numpy as np

from fastimpute.engine.pipeline import SENSOR_STEPS, TABLE_STEPS
from fastimpute.engine.sites import BySite
from fastimpute.imputers.storage import auto_parts, method_parts
from fastimpute.imputers.storage.archive import Fields, UnknownNameError
from fastimpute.imputers.storage.forms import (
    ANY,
    DROPPED,
    FLAG,
    NUMBER,
    SEED,
    TEXT,
    Choice,
    DictOf,
    Form,
    ListOf,
    OneOf,
    Record,
    Sizes,
    bools,
    floats,
    integer,
    integers,
    number,
    path_of,
)
from fastimpute.methods import METHODS

# Regressors that an option may hold. They are stored unfitted, as the methods use them.
_CORES = {
    "lssvm": "fastimpute.imputers.regressors:LSSVMRegressor",
    "pls": "fastimpute.imputers.regressors:PLSRegressor",
}


class _Options(Form):
    """A method or a core, as its public name and options. One that a file lacks has its default."""

    def __init__(self, paths: dict[str, str]) -> None:
        super().__init__(object)
        self.paths = paths

    def _write(self, value: Any) -> Any:
        name = next(name for name, path in self.paths.items() if path == path_of(value))
        options = Fields(_options_of(value))
        for option, core in options.items():
            if path_of(core) in _CORES.values():
                options[option] = _Options(_CORES).write(core)
        return Fields(name=name, options=options)

    def _read(self, plain: Any) -> Any:
        if plain["name"] not in self.paths:
            raise UnknownNameError(f"the method {plain['name']!r}")
        kind, options = pkgutil.resolve_name(self.paths[plain["name"]]), dict(plain["options"])
        for option in options.keys() - _options_of(kind()).keys():
            raise UnknownNameError(f"the option {option!r}")
        for option, core in options.items():
            if isinstance(core, Fields):
                options[option] = _Options(_CORES).read(core)
        return kind(**options)

    def _check_inside(self, value: Any, sizes: Sizes, place: str) -> None:
        value.check_options()


def _options_of(owner: Any) -> dict[str, Any]:
    return owner.get_params() if hasattr(owner, "get_params") else owner.options()


class _Steps(OneOf):
    """A pipeline's steps by name. The engine gives their order, so a file need not hold a step
    that has no fields, or defaults for all."""

    def __init__(self, first: tuple[type, ...], parts: dict[str, Form]) -> None:
        super().__init__(parts)
        self.first = first

    def _write(self, value: Any) -> Any:
        names = {self.name_of(step): step for step in value if step.__dataclass_fields__}
        return Fields({name: self.parts[name].write(step) for name, step in names.items()})

    def _read(self, plain: Any) -> Any:
        for name in plain.keys() - self.parts.keys():
            raise UnknownNameError(f"the step {name!r}")
        steps = [
            self.parts[n].read(part) for n, part in plain.items() if self.parts[n] is not DROPPED
        ]
        by_class = {type(step): step for step in steps}
        order = *self.first, *((BySite,) if BySite in by_class else SENSOR_STEPS)
        return [by_class.get(kind) or kind() for kind in order]

    def _check_inside(self, value: Any, sizes: Sizes, place: str) -> None:
        steps = {self.name_of(step): step for step in value if step.__dataclass_fields__}
        if encoding := steps.get("encoding"):
            sizes = sizes | {"columns": len(encoding.origin)}
        for name, step in steps.items():
            self.parts[name].check(step, sizes, f"{place}.{name}")
        if encoding:
            kinds, origin = steps["kinds"].kinds, encoding.origin
            expected = [j for j in np.unique(origin).tolist() for _ in range(kinds[j].width)]
            if origin.tolist() != expected:
                raise ValueError(f"{place}: its plain columns are not those of its kinds")


_COUNTING = {"rate": NUMBER, "sd": NUMBER, "alike": NUMBER, "large_rise": NUMBER}
_RESETS = {
    "noise": NUMBER,
    "least_error": NUMBER,
    "period": Choice("", "D", "W", "M", "Y"),
    "phase": NUMBER,
    "resets": NUMBER,
    "may_fall": FLAG,
}
_CUT = Record("fastimpute.kinds.cuts:Cut", least=NUMBER, gain=NUMBER, base=NUMBER)
KINDS = {
    "continuous": Record("fastimpute.kinds.base:Continuous"),
    "angle": Record("fastimpute.kinds.angle:Angle", start=NUMBER),
    "counter": Record("fastimpute.kinds.counter:Counter", **_COUNTING, **_RESETS),
    "counter by level": Record("fastimpute.kinds.counter:CounterByLevel", **_COUNTING, **_RESETS),
    "state": Record(
        "fastimpute.kinds.state:State",
        values=floats("states"),
        shares=floats("states"),
        turnover=NUMBER,
        as_label=FLAG,
        may_grow=FLAG,
    ),
    "intermittent": Record(
        "fastimpute.kinds.intermittent:Intermittent",
        lowest=NUMBER,
        highest=NUMBER,
        offset=NUMBER,
        cuts=ListOf(_CUT, "2", tuple),
        timetable=floats("2 24 _"),
    ),
    "skewed": Record(
        "fastimpute.kinds.skewed:Skewed", power=NUMBER, unit=NUMBER, top=NUMBER, lift=NUMBER
    ),
}
_RELATIONS = Record(
    "fastimpute.kinds.relations:Relations",
    orders=integers("orders 2", "0 <= x < given"),
    signs=floats("sums given"),
    totals=floats("sums"),
    slack=floats("sums"),
    patience=floats("orders").or_none(),
)
_LIMITS = Record(
    "fastimpute.kernels.cell_rules:ColumnLimits",
    declared=floats("2 given"),
    inferred=floats("2 given"),
    firm=bools("2 given"),
    seen=floats("2 given"),
    inputs=integers("given inputs", "-1 <= x < given"),
    signs=floats("given inputs"),
    ranges=floats("2 given inputs"),
)

_FLAG_COLUMN = Record(
    "fastimpute.kinds.metadata:Flag",
    column=integer("0 <= x < given"),
    sensors=integers("_", "0 <= x < given"),
    bad=NUMBER,
)
_LEVEL_STEP = Record(
    "fastimpute.faults.search:LevelShift",
    column=integer("0 <= x < given"),
    before=NUMBER,
    after=NUMBER,
    size=NUMBER,
    past=FLAG,
    unconfirmed_for=NUMBER,
    shared=DROPPED,
    gradual=FLAG,
)
_USUAL = Record(
    "fastimpute.kernels.usual:Usual",
    range=floats("given 2"),
    top_code=floats("given"),
    spacing=floats("given"),
    resolution=floats("given"),
    change=floats("given 4"),
    neighbours=integers("given 4", "0 <= x < given"),
    likeness=floats("given 4"),
    slopes=floats("given 4 16 5"),
    frozen=floats("given"),
    smoothing=floats("given 2"),
    noise=floats("given 3 2"),
)
_DETECTOR = Record(
    "fastimpute.faults.detector:Detector",
    usual=_USUAL,
    kinds=ListOf(TEXT, "given"),
    ordered=FLAG,
    steps=ListOf(_LEVEL_STEP),
    tail=floats("tail given"),
    tail_at=floats("tail"),
    state=floats("16 given"),
    sample=floats("sample given"),
    sample_at=floats("sample"),
)
_LAST_ROWS = Record(
    "fastimpute.engine.screening:LastRows",
    values=floats("rows given"),
    at=floats("rows"),
    steps=ListOf(_LEVEL_STEP),
    least_jump=floats("given"),
)

_VARIOGRAM = Record(
    "fastimpute.tables.gaps:Variogram",
    lags=floats("lags", "1 <= len(x)"),
    gamma=floats("lags columns"),
)
_ERROR_PATHS = Record(
    "fastimpute.methods.error_paths:ErrorPaths",
    gamma=floats("8 columns"),
    links=floats("_ columns columns"),
    readings=floats("columns"),
    step=NUMBER,
    seed=SEED,
)
FITS = {
    "auto": auto_parts.AUTO,
    "correlation": method_parts.CORRELATION,
    "pls": method_parts.PLS,
    "lssvm": method_parts.LSSVM,
    "missforest": method_parts.MISSFOREST,
    "mcmc": method_parts.MCMC,
    "knn": method_parts.KNN,
    "mlp": method_parts.MLP,
    "stepwise": method_parts.STEPWISE,
}
_SHARED_FIT = Record(
    "fastimpute.methods.shared.method:SharedFit",
    spread=floats("columns"),
    step=number("0 < x"),
    autoregression=method_parts.SHARED_AUTOREGRESSION.or_none(),
    usual_sd=floats("columns").or_none(),
    by_method=OneOf(FITS).or_none(),
)
_SENSOR_STEPS: dict[str, Form] = {
    "faults": Record(
        "fastimpute.engine.screening:Faults",
        detector=_DETECTOR.or_none(),
        chained=FLAG,
        last_rows=_LAST_ROWS.or_none(),
    ),
    "kinds": Record(
        "fastimpute.engine.encoding:ColumnKinds",
        kinds=ListOf(OneOf(KINDS), "given"),
        unread=integers("_ 3", "-1 <= x").or_none(),
    ),
    "relations": Record("fastimpute.engine.constraints:OrdersAndSums", relations=_RELATIONS),
    "limits": Record("fastimpute.engine.constraints:Limiting", limits=_LIMITS),
    "encoding": Record(
        "fastimpute.engine.encoding:Encoding",
        origin=integers("columns", "0 <= x < given"),
        center=floats("columns"),
        scale=floats("columns"),
        slope=floats("columns"),
        n_labels=integers("columns", "0 <= x"),
        variogram=_VARIOGRAM,
    ),
    "model": Record(
        "fastimpute.engine.modelling:Modelling",
        fitted=OneOf(FITS | {"shared": _SHARED_FIT}).or_none(),
        errors=_ERROR_PATHS.or_none(),
        field_weights=floats("3").or_none(),
    ),
}

_KNOWN_SITES = Record(
    "fastimpute.engine.schema:KnownSites",
    keys=ListOf(ANY, "sites"),
    groups=ListOf(ANY),
    axis=ANY,
    anonymous=FLAG,
    aligned=FLAG,
)
_SCHEMA = Record(
    "fastimpute.engine.schema:Schema",
    columns=ListOf(ANY, "given"),
    named=FLAG,
    labels=DictOf(ANY, ListOf(ANY)),
    is_number=bools("given"),
    is_integer=bools("given"),
    is_driver=bools("given"),
    is_declared=bools("given"),
    roles=ListOf(TEXT, "given"),
    limits=floats("2 given"),
    spread=floats("given"),
    readings=floats("given"),
    sample=floats("_ given"),
    axis_kind=Choice("time", "position", "rows"),
    zone=TEXT.or_none(),
    ordered=FLAG,
    sites=_KNOWN_SITES.or_none(),
    instruments=ListOf(DictOf(TEXT, ANY)),
    field=floats("given").or_none(),
)
_HISTORY = Record(
    "fastimpute.kernels.cell_rules:History",
    end=floats("ends", "1 <= len(x)"),
    step=floats("ends"),
    last=floats("ends given"),
    last_at=floats("ends given"),
    rows_since=integers("ends given", "0 <= x"),
)


def _pipeline(first: tuple[type, ...], steps: dict[str, Form]) -> Record:
    path = "fastimpute.engine.pipeline:Pipeline"
    return Record(path, schema=_SCHEMA, history=_HISTORY, steps=_Steps(first, steps))


_SIDE_BY_SIDE = Record(
    "fastimpute.engine.sites:SideBySide",
    sites=integers("_", "0 <= x < sites"),
    pipeline=_pipeline((), _SENSOR_STEPS).where(given="used*len(self.sites)"),
)
_END_TO_END = Record(
    "fastimpute.engine.sites:EndToEnd",
    pipeline=_pipeline((), _SENSOR_STEPS).where(given="used"),
    longest=integer(),
    tail=floats("tails used"),
    tail_at=floats("tails"),
    tail_sites=integers("tails", "0 <= x < sites"),
)
_TABLE_STEPS: dict[str, Form] = {
    "screening": Record("fastimpute.engine.screening:Screening", flags=ListOf(_FLAG_COLUMN)),
    "sites": Record(
        "fastimpute.engine.sites:BySite",
        used=integers("used", "0 <= x < given"),
        seed=SEED,
        groups=ListOf(_SIDE_BY_SIDE),
        shared=_END_TO_END.or_none(),
    ),
}
_INDICATOR = Record(
    "fastimpute.engine.indicator:Indicator",
    columns=integers("_", "0 <= x < given").kept_as("features_"),
)
_GIVEN = "len(self.pipeline.schema.columns)"
FILLER = Record(
    "fastimpute.engine.filler:Filler",
    method=_Options(METHODS),
    pipeline=_pipeline(TABLE_STEPS, _TABLE_STEPS | _SENSOR_STEPS).where(
        given=_GIVEN, sites="len(self.pipeline.history.end)"
    ),
    indicator=_INDICATOR.or_none().where(given=_GIVEN),
)
