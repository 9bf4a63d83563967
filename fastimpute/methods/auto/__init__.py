"""The default method: several candidates, blended and given bounds by validation.

`learning` runs the steps of a fit. It tries the `candidates` on the readings that `holdout` hides,
and `blend` learns the weights and the bounds from their errors. A series is first described by a
`layout`, and its rows are arranged in a `panel`. `model` holds all that was learnt, `blocks` cuts
up long tables, `explanation` words the result, and `tuning` has the constants.
"""
