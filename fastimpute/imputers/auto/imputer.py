"""AutoImputer."""

import numpy as np

from fastimpute.imputers.auto.fills import Blender
from fastimpute.imputers.auto.model import AutoModel, learn_auto, set_scene
from fastimpute.imputers.stream import StreamingImputer, Tracker
from fastimpute.tables.table import Estimate, Table


class AutoImputer(StreamingImputer):
    """Fills any table with no settings, by a blend of models that is validated on the table itself.

    Series get interpolation, a smoother with seasons, a vector autoregression and two regressions
    on other sensors. Rows in no order get a normal model and a forest. Readings are hidden in
    gaps like the real ones to learn the weights and to calibrate the bounds.

    `result.sensors` has each sensor's `expected_error` (RMSE in its unit), `models` and `inputs`,
    the `spikes` and `steps` set aside, and `weak` where the fill is little better than a guess.
    `result.cells` has each fill's `expected_error` and `weak`. `result.source` names the model
    with the most weight. The parameters are those of every imputer.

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

    model_: AutoModel | None

    def _learn(self, table: Table) -> None:
        self._learn_and_estimate(table)

    def _learn_and_estimate(self, table: Table) -> Estimate:
        self.model_ = None
        if (learnt := learn_auto(table, self._draw_seed(), self.n_jobs)) is None:
            return self._estimate(table)
        self.model_, scene = learnt
        return Blender(self.model_, scene, table, self.level).estimate()

    def _estimate(self, table: Table) -> Estimate:
        if self.model_ is None:
            note = "There are too few readings to validate a model on, so gaps are interpolated."
            gaps = len(table.gaps[0])
            return Estimate(np.full(gaps, np.nan), notes=[note] * bool(gaps))
        scene = set_scene(self.model_, table, self.n_jobs)
        return Blender(self.model_, scene, table, self.level).estimate()

    def _tracker(self) -> Tracker | None:
        from fastimpute.imputers.auto.tracker import RowTracker, SeriesTracker

        if (model := self.model_) is None or model.verdict is None:
            return None
        if model.fitted.series:
            return SeriesTracker(model, model.fitted.series, self.level)
        rows = model.fitted.rows
        return (
            RowTracker(model, rows.indicators, rows.normal, self.level)
            if rows and rows.normal
            else None
        )
