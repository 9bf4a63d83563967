"""What a result says of its sensors and their faults. None of it is worked out until asked for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastimpute.engine.review import FOLLOWED, LISTED, REPLACED, SET_ASIDE, fault_list
from fastimpute.engine.screening import Screened, detect_faults
from fastimpute.faults.detector import Fault
from fastimpute.imputers.schema import Schema
from fastimpute.kernels.policy import Floats
from fastimpute.kinds.base import Continuous
from fastimpute.kinds.recognition import Kinds, statistic_of
from fastimpute.tables.fills import Fills
from fastimpute.tables.intake import Intake


@dataclass
class Explanation:
    """`untested` comes from a method that ran no test for faults, so that they can be run here."""

    intake: Intake
    schema: Schema
    lifted: list[int]
    found: list[Fault]
    replaced: bool
    untested: tuple[Screened, Kinds] | None
    by_method: Mapping[str, Any]
    usual_sd: Floats | None
    per_gap: Callable[[], Mapping[str, Any]] | None
    no_draws: str | None
    redrawn: Callable[[Fills], Iterator[Floats]] | None

    @property
    def spread(self) -> Floats:
        return self.schema.spread

    @cached_property
    def _tested(self) -> tuple[list[str], list[Fault]]:
        """The kinds and the faults, where the method did not look for them."""
        if self.untested is None:
            return [], []
        roles, _, findings = detect_faults(self.intake, *self.untested)
        return roles, findings.faults

    def per_column(self) -> pd.DataFrame:
        schema, encoding, said = self.schema, self.schema.encoding, dict(self.by_method)
        if self.usual_sd is not None:
            said = {"expected_error": self.usual_sd * encoding.scale * encoding.slope, **said}
        own = pd.DataFrame(said, encoding.origin)
        roles = [Continuous.name if j in self.lifted else r for j, r in enumerate(schema.roles)]
        frame = pd.DataFrame({"kind": roles}).join(own[~own.index.duplicated()])
        for name in ("spike", "step") if self.found else ():
            counts = np.zeros(len(roles), np.int64)
            for fault in (fault for fault in self.found if fault.name == name):
                counts[fault.column] += fault.end - fault.start + 1 if fault.void else 1
            frame[f"{name}s"] = counts
        return frame

    def statistics(self, how: str) -> dict[int, str]:
        """What a period's total is, for each sensor that has one."""
        kinds, columns = self._tested[0] or self.per_column()["kind"], self.schema.columns
        found = {
            j: statistic_of(columns[j], kinds[j], how)
            for j in np.flatnonzero(self.schema.is_sensor)
        }
        return {int(j): statistic for j, statistic in found.items() if statistic}

    def faults(self) -> pd.DataFrame:
        intake, actions = self.intake, (FOLLOWED, REPLACED if self.replaced else SET_ASIDE)
        listed = fault_list(self.found, intake, actions)
        if not (unheeded := self._tested[1]):
            return listed
        more = fault_list(unheeded, intake, (LISTED, LISTED))
        return pd.concat([listed, more], ignore_index=True) if len(listed) else more
