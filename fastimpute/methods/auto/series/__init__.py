"""The mathematics of the default method for rows in order.

`clock` and `cycles` learn a table's time scales and seasons, and `panel` lays its rows out for the
models. `regression` fits each sensor to the inputs that `neighbours` ranks, `autoregression` fills
all sensors at once, and `tracker` runs the regressions on live rows.
"""
