"""The model of `auto` in a format-1 file. Its coefficients, weights and calibration carry over."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastimpute.engine.screening import without_void
from fastimpute.faults.detector import Readings, learn_detector
from fastimpute.faults.sensor import Step
from fastimpute.imputers.storage.states import plain_fields
from fastimpute.imputers.storage.values import Fields
from fastimpute.kernels.policy import Floats
from fastimpute.methods.auto.blend import Calibration
from fastimpute.methods.auto.candidates.base import Workspace
from fastimpute.methods.auto.candidates.interpolation import Interpolation
from fastimpute.methods.auto.explanation import inputs_used
from fastimpute.methods.error_paths import learn_error_paths
from fastimpute.tables.axis import Axis

# Format 1 knew a candidate by its place among these.
_SERIES = ("interpolation", "own history", "autoregression", "near regression", "wide regression")
_ROWS = ("normal model", "forest")
_GAP_CLASSES, _FEATURES, _PROCESS = 8, 6, 8
_USUAL_RANGE = 2.5  # SDs
_RETIRED_SIGNS = [3, 10]  # slopes of the calibration, whose signs now mean something else


def _regressions(series: Fields, stage: int) -> Fields:
    """One regression for each sensor, or None, as padded arrays."""
    found, ranking = series["regressions"][stage], series["ranking"]
    sizes = np.array([len(own["inputs"]) if own else 0 for own in found], np.int64)
    sensors, most = len(found), sizes.max()
    terms = 2 + 2 * sum(cycle["harmonics"] for cycle in series["clock"]["cycles"])
    lags = max((len(own["echo"]) for own in series["regressions"][1] if own), default=0)
    new = Fields(
        fitted=np.array([own is not None for own in found]),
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
        own, size = found[j], sizes[j]
        new["inputs"][j, :size], new["response"][j, :size] = own["inputs"], own["response"]
        new["season"][j], new["process"][j] = own["season"], own["process"]
        new["lags"][j, : len(own["echo"])] = own["echo"]
        if _SERIES[stage] != "own history":
            ranked = own["inputs"][:, None] == ranking["inputs"][j]
            new["shares"][j, :size] = ranked @ ranking["shares"][j]
        # All levels came before all bends, and now each input's two stand together.
        places = np.append(np.arange(terms), terms + np.arange(2 * size).reshape(size, 2).T)
        new["covariance"][j][np.ix_(places, places)] = own["covariance"]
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
    return {name: Fields(name=name, version=1, state=state) for name, state in states.items()}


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
        calibration, usual_sd = plain_fields(Calibration.neutral(width)), np.full(width, np.nan)
    for_labels = np.equal(names, "forest" if "forest" in kept else "interpolation")
    weights[is_label] = usual[is_label] = for_labels
    usual = np.where(np.isnan(usual), weights.mean(axis=1), usual)
    return Fields(
        weights={name: weights[..., names.index(name)].copy() for name in kept},
        usual_weights={name: usual[:, names.index(name)].copy() for name in kept},
        calibration=calibration,
        usual_sd=usual_sd,
    )


def migrate_auto(old: Fields) -> Fields:
    """All but what `complete_auto` adds."""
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


def _add_detector(imputer: Any, screen: Fields) -> None:
    """Learn what is usual from the last rows, and take their faults out of the model's copy."""
    schema, model = imputer.schema_, imputer.model_
    encoding, origin = schema.encoding, schema.encoding.origin
    values = np.full((len(model.tail), len(schema.columns)), np.nan)
    values[:, origin] = encoding.restored(model.tail, slice(None))
    kinds = [
        role * bool(sensor) for role, sensor in zip(schema.roles, schema.is_sensor, strict=True)
    ]
    axis = Axis(model.tail_at, schema.axis_kind)
    detector = learn_detector(Readings(values, axis, kinds, schema.ordered))[0]
    # The whole record may have been rougher and wider than its last rows.
    usual, unit = detector.usual, encoding.scale / screen["scale"]
    usual.range[:, 0] = np.fmin(usual.range[:, 0], schema.limits.seen[0])
    usual.range[:, 1] = np.fmax(usual.range[:, 1], schema.limits.seen[1])
    for threshold in (usual.spike, usual.jump, usual.shift):
        threshold[origin] = np.maximum(threshold[origin], screen["limit"] * unit)
    known = [
        Step(
            int(origin[k]),
            step["before"],
            step["after"],
            float(step["size"] * unit[k]),
            past=True,
            unconfirmed_for=np.inf if step["blind"] else 0.0,
        )
        for k, steps in screen["steps"].items()
        for step in steps
    ]
    imputer.detector_ = replace(detector, steps=known)
    findings = imputer.detector_.find(Readings(values, axis, kinds, schema.ordered))
    values = without_void(values, findings.faults)
    findings.level(values)
    imputer.detector_ = replace(detector, steps=findings.steps)
    model.tail = encoding.standardised(values, {})


def complete_auto(imputer: Any, old: Fields) -> None:
    """Learn from the stored last rows what format 1 did not have."""
    _add_detector(imputer, old["screen"])
    schema, model = imputer.schema_, imputer.model_
    history = schema.table(model.tail, Axis(model.tail_at, schema.axis_kind))
    work = Workspace(history, model.layout, 1, fitted=model.candidates)
    if model.layout:
        model.candidates["interpolation"] = Interpolation.fit(work, None)
    model.inputs = inputs_used(work)
    imputer.errors_ = replace(learn_error_paths(history, None, seed=0), readings=model.readings)
