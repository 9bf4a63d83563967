"""What the default method says of each column and gap: its models and their inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fastimpute.kernels.policy import Floats
from fastimpute.methods.auto import tuning
from fastimpute.methods.auto.blocks import take_rows
from fastimpute.methods.auto.candidates.base import Candidate, Workspace
from fastimpute.methods.auto.layout import Layout
from fastimpute.methods.auto.panel import places_by_column
from fastimpute.tables.table import StandardTable

_MOST_TRIED = 12  # inputs of a column, so that its gaps show few patterns of lost ones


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


def _effects(work: Workspace) -> list[dict[str, float]]:
    """For each column, the largest effect that each input has in any fitted candidate."""
    effects: list[dict[str, float]] = [{} for _ in work.table.columns]
    for candidate in work.fitted.values():
        for j, found in candidate.explain(work).items():
            for name, size in found.items():
                if size > effects[j].get(name, 0):
                    effects[j][name] = size
    return effects


def _leading(effects: dict[str, float]) -> str:
    least = max(tuning.NAMED_SHARE * max(effects.values(), default=0), tuning.NAMED_EFFECT)
    ranked = sorted(effects, key=effects.__getitem__, reverse=True)[: tuning.NAMED_INPUTS]
    return ", ".join(name for name in ranked if effects[name] >= least)


def inputs_used(work: Workspace) -> list[str]:
    return [_leading(column) for column in _effects(work)]


def inputs_read(
    layout: Layout | None, candidates: dict[str, Candidate], table: StandardTable
) -> dict[str, np.ndarray]:
    """For each gap, the "inputs" with the largest effect among those read in its row."""
    rows, columns = table.gaps
    places = {str(name): k for k, name in enumerate(table.columns)}
    work = Workspace(take_rows(table, np.arange(1)), layout, 1, fitted=candidates)
    inputs = np.full(len(rows), "", object)
    by_column = places_by_column(columns, len(table.columns))
    for effects, cells in zip(_effects(work), by_column, strict=True):
        names = sorted(effects.keys() & places.keys(), key=lambda name: (-effects[name], name))
        names = names[:_MOST_TRIED]
        is_read = ~table.missing[rows[cells, None], [places[name] for name in names]]
        patterns, which = np.unique(is_read @ (1 << np.arange(len(names))), return_inverse=True)
        texts = [
            _leading({name: effects[name] for k, name in enumerate(names) if pattern >> k & 1})
            for pattern in patterns.tolist()
        ]
        inputs[cells] = np.array(texts, object)[which]
    return {"inputs": inputs}
