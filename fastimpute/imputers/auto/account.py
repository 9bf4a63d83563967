"""What AutoImputer says about its fills."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fastimpute.imputers.auto.candidates import Fitted, Plan
from fastimpute.imputers.auto.series import CANDIDATES, OWN, WIDE
from fastimpute.kernels.policy import Floats, Ints
from fastimpute.kernels.series.responses import LEVEL

WEAK = 0.8  # of a sensor's SD, which is the error of guessing its mean
_MOST_INPUTS = 5


class Tally(NamedTuple):
    """Per sensor, over some gaps: the expected error and each candidate's weight; NaN for none."""

    error: Floats
    weights: Floats

    @classmethod
    def empty(cls, sensors: int, candidates: int) -> "Tally":
        return cls(np.full(sensors, np.nan), np.full((sensors, candidates), np.nan))

    @classmethod
    def of(cls, owners: Ints, errors: Floats, weights: Floats, sensors: int) -> "Tally":
        tally, starts = (
            cls.empty(sensors, len(weights)),
            np.searchsorted(owners, np.arange(sensors + 1)),
        )
        for j in np.flatnonzero(np.diff(starts)).tolist():
            tally.set(j, errors[starts[j] : starts[j + 1]], weights[:, starts[j] : starts[j + 1]])
        return tally

    def set(self, j: int, errors: Floats, weights: Floats) -> None:
        self.error[j] = np.sqrt(errors @ errors / len(errors))
        self.weights[j] = weights.sum(axis=1) / (weights.sum() + 1e-300)

    def or_else(self, other: "Tally") -> "Tally":
        return Tally(*(np.where(np.isnan(a), b, a) for a, b in zip(self, other, strict=True)))

    def rarely_used(self, candidate: int) -> bool:
        weights = np.nan_to_num(self.weights[:, candidate])
        return bool(weights.mean() < 0.15 and weights.max() < 0.35)


def models_used(weights: Floats, names: Sequence[str]) -> str:
    """The candidates with a tenth of the weight or more, such as "forest 60%, normal model 40%"."""
    ranked = sorted(zip(weights.tolist(), names, strict=True), reverse=True)
    return ", ".join(f"{name} {weight:.0%}" for weight, name in ranked if weight >= 0.1)


def _leading(effects: dict[str, float]) -> str:
    least = max(0.1 * max(effects.values(), default=0), 0.03)
    ranked = sorted(effects, key=effects.__getitem__, reverse=True)[:_MOST_INPUTS]
    return ", ".join(name for name in ranked if effects[name] >= least)


def inputs_used(plan: Plan, fitted: Fitted, columns: Sequence[Hashable]) -> list[str]:
    """For each column, the sensors and cycles with the largest standardised coefficients."""
    names = [str(name) for name in columns]
    effects: list[dict[str, float]] = [{} for _ in names]

    def note(j: int, inputs: Sequence[str], sizes: Floats) -> None:
        for name, size in zip(inputs, sizes.tolist(), strict=True):
            effects[j][name] = max(effects[j].get(name, 0), size)

    if (series := fitted.series) is not None:
        terms, origin = ["trend", *(cycle.name for cycle in series.clock.cycles)], plan.origin
        kinds = series.clock.season_kinds
        for k, j in enumerate(origin):
            regression = series.regressions[WIDE][k] or series.regressions[OWN][k]
            if regression is not None and not plan.n_labels[j]:
                sizes = np.abs(regression.response).sum(axis=1) + np.abs(
                    regression.response[:, LEVEL]
                )
                note(j, [names[i] for i in origin[regression.inputs]], sizes / 2)
                note(j, terms, np.sqrt(np.bincount(kinds, regression.season**2)[1:] / 2))
    if fitted.rows is not None and fitted.rows.normal is not None:
        precision, origin = fitted.rows.normal.precision, fitted.rows.indicators.origin
        for k, j in enumerate(origin):
            others = np.flatnonzero(origin != j)
            note(
                j,
                [names[i] for i in origin[others]],
                np.abs(precision[k, others]) / precision[k, k],
            )
    return [_leading(own) for own in effects]


def failure_notes(plan: Plan, fitted: Fitted, columns: Sequence[Hashable]) -> list[str]:
    """One sentence for each candidate that could not be fitted."""
    failed: dict[str, list[str]] = {}
    for stage, k in sorted(fitted.series.failures if fitted.series else []):
        failed.setdefault(CANDIDATES[stage], []).append(repr(columns[plan.origin[k]]))
    if fitted.rows is not None and fitted.rows.normal is None:
        failed["normal"] = ["this table"]
    return [
        f"The {name} model failed on {', '.join(sensors)}; the other models stand in for it."
        for name, sensors in failed.items()
    ]
