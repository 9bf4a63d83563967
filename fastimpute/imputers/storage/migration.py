"""The data of formats 1 and 2, turned into that of the next format.

Nothing here knows the engine, so no change to it needs one here: what comes out is version 1 of
every part. What a file lacks and NumPy cannot supply, its owner learns after the checks.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fastimpute.imputers.storage.archive import Fields, decode
from fastimpute.imputers.storage.forms import PART

Floats = NDArray[np.float64]
_NO_LIMITS = [[-np.inf], [np.inf]]


def _picked(fields: Fields, names: str) -> Fields:
    return Fields({name: fields[name] for name in names.split()})


def _rename(fields: Fields, **new_by_old: str) -> None:
    for old, new in new_by_old.items():
        fields[new] = fields.pop(old)


# Format 2 held the attributes of an imputer, with another imputer for each layout of sites.

_ENGINE_STATE = "schema_ flags_ detector_ errors_ n_features_in_ indicator_ sites_ shared_"


def from_format_2(old: Fields) -> Fields:
    state = old["state"]
    pipeline = _pipeline_of_sites(old) if state.get("sites_") else _pipeline(old)
    pipeline["steps"]["screening"] = Fields(flags=state["flags_"])
    indicator = state.get("indicator_") and Fields(columns=state["indicator_"]["features_"])
    return Fields(method=_picked(old, "name options"), pipeline=pipeline, indicator=indicator)


def _part(old: Fields) -> Fields:
    return Fields({PART: old["name"]} | old["state"])


def _schema(old: Fields) -> Fields:
    kept = "columns named labels is_number is_driver is_declared roles spread readings"
    return Fields(
        _picked(old, f"{kept} axis_kind zone ordered"),
        is_integer=np.zeros(len(old["columns"]), bool),
        limits=old["limits"]["declared"],
        sample=old["history"],
    )


def _faults(detector: Fields | None, sample: Floats) -> Fields:
    """Its steps and last rows are all that is kept of the detector."""
    if detector is None:
        return Fields()
    rows = Fields(values=detector["tail"], at=detector["tail_at"], steps=detector["steps"])
    if not len(rows["at"]):  # rows in no order have no tail
        rows.update(values=sample[:-2], at=np.arange(len(sample) - 2.0))
    rows["least_jump"] = np.nan_to_num(detector["usual"]["jump"], posinf=0)
    return Fields(last_rows=rows)


def _fitted(old: Fields) -> Fields | None:
    method, state = old["name"], old["state"]
    fitted: Any = {
        name[:-1]: part for name, part in state.items() if name not in _ENGINE_STATE.split()
    }
    if method == "auto" and (fitted := fitted.get("model")):
        fitted["candidates"] = {name: _part(part) for name, part in fitted["candidates"].items()}
    if method == "mlp" and fitted:
        fitted["has_axis"] = state["schema_"]["axis_kind"] != "rows"
    return Fields({PART: method} | fitted) if fitted else None


def _pipeline(old: Fields) -> Fields:
    state, schema = old["state"], old["state"]["schema_"]
    history = Fields(
        end=np.array([schema["end"]], float),
        step=np.array([schema["step"]], float),
        last=schema["last"][None],
        last_at=np.where(np.isnan(schema["last"]), np.nan, schema["last_at"])[None],
        rows_since=schema["rows_since"][None],
    )
    steps = Fields(
        faults=old.get("faults") or _faults(state["detector_"], schema["history"]),
        kinds=Fields(kinds=list(map(_part, schema["kinds"]))),
        relations=Fields(relations=schema["relations"]),
        limits=Fields(limits=schema["limits"]),
        encoding=_picked(schema["encoding"], "origin center scale slope n_labels variogram"),
        model=Fields(fitted=_fitted(old), errors=state["errors_"]),
    )
    return Fields(schema=_schema(schema), history=history, steps=steps)


def _pipeline_of_sites(old: Fields) -> Fields:
    sites, kinds = old["state"]["sites_"], old["options"].get("kinds")
    schema = _schema(old["state"]["schema_"])
    schema["sites"] = _picked(sites, "keys groups axis anonymous aligned")
    named = [isinstance(kinds, Mapping) and name in kinds for name in schema["columns"]]
    schema["is_declared"] = np.array(named) | (kinds == "continuous")
    schema["ordered"] = True
    by_site = Fields(
        _picked(sites, "used seed"),
        groups=[Fields(sites=w["sites"], pipeline=_pipeline(w["imputer"])) for w in sites["wide"]],
        shared=sites["shared"] and _end_to_end(sites["shared"], schema),
    )
    history = Fields(sites["ends"], last=np.full(sites["ends"]["last_at"].shape, np.nan))
    return Fields(schema=schema, history=history, steps=Fields(sites=by_site))


def _end_to_end(old: Fields, whole: Fields) -> Fields:
    """Its imputer took the rows as in no order, and counted their distances in steps."""
    pipeline, shared = _pipeline(old["imputer"]), old["imputer"]["state"].get("shared_")
    schema, steps = pipeline["schema"], pipeline["steps"]
    schema.update(_picked(whole, "axis_kind zone ordered"))
    steps["faults"] = Fields(_faults(old["detector"], schema["sample"]), chained=True)
    low, high = schema["limits"]  # readings past them were set aside at each fill, not in the tail
    old["tail"] = np.where((old["tail"] < low) | (old["tail"] > high), np.nan, old["tail"])
    for j in np.flatnonzero(np.equal(old["roles"], "counter")):
        rises = np.diff(old["tail"][:, j])
        is_rise = (np.diff(old["tail_sites"]) == 0) & (rises >= 0)
        rates = rises[is_rise] / np.diff(old["tail_at"])[is_rise] if is_rise.any() else np.zeros(1)
        counter = {PART: "counter by level", "rate": rates.mean(), "sd": rates.std()}
        schema["roles"][j], steps["kinds"]["kinds"][j] = "counter", Fields(counter)
    if shared:
        model, variogram = steps["model"], shared["variogram"]
        gamma = variogram["gamma"] * np.maximum(shared["spread"], 1e-9) ** 2
        steps["encoding"]["variogram"] = Fields(
            lags=variogram["lags"] * shared["step"], gamma=gamma
        )
        if shared["model"]:
            _rename(shared["model"], by_own_scale="by_site_scale")
        fitted = Fields({PART: "shared"} | _picked(shared, "spread step usual_sd"))
        model["fitted"] = Fields(fitted, autoregression=shared["model"], by_method=model["fitted"])
        model["errors"] = model["errors"] and Fields(model["errors"], step=shared["step"])
    return Fields(_picked(old, "longest tail tail_at tail_sites"), pipeline=pipeline)


# Format 1 held the fields of the classes of release 0.1. It knew no kinds and no sites.

_CORES = {"LSSVMRegressor": "lssvm", "PLSRegressor": "pls"}
_FOLLOWS_ORDER = 0.5  # the semivariance of successive rows, under which a line beats the mean
_DONORS_IN_GROUP = 128
# A candidate of `auto` was known by its place among these.
_SERIES = ("interpolation", "own history", "autoregression", "near regression", "wide regression")
_ROWS = ("normal model", "forest")
_GAP_CLASSES, _FEATURES, _PROCESS = 8, 6, 8
_NORMAL_QUANTILES = [NormalDist().inv_cdf(1 - p / 2) for p in np.geomspace(0.95, 0.002, 25)]
_USUAL_RANGE = 2.5  # SDs
_RETIRED_SIGNS = [3, 10]  # slopes of the calibration, whose signs now mean something else


def from_format_1(tree: Any, arrays: list[np.ndarray]) -> Fields:
    """Format 2's data, but that the step for `faults` is given as in format 3."""
    method, old = tree[1], decode(_without_classes(tree), arrays.__getitem__)
    options = Fields({name: value for name, value in old.items() if _is_option(name)})
    state = Fields({name: value for name, value in old.items() if name.endswith("_")})
    state.pop("feature_names_in_", None)
    auto, ordered = state.get("model_") if method == "auto" else None, _used_order(method, state)
    if len(state["schema_"]["used"]):
        _migrate_method(method, state)
    schema = _migrate_schema(state["schema_"], options.get("limits"), ordered, auto)
    state.update(schema_=schema, flags_=[], detector_=None, errors_=None)
    output = old.get("_sklearn_output_config", {}).get("transform")
    plain = Fields(name=method, options=options, state=state, output=output)
    if auto:
        state["model_"] = _migrate_auto(auto)
        plain["faults"] = Fields(last_rows=_last_rows(state["model_"], auto["screen"], schema))
    return plain


def _is_option(name: str) -> bool:
    return not (name.startswith("_") or name.endswith("_"))


def _without_classes(tree: Any) -> Any:
    if not isinstance(tree, list):
        return tree
    if tree[0] != "class":
        return [tree[0], *map(_without_classes, tree[1:])]
    fields = {name: _without_classes(part) for name, part in tree[2].items()}
    if tree[1] in _CORES:
        options = {name: value for name, value in fields.items() if _is_option(name)}
        return {"name": _CORES[tree[1]], "options": options}
    return fields


def _migrate_method(method: str, state: Fields) -> None:
    if method in ("correlation", "pls"):
        state["ending_"] = state["ending_"]["draft"]
        _rename(state["ending_"], doubt="sd")
    match method:
        case "correlation":
            _rename(state["tiers_"]["training"], partners="neighbours")
        case "pls":
            _rename(state["pls_"], account="diagnostics")
            _rename(state["pls_"]["models"], ladders="lag_tables")
        case "mcmc":
            del state["limits_"]  # the schema holds them now
        case "missforest":
            del state["lowest_"]
        case "knn":
            del state["read_together_"]
            state["donors_"] = _donor_groups(state["donors_"])


def _grouped(donors: Floats) -> Floats:
    """Rows in an order in which each group is alike, by halving them across their widest column."""
    if len(donors) <= _DONORS_IN_GROUP:
        return donors
    along = np.nan_to_num(donors)
    donors = donors[np.argsort(along[:, along.var(axis=0).argmax()], kind="stable")]
    cut = -(-len(donors) // (2 * _DONORS_IN_GROUP)) * _DONORS_IN_GROUP
    return np.vstack([_grouped(donors[:cut]), _grouped(donors[cut:])])


def _donor_groups(donors: Floats) -> Fields:
    padding = np.full((-len(donors) % _DONORS_IN_GROUP, donors.shape[1]), np.nan)
    groups = np.vstack([_grouped(donors), padding]).reshape(-1, _DONORS_IN_GROUP, donors.shape[1])
    readings = np.count_nonzero(~np.isnan(groups), axis=1)
    means = np.nansum(groups, axis=1) / np.where(readings, readings, np.nan)
    return Fields(values=groups.transpose(0, 2, 1).copy(), means=means.T.copy(), readings=readings)


def _used_order(method: str, state: Fields) -> bool:
    schema = state["schema_"]
    if schema["axis_kind"] == "time":
        return True
    if model := state.get("model_") if method == "auto" else None:
        return bool(model["plan"]["series"])
    numbers = schema["used"][schema["is_number"][schema["used"]]]
    follows = schema["variogram"]["gamma"][0, numbers] < _FOLLOWS_ORDER
    if method in ("mlp", "stepwise") and schema["axis_kind"] == "rows":  # all columns alike
        return bool(2 * follows.sum() >= len(follows))
    is_by_row = method in ("mean", "knn", "mcmc", "missforest")
    return not is_by_row or bool(follows.any() or not len(follows))


def _in_units(old: Fields, standard: Floats) -> Floats:
    """Rows of the method's columns as rows of the user's, with NaN in the other columns."""
    used, values = old["used"], np.full((len(standard), len(old["columns"])), np.nan)
    center = np.nan_to_num(old["center"][used])
    plain = center + old["scale"][used] * standard
    values[:, used] = np.where(np.abs(plain) < 1e-12 * np.abs(center), 0, plain)
    return values


def _summary(old: Fields, auto: Fields | None) -> Fields:
    """The file has no count of readings, so that is judged from the sample of rows."""
    sample, (low, high) = old["history"][:-2], old["history"][-2:]
    rows = old["variogram"]["lags"][-1] / old["step"]
    readings = np.maximum(np.round(rows * np.mean(sample == sample, axis=0)), low == low)
    mean, sd = old["center"].copy(), np.where(high > low, old["scale"], high - low)
    if auto:  # it measured its columns again without their faults
        used, screen = old["used"], auto["screen"]
        readings[used] = auto["readings"]
        mean[used] += old["scale"][used] * screen["center"]
        sd[used] *= screen["scale"]
        sound = _in_units(old, np.array([auto["limits"]["low"], auto["limits"]["high"]]))
        ends = old["history"][-2:]
        low, high = np.where(np.abs(sound - ends) > 1e-9 * sd, sound, ends)
    return Fields(readings=readings, seen=np.array([low, high]), mean=mean, sd=sd)


def _limits(
    old: Fields, summary: Fields, option: Any, ordered: bool, auto: Fields | None
) -> Fields:
    """The declared limits, and those that format 2 would have inferred from the sample of rows."""
    sample, seen, is_number = old["history"][:-2], summary["seen"], old["is_number"]
    declared = np.repeat(_NO_LIMITS, len(is_number), axis=1)
    for j in np.flatnonzero(is_number):
        pair = option.get(old["columns"][j]) if isinstance(option, Mapping) else option
        ends = np.array([None, None] if pair is None else list(pair), float)
        declared[:, j] = np.where(np.isnan(ends), declared[:, j], ends)
    counts = np.sum(~np.isnan(sample), axis=0)
    firm = (np.sum(sample == seen[:, None], axis=1) >= 10) & (seen[0] < seen[1])
    if auto:  # it saw where the readings of the whole table piled up
        ends = _in_units(old, np.array([auto["limits"]["floor"], auto["limits"]["ceiling"]]))
        firm |= np.abs(ends - seen) < 1e-9 * summary["sd"]
    firm &= is_number
    inferred = np.where(firm, seen, _NO_LIMITS)
    is_off = firm[0] & (seen[0] >= 0) & (seen[0] <= 0.02 * seen[1])
    above_zero = is_number & ~firm[0] & (seen[0] >= 0)
    is_crowded = np.sum(sample < 0.1 * seen[1], axis=0) >= 0.02 * counts
    inferred[0, above_zero] = 0
    firm[0] |= above_zero & (is_crowded | (not ordered))
    inputs = _lifting_inputs(np.where(is_number, sample, np.nan))
    inputs["ranges"][0, is_off] = -np.inf
    return Fields(inputs, declared=declared, inferred=inferred, firm=firm, seen=seen)


def _lifting_inputs(sample: Floats) -> Fields:
    """The three columns most like each one, which lift its limits by leaving their range."""
    r = np.nan_to_num(pd.DataFrame(sample).corr().to_numpy()) * (1 - np.eye(sample.shape[1]))
    best = np.argsort(-np.abs(r), axis=1, kind="stable")[:, :3].copy()
    r = np.take_along_axis(r, best, axis=1)
    beside = sample[:, best] * np.sign(r) + 0 * sample[:, :, None]
    low, high = np.fmin.reduce(beside), np.fmax.reduce(beside)
    ranges = np.array([low - 0.02 * (high - low), high + 0.02 * (high - low)])
    return Fields(inputs=np.where(np.abs(r) >= 0.7, best, -1), signs=np.sign(r), ranges=ranges)


def _encoding(old: Fields, summary: Fields) -> Fields:
    used, is_number = old["used"], old["is_number"]
    scale = np.where(is_number, summary["sd"], 1)[used]
    gamma = old["variogram"]["gamma"][:, used] * (old["scale"][used] / scale) ** 2
    return Fields(
        origin=used,
        center=np.where(is_number, summary["mean"], 0)[used],
        scale=scale,
        slope=np.ones(len(used)),
        n_labels=np.array([len(old["labels"].get(old["columns"][j], ())) for j in used], np.int64),
        variogram=Fields(lags=old["variogram"]["lags"], gamma=np.ascontiguousarray(gamma)),
    )


def _migrate_schema(old: Fields, limits: Any, ordered: bool, auto: Fields | None) -> Fields:
    """`auto` is the model of that method, in format 1."""
    summary, count = _summary(old, auto), len(old["columns"])
    kept = "columns named labels is_number is_driver history last last_at axis_kind step end"
    return Fields(
        _picked(old, kept),
        is_declared=np.zeros(count, bool),
        roles=[
            "continuous" if is_number else "label" if name in old["labels"] else "time"
            for name, is_number in zip(old["columns"], old["is_number"], strict=True)
        ],
        kinds=[Fields(name="continuous", state=Fields())] * count,
        spread=summary["sd"],
        readings=summary["readings"],
        rows_since=np.round((old["end"] - old["last_at"]) / old["step"]).astype(np.int64),
        limits=_limits(old, summary, limits, ordered, auto),
        relations=Fields(
            orders=np.empty((0, 2), np.int64),
            signs=np.empty((0, count)),
            totals=np.empty(0),
            slack=np.empty(0),
        ),
        encoding=_encoding(old, summary),
        zone="",
        ordered=ordered,
    )


def _regressions(series: Fields, stage: int) -> Fields:
    """One regression for each sensor, or None, as padded arrays."""
    found, ranking = series["regressions"][stage], series["ranking"]
    sizes = np.array([len(sensor["inputs"]) if sensor else 0 for sensor in found], np.int64)
    sensors, most = len(found), sizes.max()
    terms = 2 + 2 * sum(cycle["harmonics"] for cycle in series["clock"]["cycles"])
    lags = max((len(sensor["echo"]) for sensor in series["regressions"][1] if sensor), default=0)
    new = Fields(
        fitted=np.array([sensor is not None for sensor in found]),
        inputs=np.zeros((sensors, most), np.int64),
        sizes=sizes,
        shares=np.zeros((sensors, most)),
        response=np.zeros((sensors, most, _FEATURES)),
        season=np.zeros((sensors, terms)),
        lags=np.zeros((sensors, lags)),
        process=np.ones((sensors, _PROCESS)),
        covariance=np.zeros((sensors, terms + 2 * most, terms + 2 * most)),
    )
    for j in np.flatnonzero(new["fitted"]):
        sensor, size = found[j], sizes[j]
        new["inputs"][j, :size], new["response"][j, :size] = sensor["inputs"], sensor["response"]
        new["season"][j], new["process"][j] = sensor["season"], sensor["process"]
        new["lags"][j, : len(sensor["echo"])] = sensor["echo"]
        if _SERIES[stage] != "own history":
            ranked = sensor["inputs"][:, None] == ranking["inputs"][j]
            new["shares"][j, :size] = ranked @ ranking["shares"][j]
        # All levels came before all bends, and now each input's two stand together.
        places = np.append(np.arange(terms), terms + np.arange(2 * size).reshape(size, 2).T)
        new["covariance"][j][np.ix_(places, places)] = sensor["covariance"]
    return Fields(regressions=new)


def _candidates(fitted: Fields) -> dict[str, Fields]:
    states, series, rows = {}, fitted["series"], fitted["rows"]
    if series:
        others = {"interpolation": Fields(), "autoregression": Fields(groups=series["joints"])}
        for stage, name in enumerate(_SERIES):
            states[name] = others[name] if name in others else _regressions(series, stage)
    if rows and rows["normal"]:
        states["normal model"] = Fields(indicators=rows["indicators"], normal=rows["normal"])
    if rows and rows["forest"]:
        states["forest"] = Fields(forest=rows["forest"])
    return {name: Fields(name=name, state=state) for name, state in states.items()}


def _layout(old: Fields) -> Fields | None:
    if (series := old["fitted"]["series"]) is None:
        return None
    plan, width = old["plan"], len(old["readings"])
    spacing = np.ones(width)
    spacing[plan["columns"][plan["widened"]["origin"]]] = series["spacing"]
    return Fields(
        taken=plan["columns"],
        widened=plan["widened"],
        clock=series["clock"],
        spacing=spacing,
        readings=old["readings"],
        roughness=np.zeros(width),
    )


def _validation(old: Fields, kept: list[str]) -> Fields:
    """The weights and the calibration. Labels were not blended, and labels alone not validated."""
    plan, verdict, width = old["plan"], old["verdict"], len(old["readings"])
    names, is_label = _SERIES * plan["series"] + _ROWS * plan["rows"], plan["n_labels"] > 0
    if verdict:
        weights, usual = verdict["weights"].copy(), verdict["tally"]["weights"].copy()
        calibration, usual_sd = verdict["calibration"], verdict["tally"]["error"]
        calibration["slopes"][_RETIRED_SIGNS] = 0
    else:
        weights, usual = np.ones((width, _GAP_CLASSES, len(names))), np.ones((width, len(names)))
        usual_sd = np.full(width, np.nan)
        quantiles = np.tile(_NORMAL_QUANTILES, (_GAP_CLASSES, 1))
        calibration = Fields(slopes=np.zeros(15), offsets=np.zeros((2, width)), quantiles=quantiles)
    for_labels = np.equal(names, "forest" if "forest" in kept else "interpolation")
    weights[is_label] = usual[is_label] = for_labels
    usual = np.where(np.isnan(usual), weights.mean(axis=1), usual)
    return Fields(
        weights={name: weights[..., names.index(name)].copy() for name in kept},
        usual_weights={name: usual[:, names.index(name)].copy() for name in kept},
        calibration=calibration,
        usual_sd=usual_sd,
    )


def _migrate_auto(old: Fields) -> Fields:
    candidates, screen = _candidates(old["fitted"]), old["screen"]

    def without_faults(standard: Floats) -> Floats:
        return np.asarray((standard - screen["center"]) / screen["scale"])

    # The stored range is that of the readings before their steps were levelled.
    low, high = (without_faults(old["limits"][end]) for end in ("low", "high"))
    stepped = screen["scale"] != 1
    return Fields(
        _validation(old, list(candidates)),
        layout=_layout(old),
        candidates=candidates,
        low=np.where(stepped, np.minimum(low, -_USUAL_RANGE), low),
        high=np.where(stepped, np.maximum(high, _USUAL_RANGE), high),
        readings=old["readings"],
        inputs=[""] * len(old["readings"]),
        tail=without_faults(old["tail"]),
        tail_at=old["tail_at"],
        failed=[],
    )


def _last_rows(model: Fields, screen: Fields, schema: Fields) -> Fields:
    """The tail of `auto` in the user's units, with the steps and the least jump that it knew."""
    encoding, origin = schema["encoding"], schema["encoding"]["origin"]
    values = np.full((len(model["tail"]), len(schema["columns"])), np.nan)
    plain = encoding["center"] + encoding["scale"] * model["tail"]
    values[:, origin] = np.where(np.abs(plain) < 1e-14 * np.abs(encoding["center"]), 0, plain)
    unit, least_jump = encoding["scale"] / screen["scale"], np.zeros(values.shape[1])
    least_jump[origin] = screen["limit"] * unit
    steps = [
        Fields(
            _picked(step, "before after"),
            column=int(origin[k]),
            size=float(step["size"] * unit[k]),
            past=True,
            unconfirmed_for=np.inf if step["blind"] else 0.0,
        )
        for k, of_column in screen["steps"].items()
        for step in of_column
    ]
    return Fields(values=values, at=model["tail_at"], steps=steps, least_jump=least_jump)
