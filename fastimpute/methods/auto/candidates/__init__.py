"""The candidates by name, in the order in which they run. Each may use the fills of those before.

A new one is a subclass of `base.Candidate` and a line here.
"""

from fastimpute.methods.auto.candidates.autoregression import Autoregression
from fastimpute.methods.auto.candidates.base import Candidate
from fastimpute.methods.auto.candidates.cross_spectra import CrossSpectra
from fastimpute.methods.auto.candidates.curved_regression import CurvedRegression
from fastimpute.methods.auto.candidates.daily_shape import DailyShape
from fastimpute.methods.auto.candidates.exact_relation import ExactRelation
from fastimpute.methods.auto.candidates.interpolation import Interpolation
from fastimpute.methods.auto.candidates.mixtures import Mixtures, NormalModel
from fastimpute.methods.auto.candidates.regressions import (
    NearRegression,
    OwnHistory,
    WideRegression,
)
from fastimpute.methods.auto.candidates.series_trees import SeriesTrees
from fastimpute.methods.auto.candidates.trees import RowForest, RowTrees

CANDIDATES: dict[str, type[Candidate]] = {
    "interpolation": Interpolation,
    "own history": OwnHistory,
    "autoregression": Autoregression,
    "near regression": NearRegression,
    "wide regression": WideRegression,
    "exact relation": ExactRelation,
    "daily shape": DailyShape,
    "series trees": SeriesTrees,
    "curved regression": CurvedRegression,
    "cross-spectra": CrossSpectra,
    "normal model": NormalModel,
    "mixture": Mixtures,
    "row trees": RowTrees,
    "forest": RowForest,
}
