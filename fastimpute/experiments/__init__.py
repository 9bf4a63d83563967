"""Gap masks, metrics, the runner for repeated experiments, statistics, and the studies.

A comparison flows through:
  what was asked    comparison: preparation, contenders, masking and scoring -> an experiment
  who does what     runner, parallel and journal
  one run           runner: a mask from patterns -> a fill (conversion) -> scoring
  the result        tabulation, statistics -> results
suite and gate wrap it for CI.
"""

from typing import TYPE_CHECKING

from fastimpute.lazy import exports

_MODULES = {
    "Comparison": "results",
    "Gaps": "patterns",
    "Method": "contenders",
    "StudyResult": "results",
    "compare": "comparison",
    "make_mask": "masking",
    "run_study": "studies",
}

if TYPE_CHECKING:
    from fastimpute.experiments.comparison import compare as compare
    from fastimpute.experiments.contenders import Method as Method
    from fastimpute.experiments.masking import make_mask as make_mask
    from fastimpute.experiments.patterns import Gaps as Gaps
    from fastimpute.experiments.results import Comparison as Comparison
    from fastimpute.experiments.results import StudyResult as StudyResult
    from fastimpute.experiments.studies import run_study as run_study
else:
    __all__ = list(_MODULES)
    __getattr__, __dir__ = exports(__name__, _MODULES)
