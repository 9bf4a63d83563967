"""The default method's options, and its ways into learning, filling and streaming."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from fastimpute.methods.auto.candidates.base import Effort
from fastimpute.methods.auto.filling import fill_table
from fastimpute.methods.auto.learning import learn
from fastimpute.methods.auto.live import row_filler_of, tracker_of
from fastimpute.methods.auto.model import TOO_FEW, AutoModel
from fastimpute.methods.base import FillMethod, RowFiller, Tracker
from fastimpute.options import check_choice, check_count, check_flag
from fastimpute.tables.axis import Axis
from fastimpute.tables.fills import Fills
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import StandardTable


@dataclass(kw_only=True, repr=False, eq=False)
class Auto(FillMethod[AutoModel | None]):
    """Fills any table with no settings, by a blend of models that is validated on the table itself.

    Readings are hidden in gaps like the real ones, to learn each model's weight and to calibrate
    the bounds. `result.sensors` has each sensor's `expected_error` (RMSE in its unit), `models` and
    `inputs`, and `weak` where the fill is little better than a guess. `result.cells` has each
    fill's `expected_error`, `weak` and `inputs`. `result.source` names the leading model.

    Parameters
    ----------
    effort : "standard", "fast" or "thorough"
        "fast" runs fewer models and folds. Its errors are larger, and its bounds wider to match.
        "thorough" runs every model for every sensor, in about twice the time.
    n_imputations : int, optional
        Also draw this many completed tables, as `result.imputations`.
    field : "auto" or bool
        Whether the columns are epochs or positions in order, and gaps are filled across them too.
        "auto" takes dates and numbers for that, if near columns are most alike.

    Examples
    --------
    >>> from fastimpute import AutoImputer, samples
    >>> result = AutoImputer(random_state=0).fit_impute(samples.dam(gaps=True))
    >>> bool(result.filled.notna().all().all() and (result.lower <= result.upper).all().all())
    True
    """

    name = "auto"
    has_bounds = True
    uses_labels = True
    infers = True

    effort: Effort = "standard"
    n_imputations: int | None = None
    field: str | bool = "auto"

    @property
    def draws_around_fills(self) -> int:
        return self.n_imputations or 0

    def check_options(self) -> None:
        super().check_options()
        check_count("n_imputations", self.n_imputations, optional=True)
        if self.field != "auto":
            check_flag("field", self.field)
        check_choice("effort", self.effort, get_args(Effort))

    def learn(self, table: StandardTable) -> AutoModel | None:
        learnt = learn(table, self.draw_seed(), self.effort, self.n_jobs)
        return learnt.model if learnt else None

    def learn_and_estimate(self, table: StandardTable) -> tuple[AutoModel | None, Fills]:
        if (learnt := learn(table, self.draw_seed(), self.effort, self.n_jobs)) is None:
            return None, self.estimate(None, table)
        model, work, held_out = learnt
        if work.table is table:
            fills = model.explained(table, *model.fill(work, normal_quantile(self.level)))
        else:
            del learnt, work  # frees the sample's predictions
            fills = self.estimate(model, table)
        fills.held_out = held_out
        return model, fills

    def estimate(self, fitted: AutoModel | None, table: StandardTable) -> Fills:
        if fitted is None:
            gaps = len(table.gaps[0])
            return Fills(*table.gaps, np.full(gaps, np.nan), notes=[TOO_FEW] * bool(gaps))
        z = normal_quantile(self.level)
        return fitted.explained(table, *fill_table(fitted, table, self.n_jobs, z))

    def row_filler(self, fitted: AutoModel | None) -> RowFiller | None:
        if fitted is None or fitted.layout is not None:
            return None
        return row_filler_of(fitted, normal_quantile(self.level))

    def tracker(self, fitted: AutoModel | None, table: StandardTable) -> Tracker | None:
        if fitted is None:
            return None
        tail = replace(table, values=fitted.tail, axis=Axis(fitted.tail_at, table.axis.kind))
        return tracker_of(fitted, tail, normal_quantile(self.level))
