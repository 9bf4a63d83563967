"""The candidates by name, in the order in which they run. Each may use the fills of those before.

A new one is a subclass of `base.Candidate` in a file of its own, and a line here.
"""

from fastimpute.imputers.auto.candidates.autoregression import Autoregression
from fastimpute.imputers.auto.candidates.base import Candidate
from fastimpute.imputers.auto.candidates.daily_shape import DailyShape
from fastimpute.imputers.auto.candidates.exact_relation import ExactRelation
from fastimpute.imputers.auto.candidates.forest import Forest
from fastimpute.imputers.auto.candidates.interpolation import Interpolation
from fastimpute.imputers.auto.candidates.mixture import Mixtures
from fastimpute.imputers.auto.candidates.near_regression import NearRegression
from fastimpute.imputers.auto.candidates.normal import NormalModel
from fastimpute.imputers.auto.candidates.own_history import OwnHistory
from fastimpute.imputers.auto.candidates.row_trees import RowTrees
from fastimpute.imputers.auto.candidates.series_trees import SeriesTrees
from fastimpute.imputers.auto.candidates.wide_regression import WideRegression

CANDIDATES: dict[str, type[Candidate]] = {
    "interpolation": Interpolation,
    "own history": OwnHistory,
    "autoregression": Autoregression,
    "near regression": NearRegression,
    "wide regression": WideRegression,
    "exact relation": ExactRelation,
    "daily shape": DailyShape,
    "series trees": SeriesTrees,
    "normal model": NormalModel,
    "mixture": Mixtures,
    "row trees": RowTrees,
    "forest": Forest,
}
