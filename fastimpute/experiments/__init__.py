"""Gap masks, metrics, the runner for repeated experiments, statistics, and the studies.

A comparison flows through: gaps, subject, contenders (what was asked) -> comparison (the plan)
-> runner, parallel, journal (who does what, and what is done) -> trials, masks, metrics (one run)
-> tabulation, statistics (the result). suite and gate wrap it for CI.
"""

from fastimpute.lazy import exports

_MODULES = {
    "Comparison": "results",
    "Gaps": "gaps",
    "StudyResult": "results",
    "compare": "comparison",
    "make_mask": "masks",
    "run_study": "studies",
}
__all__ = list(_MODULES)
__getattr__ = exports(__name__, _MODULES)
