"""Readings that cannot be trusted, and changes of level that no neighbour shares.

`detector` is the way in. It learns `thresholds` from a table, and hands each column as a `Sensor`
to the tests in `failures`, `jumps` and `drift`.
"""
