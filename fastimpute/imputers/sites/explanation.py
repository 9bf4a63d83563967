"""What the parts of a table say of its sites, sensors and faults."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastimpute.engine.result import Imputation
from fastimpute.engine.review import FOLLOWED, LISTED, REPLACED, SET_ASIDE, fault_frame
from fastimpute.faults.detector import Fault, learn_detector
from fastimpute.imputers.sites import screening
from fastimpute.imputers.sites.kinds import inferred_roles
from fastimpute.imputers.sites.parts import Part, SharedPart
from fastimpute.kernels.policy import Floats
from fastimpute.kinds.recognition import KINDS, Kinds, statistic_of
from fastimpute.tables.fills import Fills
from fastimpute.tables.stack import Stack
from fastimpute.tables.stacking import Stacked


class Filled(NamedTuple):
    part: Part
    result: Imputation


def _in_the_table(part: Part, listed: pd.DataFrame, stack: Stack) -> Iterator[tuple[Fault, str]]:
    """A part's faults by the table's rows and columns, and the action on each."""
    starts, ends = (part.index.get_indexer(listed[end]) for end in ("start", "end"))
    for fault, start, end in zip(listed.itertuples(), starts, ends, strict=True):
        own = np.arange(start, end + 1)
        rows, columns = part.cells(own, np.full(len(own), part.columns.index(fault.sensor)))
        if len(rows := rows[rows >= 0]):
            whole = Fault(int(columns[0]), int(rows[0]), int(rows[-1]), fault.fault, False)
            yield from ((piece, fault.action) for piece in screening.within_sites([whole], stack))


def fault_table(
    table: Stacked,
    faults: Sequence[Fault],
    listed: list[tuple[Part, pd.DataFrame]],
    replaced: bool,
    unheeded: Sequence[Fault] = (),
) -> pd.DataFrame:
    """`faults` and `unheeded` ones are by rows of the table, and the others `listed` by a part."""
    found = [(f, (REPLACED if replaced else SET_ASIDE) if f.void else FOLLOWED) for f in faults]
    found += [(fault, LISTED) for fault in unheeded]
    for part, frame in listed:
        found += _in_the_table(part, frame, table.stack)
    found.sort(key=lambda entry: (table.stack.series[entry[0].start], *entry[0][:3]))
    ordered, actions = [fault for fault, _ in found], [action for _, action in found]
    frame = fault_frame(ordered, actions, table.stamps, table.intake.columns)
    sites = table.stack.series[[fault.start for fault in ordered]]
    frame.insert(0, "site", table.sites.keys.to_flat_index()[sites])
    return frame


@dataclass
class SiteExplanation:
    """`is_tested` if the sites that share a model were searched for faults."""

    table: Stacked
    roles: list[str]
    found: list[Fault]
    filled: list[Filled]
    replaced: bool
    is_tested: bool
    kinds: Kinds
    redrawn: Callable[[Fills], Iterator[Floats]] | None = None  # see `departures`

    def __post_init__(self) -> None:
        refusals = (result._explanation.no_draws for _, result in self.filled)
        self.no_draws = next((refusal for refusal in refusals if refusal), None)
        self.per_gap: Callable[[], Mapping[str, Any]] | None = self._per_gap

    @property
    def spread(self) -> Floats:
        return np.full(len(self.roles), np.inf)  # each fill is judged beside its own site

    def _per_gap(self) -> dict[str, Any]:
        frames = [result._per_fill() for _, result in self.filled]
        return dict(pd.concat(frames, ignore_index=True).items())

    @cached_property
    def per_site(self) -> pd.DataFrame:
        """What the parts say of each site and column, by their numbers."""
        frames = []
        for part, result in self.filled:
            said, width = result._explanation.per_column(), len(part.used)
            if isinstance(part, SharedPart):
                said.loc[np.isin(part.used, part.counters), "kind"] = "counter"
                said = said.drop(columns=["spikes", "steps"], errors="ignore")
                said = said.iloc[np.tile(np.arange(width), len(part.members))]
            said = said.set_axis(pd.MultiIndex.from_product([part.members, part.used]))
            frames.append(said[np.repeat(part.members >= 0, width)])
        return pd.concat(frames)

    def per_column(self) -> pd.DataFrame:
        by_column = self.per_site.groupby(level=1)
        said = pd.DataFrame({"kind": self.roles})
        said.update(by_column["kind"].agg(lambda kinds: kinds.mode().iloc[0]))
        if "expected_error" in self.per_site:
            squares = self.per_site["expected_error"] ** 2
            said["expected_error"] = np.sqrt(squares.groupby(level=1).mean())
        return said

    def statistics(self, how: str) -> dict[int, str]:
        columns, kinds = self.table.intake.columns, self.per_column()["kind"].items()
        found = {j: statistic_of(columns[j], kind, how) for j, kind in kinds if kind in KINDS}
        return {j: statistic for j, statistic in found.items() if statistic}

    def departures(self) -> Floats | None:
        """Draws less the fills, for all the parts' fills in turn; None if a part has no draws."""
        parts = []
        for _, result in self.filled:
            if (redrawn := result._explanation.redrawn) is None:
                return None
            batches = redrawn(result._fills)
            parts.append(np.vstack([np.float32(own - result._fills.values) for own in batches]))
        return np.hstack([part[: min(map(len, parts))] for part in parts])

    def faults(self) -> pd.DataFrame:
        unheeded = []
        for part, _ in self.filled:
            if isinstance(part, SharedPart) and not self.is_tested:
                roles = inferred_roles(part.stack, part.columns, part.roles, self.kinds)
                found = learn_detector(screening.chained_readings(part.stack, roles))[1].faults
                unheeded = screening.of_the_table(found, part.stack, part.rows[:, 0], part.used)
        listed = [(part, result.faults) for part, result in self.filled]
        return fault_table(self.table, self.found, listed, self.replaced, unheeded)
