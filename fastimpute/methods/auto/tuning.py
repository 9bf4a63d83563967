"""The tuned constants of validation, the blend, the bounds and the series candidates.

Those of the series mathematics are in `kernels.series.tuning`, a layer below.
"""

from fastimpute.kernels.series.features import FEATURES, LEADING
from fastimpute.kernels.series.fitting import Design

# Rows taken from a long table for the fit, and for validation in a series and in other rows:
# (cells, fewest rows, most rows, windows, readings of each column)
FIT_SAMPLE = (2**21, 4096, 2**16, 8, 512)
SERIES_SAMPLE = {"standard": (2**16, 1536, 12_000, 3, 64), "fast": (2**14, 1024, 4096, 2, 64)}
ROWS_SAMPLE = {"standard": (2**19, 2048, 12_000, 1, 64), "fast": (2**14, 1024, 4096, 1, 64)}
SERIES_SAMPLE["thorough"] = (2**17, 2048, 16_000, 3, 64)
ROWS_SAMPLE["thorough"] = ROWS_SAMPLE["standard"]
WHOLE = 4 / 3  # a table up to this many times a sample's size is taken whole
CONTEXT_BEFORE, CONTEXT_AFTER = 2048, 512  # rows around each block of a long series
CONTEXT_READINGS = 32  # added from further away, for a column with none there
TAIL_ROWS = 512  # of the fit, which lead into later rows
BLOCKS_A_THREAD = 8  # so that only a small part of a long table is in work at a time

# Which candidates run
SMOOTH = 0.3  # the roughness under which a column follows the row order closely
ORDER_SCORE = 4.0  # standard errors below 1 at which a roughness shows any order

# Validation
FEWEST_ROWS, FEWEST_HIDDEN = 8, 6
# One fold, and one more for each of these that the readings do not exceed
FOLDS = {"standard": (12_000, 4000, 1500), "fast": (3000, 1000), "thorough": (12_000, 4000, 1500)}
MOST_HIDDEN = 0.4  # of a column's readings
COPIED, COPIED_WINDOWS = 0.06, 40  # the share hidden in copies of the real gaps
POINTS, UNORDERED_POINTS = 0.04, 0.1
RUNS, LONGEST_RUN = 0.04, 60
OUTAGES, OUTAGE_LENGTHS = 0.06, (1 / 40, 1 / 7)  # lengths as shares of the rows
BLACKOUTS, LONGEST_BLACKOUT = 0.025, 24

# The blend. The pull of the prior on all columns' weights, and of those on one column's, in
# squared errors. The errors of a smooth series come in clusters, so they say less about it.
COMMON_PULL, COLUMN_PULL, COLUMN_PULL_IN_SERIES = 30.0, 15.0, 200.0
WILD_ERROR = 4.0  # the most that a squared error counts, in expected ones
# In SDs. A column computed from others errs a tenth as much with it, and other tables no more.
IMPLAUSIBLE = 8.0

# The bounds
WORST_ERROR = 16.0  # as WILD_ERROR, when the variance is fitted
DISAGREEMENT = 0.3  # 0 left computed columns uncovered, and 1 widened the bounds of others
SLOPE_RIDGE, OFFSET_RIDGE, OFFSET_TIE = 100.0, 12.5, 25.0  # the tie is between short and long gaps
SCORING_STEPS = 3
# Past this many times the usual volatility, the log variance grows by this slope. It exceeds 1,
# because the level shifts with loud noise and so hides part of it.
TURBULENT, TURBULENT_SLOPE = 3.0, 1.2
HEAVY_TAILS = 1.15  # quantiles over the normal's, before any is seen
COMMON_QUANTILE_PULL, CLASS_QUANTILE_PULL = 3.0, 5.0  # in errors beyond the quantile
OPTIMISM, OPTIMISM_ERRORS = 1.2, 30.0  # bounds grow by the first over √(errors + the second)
STREAM_MARGIN = 1.1  # later rows stray further from a model than those it was fitted on
FAR_BEYOND, FAR_BEYOND_READINGS = 0.05, 10.0  # past a record by this share of it, a fill is weak

# The series candidates
HISTORY_DESIGN = Design(delayed=6, features=LEADING, lags=True, noise=0.0, prior=0.3)
NEAR_DESIGN = Design(delayed=6, features=FEATURES, lags=True, noise=0.0, prior=0.1)
WIDE_DESIGN = {
    effort: Design(delayed, features=LEADING, lags=False, noise=1.0, prior=0.03)
    for effort, delayed in (("standard", 6), ("fast", 3), ("thorough", 6))
}
CURVED_DESIGN = Design(delayed=6, features=FEATURES, lags=True, noise=0.1, prior=0.1)
CURVED_INPUTS, CURVED_READINGS = 24, 200  # with fewer readings its bounds were too narrow
KNOTS, HINGE_SCALE = (-1.8, -0.9, 0.0, 0.9, 1.8), 0.15  # in SDs; the scale makes their prior tight
NEAR_INPUTS, WIDE_INPUTS = 3, {"standard": 20, "fast": 12, "thorough": 20}
NEAR_SHARE = 0.5  # of the near regression's fills in the wide one's inputs
DENSER = 2.0  # a sensor read this much more often is an input of the own history
LOST_WITH_OUTAGES = 1 / 3  # the share of its inputs that the wide regression may pass over

# Exact relations
SMALL_TABLE, RELATION_INPUTS = 64, 3  # the most rows and columns; the most inputs
RELATION_CHOICES = 128  # sets of inputs that are all tried
RELATION_CHANCE = 1e-3  # that unrelated columns would show one as close
EXACT = 1e-4  # the share of the variance that may be left, where other candidates run

# The explanation
NAMED_WEIGHT = 0.1
NAMED_INPUTS, NAMED_SHARE, NAMED_EFFECT = 5, 0.1, 0.03
