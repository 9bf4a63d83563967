"""Gap masks, metrics, the runner for repeated experiments, statistics, and the studies.

A comparison flows through:
  what was asked    comparison: preparation, contenders, masking and scoring -> an experiment
  who does what     runner, parallel and journal
  one run           runner: a mask from patterns -> a fill (conversion) -> scoring
  the result        tabulation, statistics -> results
suite and gate wrap it for CI.
"""

from fastimpute.experiments.comparison import compare
from fastimpute.experiments.contenders import Method
from fastimpute.experiments.masking import make_mask
from fastimpute.experiments.patterns import Gaps
from fastimpute.experiments.results import Comparison, StudyResult
from fastimpute.experiments.studies import run_study

__all__ = ["Comparison", "Gaps", "Method", "StudyResult", "compare", "make_mask", "run_study"]
