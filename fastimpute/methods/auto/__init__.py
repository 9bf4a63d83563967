"""The default method: several candidates, blended and given bounds by validation.

`learning` runs the steps of a fit. `validation` tries the `candidates` on the gaps of `holdout`,
from which `blend` learns the weights and `calibration` the bounds. `model` holds all that was
learnt; `filling` applies it to tables, long ones in `blocks`, and `live` to streamed rows.
`explanation` words the result, and `tuning` has the constants. The mathematics lie in
`fastimpute.models`.
"""
