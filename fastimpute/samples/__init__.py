"""Seeded generators of a dam, a fibre profile and an outburst table. None of it is real data."""

from fastimpute.samples.dams import DAM_DRIVERS, dam, dam_series
from fastimpute.samples.fibres import FIBRE_LAYERS, fibre
from fastimpute.samples.outbursts import OUTBURST_LABEL, outburst

__all__ = [
    "DAM_DRIVERS",
    "FIBRE_LAYERS",
    "OUTBURST_LABEL",
    "dam",
    "dam_series",
    "fibre",
    "outburst",
]
