"""The plots of the reports, as functions that return matplotlib figures.

>>> import pandas as pd, fastimpute
>>> result = fastimpute.impute(pd.DataFrame({"P1": [1.0, None, 3.0, 2.5]}), "linear")
>>> sensor_figure(result, "P1").axes[0].get_title("left")
'P1'
"""

from fastimpute.report.score_plots import (
    chart_figure,
    critical_difference_figure,
    error_figure,
    ranking_figure,
)
from fastimpute.report.sensor_plots import departure_figure, sensor_figure
from fastimpute.report.table_plots import correlation_map, field_figure, gap_map

__all__ = [
    "chart_figure",
    "correlation_map",
    "critical_difference_figure",
    "departure_figure",
    "error_figure",
    "field_figure",
    "gap_map",
    "ranking_figure",
    "sensor_figure",
]
