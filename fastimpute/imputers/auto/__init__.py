"""The default method: several candidates, blended and given bounds by validation.

`imputer` runs the steps. `validation` tries the `candidates` on the gaps of `holdout`, from which
`blend` learns the weights and `calibration` the bounds. `model` holds and applies all that was
learnt, `blocks` cuts long tables to size, and `live` fills streamed rows. `tuning` has the
constants. The mathematics lie in `fastimpute.models`.
"""
