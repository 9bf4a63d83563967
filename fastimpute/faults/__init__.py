"""Readings that cannot be trusted, and changes of level that no neighbour shares.

`detector.py` is the way in. It learns `thresholds.py` and `neighbours.py` from a table, hands each
column as a `Sensor` to the tests, a file each, and returns `findings.py`. `watch.py` streams.
"""
