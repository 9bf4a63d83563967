"""Seeded generators of a dam, a fibre, an outburst table and a weather station: no real data."""

from fastimpute.samples.dams import DAM_DRIVERS, dam, dam_series
from fastimpute.samples.fibres import FIBRE_LAYERS, fibre
from fastimpute.samples.outbursts import OUTBURST_LABEL, outburst
from fastimpute.samples.stations import station, station_faults

__all__ = [
    "DAM_DRIVERS",
    "FIBRE_LAYERS",
    "OUTBURST_LABEL",
    "dam",
    "dam_series",
    "fibre",
    "outburst",
    "station",
    "station_faults",
]
