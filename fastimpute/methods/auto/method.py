"""AutoImputer."""

from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from fastimpute.engine.stream import StreamingImputer, Tracker
from fastimpute.methods.auto.candidates.base import Effort
from fastimpute.methods.auto.filling import fill_table
from fastimpute.methods.auto.learning import Learnt, learn
from fastimpute.methods.auto.live import tracker_of
from fastimpute.methods.auto.model import TOO_FEW, AutoModel
from fastimpute.options import check_choice, check_count
from fastimpute.tables.axis import Axis
from fastimpute.tables.normal import normal_quantile
from fastimpute.tables.table import Estimate, StandardTable


@dataclass(kw_only=True, repr=False, eq=False)
class AutoImputer(StreamingImputer):
    """Fills any table with no settings, by a blend of models that is validated on the table itself.

    Readings are hidden in gaps like the real ones, to learn each model's weight and to calibrate
    the bounds. `result.sensors` has each sensor's `expected_error` (RMSE in its unit), `models` and
    `inputs`, and `weak` where the fill is little better than a guess. `result.cells` has each
    fill's `expected_error` and `weak`. `result.source` names the model with the most weight.

    Parameters
    ----------
    effort : "standard" or "fast"
        "fast" runs fewer models and folds. Its errors are larger, and its bounds wider to match.
    n_imputations : int, optional
        Also draw this many completed tables, as `result.imputations`.

    Examples
    --------
    >>> from fastimpute import samples
    >>> result = AutoImputer(random_state=0).fit_impute(samples.dam(gaps=True))
    >>> bool(result.filled.notna().all().all() and (result.lower <= result.upper).all().all())
    True
    """

    method = "auto"
    has_bounds = True
    uses_labels = True
    infers = True

    model_: AutoModel | None = field(init=False)

    effort: Effort = "standard"
    n_imputations: int | None = None

    def _imputations_to_add(self) -> int:
        return self.n_imputations or 0

    def _check_options(self) -> None:
        check_count("n_imputations", self.n_imputations, optional=True)
        check_choice("effort", self.effort, get_args(Effort))

    def _learn(self, table: StandardTable) -> None:
        self._learn_model(table)

    def _learn_model(self, table: StandardTable) -> Learnt | None:
        learnt = learn(table, self._draw_seed(), self.effort, self.n_jobs)
        self.model_ = learnt.model if learnt else None
        return learnt

    def _learn_and_estimate(self, table: StandardTable) -> Estimate:
        if (learnt := self._learn_model(table)) is None:
            return self._estimate(table)
        model, work, held_out = learnt
        if work.table is table:
            estimate = model.estimate(*model.fill(work, normal_quantile(self.level)))
        else:
            del learnt, work  # frees the sample's predictions
            estimate = self._estimate(table)
        estimate.held_out = held_out
        return estimate

    def _estimate(self, table: StandardTable) -> Estimate:
        if (model := self.model_) is None:
            return Estimate(
                np.full(len(table.gaps[0]), np.nan), notes=[TOO_FEW] * bool(table.missing.any())
            )
        return model.estimate(*fill_table(model, table, self.n_jobs, normal_quantile(self.level)))

    def _tracker(self) -> Tracker | None:
        if (model := self.model_) is None:
            return None
        history = self.schema_.table(model.tail, Axis(model.tail_at, self.schema_.axis_kind))
        return tracker_of(model, history, normal_quantile(self.level))
