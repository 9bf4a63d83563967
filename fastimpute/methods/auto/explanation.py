"""What the default method says of each column: its models and their inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.candidates.base import Workspace


@dataclass
class ColumnExplanation(Mapping[str, list[str]]):
    """Each column's "models" and "inputs", worded only when they are read.

    `sums` (columns, candidates) are the weights in its fills. One with no gaps has the `usual`.
    """

    usual: Mapping[str, Floats]
    sums: Floats
    inputs: list[str]

    def __iter__(self) -> Iterator[str]:
        return iter(("models", "inputs"))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, key: str) -> list[str]:
        if key != "models":
            return {"inputs": self.inputs}[key]
        usual = np.array(list(self.usual.values())).T
        weights = np.where(self.sums.any(axis=1, keepdims=True), self.sums, usual)
        return [_models(column, list(self.usual)) for column in weights.tolist()]


def _models(weights: list[float], names: list[str]) -> str:
    """The candidates with much of the weight, such as "forest 60%, normal model 40%"."""
    total = sum(weights)
    ranked = sorted(zip(weights, names, strict=True), reverse=True)
    named = (pair for pair in ranked if pair[0] > tuning.NAMED_WEIGHT * total)
    return ", ".join(f"{name} {weight / total:.0%}" for weight, name in named)


def inputs_used(work: Workspace) -> list[str]:
    """For each column, the inputs with the largest effect in any fitted candidate."""
    effects: list[dict[str, float]] = [{} for _ in work.table.columns]
    for candidate in work.fitted.values():
        for j, found in candidate.explain(work).items():
            for name, size in found.items():
                if size > effects[j].get(name, 0):
                    effects[j][name] = size
    return [_leading(column) for column in effects]


def _leading(effects: dict[str, float]) -> str:
    least = max(tuning.NAMED_SHARE * max(effects.values(), default=0), tuning.NAMED_EFFECT)
    ranked = sorted(effects, key=effects.__getitem__, reverse=True)[: tuning.NAMED_INPUTS]
    return ", ".join(name for name in ranked if effects[name] >= least)
