"""Readings that cannot be trusted, and changes of level that no neighbour shares.

`detector.py` is the way in. It learns `thresholds.py` and `neighbours.py` from a table, hands each
column as a `Sensor` to the tests that `search.py` lists, a file each, and returns `findings.py`.
`watch.py` does what can be done in a stream.
"""
