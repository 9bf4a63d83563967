"""The default method: several candidates, blended and given bounds by validation.

`model` runs the steps. `faults` takes out spikes and steps. `candidates` picks the families that
suit the table: `rowwise`, and `series` with `series_learning`, which build on `clock`, `cycles`,
`panel`, `neighbours`, `regression` and `joint`. `validation` tries them on the gaps of `holdout`,
from which `blend` learns the weights and `calibration` the bounds. `fills` applies both
within `limits`, `account` explains the result, and `tracker` fills live rows.
"""
