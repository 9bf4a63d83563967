"""Regressions that meet the readings at both ends of a gap, for `correlation` and `pls`."""
