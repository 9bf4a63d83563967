"""The table of kinds, and which of them each column of a table is."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from fastimpute.kernels.guesses import traits_of
from fastimpute.kernels.policy import Bools, Floats
from fastimpute.kinds.angle import Angle
from fastimpute.kinds.base import Continuous, Kind, Variable
from fastimpute.kinds.counter import Counter, levels_among
from fastimpute.kinds.intermittent import Intermittent
from fastimpute.kinds.metadata import (
    CODE,
    FLAG,
    LABEL,
    METADATA,
    TIME,
    Flag,
    find_flags,
    is_code,
    may_be_code_or_time,
    restates_time,
)
from fastimpute.kinds.skewed import Skewed
from fastimpute.kinds.state import State
from fastimpute.messages import Message, Option
from fastimpute.tables.intake import Intake
from fastimpute.tables.table import Table

Kinds = Literal["auto", "continuous"] | Mapping[Hashable, str]

# A column is of the first kind that recognises it.
KINDS: dict[str, type[Kind]] = {
    kind.name: kind for kind in (Angle, Counter, State, Intermittent, Skewed, Continuous)
}


def declared_kinds(kinds: Kinds, columns: Sequence[Hashable]) -> dict[int, str]:
    """Check `kinds`, and return those that it names, by column."""
    if isinstance(kinds, str) and kinds in ("auto", "continuous"):
        return {}
    if not isinstance(kinds, Mapping):
        refusal = (
            f" must be 'auto', 'continuous' or a kind for each of some columns, not {kinds!r}."
        )
        raise ValueError(Message(Option("kinds"), refusal))
    known = (*KINDS, *METADATA)
    for name, kind in kinds.items():
        if name not in columns:
            raise ValueError(Message(Option("kinds"), f" names {name!r}, which is no column."))
        if str(kind).lower() not in known:
            raise ValueError(f"Unknown kind {kind!r}. Choose from: {', '.join(known)}.")
    return {columns.index(name): str(kind).lower() for name, kind in kinds.items()}


def flags_of(table: Table, labels: Mapping[Hashable, list[Any]]) -> list[Flag]:
    """`labels` names the codes of each label column."""

    def numbers_of(j: int) -> Floats:
        if (known := labels.get(table.columns[j])) is None:
            return table.values[:, j]
        numbers = [float(x) if isinstance(x, int | float | np.bool_) else np.nan for x in known]
        return np.take([*numbers, np.nan], np.nan_to_num(table.values[:, j], nan=-1).astype(int))

    return find_flags(table.columns, numbers_of, table.axis.is_real)


def plain_roles(intake: Intake, kinds: Kinds = "auto") -> list[str]:
    """What each column is before any kind is inferred: a label, a flag, a code, the time, or a
    sensor of its declared kind. A sensor that `kinds` does not name is continuous."""
    container, table = intake.container, intake.table
    declared = declared_kinds(kinds, table.columns)
    reads_names = container.named and kinds != "continuous"
    flags = {flag.column for flag in flags_of(table, container.labels)} if reads_names else ()
    highest = table.summary.high.tolist()

    def role_of(j: int, name: Hashable) -> str:
        if not intake.is_number[j]:
            if declared.get(j, State.name) not in (State.name, *METADATA):
                raise ValueError(f"Column {name!r} holds no numbers, so it is no {declared[j]}.")
            other = TIME if name not in container.labels else FLAG if j in flags else LABEL
            return declared[j].replace(State.name, LABEL) if j in declared else other
        if j in declared or not reads_names:
            return declared.get(j, Continuous.name)
        if j in flags or not may_be_code_or_time(name, highest[j]):
            return FLAG if j in flags else Continuous.name
        column = Variable.of(table, j)
        return CODE if is_code(column) else TIME if restates_time(column) else Continuous.name

    return [role_of(j, name) for j, name in enumerate(table.columns)]


def inferred_roles(table: Table, roles: list[str], is_declared: Bools) -> list[str]:
    """The plain `roles`, with the kind that the readings show for each undeclared sensor."""
    inferred, traits = list(roles), traits_of(table.values, table.starts)
    is_open = np.array([role == Continuous.name for role in roles]) & ~is_declared
    for kind in KINDS.values():
        suspects = np.flatnonzero(is_open & kind.suspects(table, traits)).tolist()
        if kind is not Skewed:  # whose suspects need no second look
            suspects = [j for j in suspects if kind.recognise(Variable.of(table, j))]
        if kind is Counter and suspects:
            levels = levels_among(table, np.array(suspects), traits)
            suspects = [j for j in suspects if j not in levels]
        for j in suspects:
            inferred[j], is_open[j] = kind.name, False
    return inferred


def declared_mask(kinds: Kinds, columns: Sequence[Hashable]) -> Bools:
    """Which columns have their kind from the user. "continuous" declares all of them."""
    is_declared = np.full(len(columns), kinds == "continuous")
    is_declared[list(declared_kinds(kinds, columns))] = True
    return is_declared


def recognise_kinds(intake: Intake, kinds: Kinds = "auto") -> list[str]:
    """The name of each column's kind, or what else it is."""
    is_declared = declared_mask(kinds, intake.table.columns)
    return inferred_roles(intake.table, plain_roles(intake, kinds), is_declared)
