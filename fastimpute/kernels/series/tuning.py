"""The tuned constants of the series models and their kernels.

Those of validation, the blend and the bounds are in `methods.auto.tuning`, a layer above.
Times are in steps of the axis, and values in standard deviations.
"""

# The clock
SHORTEST_SCALE = 0.8  # of the residual process
LONGEST_SCALE = (1 / 3, 8.0, 3e4)  # a share of the record, and the range that it is kept in
SHORTEST_MEMORY = 1.5  # of the trailing means
LONGEST_MEMORY = (1 / 60, 20.0, 2e3)
TREND_LIMIT = 3.0  # the trend levels off one length of the record past either end
# name: (days, harmonics, whole cycles needed)
CALENDAR = {"day": (1.0, 4, 1.5), "week": (7.0, 2, 4.0), "year": (365.25, 3, 1.2)}
SHORTEST_PERIOD = 4.0
FOUND_CYCLES, FOUND_HARMONICS = 5, 3  # at most, beyond the calendar's
PEAK_HEIGHT = 30.0  # a cycle stands this far above the spectrum on both sides of it
PEAK_WIDTH, BACKGROUND_WIDTH = 2, 10  # in spectral lines, to each side
EXACT_CYCLES, BESIDE = 30, 0.25  # after so many cycles, a peak so many lines off is another one
SPECTRUM_CELLS = 2**15  # searched for cycles, and at least two sensors
LAG_PERIOD, LAG_CYCLES = 12, 6  # the least for a seasonal lag: steps a cycle, and cycles
LAG_DECAY = 0.7  # the weight of each further cycle
LAG_TOLERANCE = 0.02  # of a period, by which a row may miss the same point of the cycle
CLOSEST_PAIRS, TRIMMED = 200, 1 / 30  # that measure how closely a column follows the row order

# The residual process
TRIPLES = 4096  # readings that measure the roughness at one scale
OUTLIER = 25.0  # a squared error counts up to this many times the mean
MIXTURE_UPDATES = 100
NOISE_FLOOR = 1e-3  # of the finest roughness; it keeps the filter well conditioned
DRIFT_FLOOR = 0.03  # of the same, at the slowest scale: a record has too few such swings to show it
SHIFT = 9.0  # two successive squared innovations past this, on one side, shift the level
STEP = 16.0  # a lone one past this may be a step
VOLATILITY_GAIN = 0.08  # the weight of each new innovation in the local volatility
CALM = 0.02  # the least volatility
DRIFT_MEMORY = 50.0  # readings whose shifts give the rate of a drift
DRIFT_MARGIN = 2.0  # the filter follows the rest of a drift without shifts
OFFSET_PRIOR = 20.0  # readings that hold the mean residual of new rows to zero

# The regressions
THREADED_CELLS = 8000  # from here on, threads pay for themselves
FEWEST_READINGS = 4
BEND_CENTER = 1.35  # the mean of √(1 + x²) for a standard normal x
PILOT_ROWS, PILOT_RIDGE = 800, 0.1  # of the plain fit whose residual gives the whitening
LEAST_SPREAD = 1e-3  # of an input, where the sensor was read
STUDENT = 4.0  # degrees of freedom of the rows' weights
DEPENDENCE = 3.0  # whitened rows are still not independent, so this many count as one
EVIDENCE_UPDATES = 2
# Prior variances. A bend is nearly linear over part of its range, so its prior is the tighter.
INTERCEPT_PRIOR, BEND_PRIOR = 100.0, 0.03
LONG_GAP = 4.0  # from this distance on, the coefficients' variance counts
EXTRAPOLATION = 3.0  # how much it understates errors beyond the rows that were fitted
SHORT_RECORD = 40.0  # readings under which slower drifts than the record's are likelier

# The choice of inputs
SHORTLIST = 24
CORRELATION_CAP = 4.0  # keeps one shared spike from making two sensors look alike
LEVEL_RIDGE, SWING_RIDGE = 0.01, 0.1
LAPSE = 16  # readings that an input may be away from one and still count as in service
# In service as often as the best input, where the sensor was read; and in its long outages.
SERVICE, OUTAGE_SERVICE = 0.7, 0.5
BLACKOUT = 0.3  # where even the best input serves less, none is preferred

# The autoregression
LAGS = 2
LARGEST_GROUP = 40
DENSE = 0.25  # of the densest sensor's readings, to take part
SOLVED_ROWS, SOLVED_MARGIN = 2048, 64  # rows solved at a time, and their context on each side
TETHER = 0.01  # the precision that ties a gap to its first fill
LEVEL_WEIGHT = 0.05  # of a row's levels, beside its changes
LAG_RIDGE, SEASON_RIDGE, COVARIANCE_RIDGE, LEVEL_FLOOR = 30.0, 0.1, 0.3, 1e-3
CONTRADICTION = 5.0  # SDs from the levels' relation at both ends of a gap, which halve its move
ALL_LOST, UNCALLED_FOR = 0.9, 3.0  # a share of the sensors; the SDs of a move that is then halved
NEW_ZERO, NEW_ZEROS = 2.0, 5  # the mean departure in SDs that shows one; the most solves

# The blend
DISTANCE_RATIO, DISTANCES = 4.0, 4  # weights are learnt at 1, 4, 16 and 64 readings from one
FULL_DEPTH, USUAL_DEPTH = 40.0, 0.3  # readings to the middle of a long gap; the mean log share
PRIOR_IN_VARIANCE = 0.1  # of the prior weights, added to those that pool the variances

# The stream
STREAM_GAIN, STREAM_OUTLIER = 0.03, 50.0  # as VOLATILITY_GAIN and OUTLIER
STREAM_CALM, STREAM_LONG_GAP = 0.3, 20.0  # recent calm narrows bounds this far, for this long
HOLD, HOLD_STEPS = 0.3, 40.0  # the last reading's share in the own-history forecast, and its life
MOST_PULL = 1.0  # SDs that the last reading may move that forecast, or a tide would lag
BEYOND = 0.25  # the share of its distance outside all readings that a fill may be off by
