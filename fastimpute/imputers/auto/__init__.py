"""The default method: several candidates, blended and given bounds by validation.

`imputer` runs the steps. `faults` takes out spikes and steps. `candidates` picks the families that
suit the table: `series` (with `clock`, `panel`, `neighbours`, `regression` and `joint`) and
`rowwise`. `validation` tries them on the gaps of `holdout`, from which `blend` learns the weights
and `calibration` the bounds. `account` explains the result, and `tracker` fills live rows.
"""
