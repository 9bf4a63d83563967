"""Boosted trees for a series whose relation to the others, or to the clock, is curved.

`relation` predicts a sensor from the others and the clock. `bridging` joins that to the readings
around a gap. `probe` says cheaply whether the two are worth their time.
"""
