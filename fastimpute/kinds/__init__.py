"""What a column is, and so what its fills may be. One file a kind.

A kind recognises its columns, turns their readings into plain numbers for the models, and turns
the models' predictions back into values that the column could hold. `base` is that interface, and
`recognition` has the table of kinds. `metadata` tells flags, codes and dates from sensors, and
`relations` has the orders and sums between columns, and `trial` tests a guess on hidden readings.
"""
