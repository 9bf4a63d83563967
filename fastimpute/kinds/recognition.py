"""The table of kinds, and which of them each column of a table is."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal

from fastimpute.kernels.policy import Floats
from fastimpute.kinds.angle import Angle
from fastimpute.kinds.base import Continuous, Kind, Variable, words_of
from fastimpute.kinds.counter import Counter
from fastimpute.kinds.intermittent import Intermittent
from fastimpute.kinds.metadata import (
    CODE,
    FLAG,
    LABEL,
    METADATA,
    TIME,
    flag_columns,
    is_code,
    restates_time,
)
from fastimpute.kinds.skewed import Skewed
from fastimpute.kinds.state import State
from fastimpute.messages import Message, Option
from fastimpute.options import check_choice
from fastimpute.tables.intake import Intake
from fastimpute.tables.totals import DIRECTION, MEAN, RISE, SUM

Kinds = Literal["auto", "continuous"] | Mapping[Hashable, str]

# A column is of the first kind that recognises it.
KINDS: dict[str, type[Kind]] = {
    kind.name: kind for kind in (Angle, Counter, State, Intermittent, Skewed, Continuous)
}
# Only its name tells an amount per row, which adds up, from a rate such as a flow or a power.
_AMOUNTS = {"rain", "rainfall", "precip", "precipitation", "prcp", "ppt", "snowfall", "sunshine"}
_AMOUNTS |= {
    "tot",
    "sum",
    "count",
    "counts",
    "kwh",
    "mwh",
    "energy",
    "regen",
    "niederschlag",
    "降雨量",
}
_RATES = {"rate", "intensity", "per", "h", "hr", "s"}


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


def recognise_kinds(
    intake: Intake, kinds: Kinds = "auto", infer: bool = True, values: Floats | None = None
) -> list[str]:
    """The name of each column's kind, or what else it is: a label, a flag, a code or the time.

    Unless we `infer`, a sensor that `kinds` does not name is continuous. `values` may stand in for
    the intake's, with bad readings blanked.
    """
    container, values = intake.container, intake.values if values is None else values
    declared, looks = declared_kinds(kinds, intake.columns), kinds != "continuous"
    flags = flag_columns(intake.columns, intake.axis.is_real) if container.named and looks else {}

    def recognise(j: int, name: Hashable) -> str:
        if not intake.is_number[j]:
            if declared.get(j, State.name) not in (State.name, *METADATA):
                raise ValueError(f"Column {name!r} holds no numbers, so it is no {declared[j]}.")
            other = TIME if name not in container.labels else FLAG if j in flags else LABEL
            return declared[j].replace(State.name, LABEL) if j in declared else other
        if j in declared or not looks or not (infer or container.named):
            return declared.get(j, Continuous.name)
        sample = slice(None, None, 1 if infer else len(values) // 512 + 1)
        column = Variable(name, values[sample, j].copy(), intake.axis.take(sample), intake.ordered)
        if j in flags and (column.readings % 1 == 0).all():
            return FLAG
        if container.named and is_code(column):
            return CODE
        if container.named and restates_time(column):
            return TIME
        if not infer or not len(column.rows):
            return Continuous.name
        return next(kind.name for kind in KINDS.values() if kind.recognise(column))

    return [recognise(j, name) for j, name in enumerate(intake.columns)]


def statistic_of(name: Hashable, kind: str, how: str = "auto") -> str | None:
    """What a period makes of a column's readings; None for the sum of directions.

    >>> statistic_of("Rain (mm)", "intermittent"), statistic_of("rain rate", "intermittent")
    ('sum', 'mean')
    """
    check_choice("how", how, ("auto", SUM, MEAN))
    if kind == Angle.name:
        return None if how == SUM else DIRECTION
    if kind == Counter.name and how != MEAN:
        return RISE
    words = set(words_of(name))
    is_amount = not words.isdisjoint(_AMOUNTS) and words.isdisjoint(_RATES)
    return (SUM if is_amount else MEAN) if how == "auto" else how
