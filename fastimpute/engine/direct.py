"""One call of `linear` or `mean` on a table to which no rule applies.

The steps would leave such fills as they are, and take several times as long as the method. So the
pipeline runs only if the caller reads more than the filled table.
"""

from typing import Any

import numpy as np

from fastimpute.engine import notes, running
from fastimpute.engine.result import Imputation
from fastimpute.kernels.policy import Floats
from fastimpute.kernels.threads import ThreadLimits
from fastimpute.kinds.base import Continuous
from fastimpute.kinds.metadata import FLAG
from fastimpute.kinds.recognition import plain_roles
from fastimpute.methods.base import FillMethod
from fastimpute.tables.codes import has_far_zeros
from fastimpute.tables.intake import Intake
from fastimpute.tables.table import Table

# Those that only say how to take the table in, or change no value.
HARMLESS_OPTIONS = {"missing", "ordered", "axis", "groups", "level", "n_jobs", "random_state"}


class _DirectImputation(Imputation):
    def __init__(self, intake: Intake, method: FillMethod, values: Floats) -> None:
        self._intake, self._method = intake, method
        self.method = method.name
        self.level = self.lower = self.upper = None
        filled = intake.table.values.copy()
        filled[intake.table.gaps] = values
        self.filled = intake.container.restore(intake.as_given(filled))

    def __getattr__(self, name: str) -> Any:
        if name in ("_job", "_pipeline", "_fills"):
            with ThreadLimits(self._method.n_jobs):
                self._pipeline, _, self._job = running.fit(self._method, self._intake, "fill")
                self._fills = running.bring_back(self._pipeline, self._job)
        return super().__getattribute__(name)


def fill_directly(method: FillMethod, intake: Intake) -> Imputation | None:
    """None if the method cannot, or if some rule may apply."""
    table = intake.table
    if not method.is_direct or intake.sites or (method.needs_order and not table.ordered):
        return None
    if not _is_plain(intake):
        return None
    result = _DirectImputation(intake, method, method.fill_directly(table))
    notes.warn_of([*intake.notes, *(_notes_on_ends(table) if table.ordered else ())])
    return result


def _is_plain(intake: Intake) -> bool:
    """Whether all gaps are in sensors of floats with a reading, and no reading can be set aside."""
    table, summary, roles = intake.table, intake.table.summary, plain_roles(intake)
    facts = (
        part.tolist() for part in (summary.readings, summary.low, summary.high, intake.is_integer)
    )
    for j, (readings, low, high, is_integer) in enumerate(zip(*facts, strict=True)):
        is_fillable = readings and roles[j] == Continuous.name and not is_integer
        if readings < len(table.values) and not is_fillable:
            return False
        if (low == 0 or high == 0) and has_far_zeros(table.values[:, j]):
            return False
    return Continuous.name in roles and FLAG not in roles


def _notes_on_ends(table: Table) -> list[str]:
    head = table.values[: notes.FAR_ROWS + 1]
    after = len(table.values) - 1 - table.summary.last
    if max(after.tolist()) <= notes.FAR_ROWS and not np.isnan(np.fmax.reduce(head).sum()):
        return []
    return list(notes.on_ends(np.maximum(table.missing.argmin(axis=0), after), table.columns))
