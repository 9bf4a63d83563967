"""Readings that cannot be trusted, and changes of level that no neighbour shares.

`detector` is the way in. It runs a `search` for stretches that are too far or too still
(`failures`), that jump (`jumps`), that leave the other sensors slowly (`drift`) or stop moving with
them (`response`). `expected` says what each reading should have been.
"""
