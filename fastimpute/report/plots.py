"""The plots of the reports, as functions that return matplotlib figures.

>>> import pandas as pd, fastimpute
>>> result = fastimpute.impute(pd.DataFrame({"P1": [1.0, None, 3.0, 2.5]}), "linear")
>>> sensor_figure(result, "P1").axes[0].get_title("left")
'P1'
"""

from fastimpute.report.score_plots import chart_figure as chart_figure
from fastimpute.report.score_plots import critical_difference_figure as critical_difference_figure
from fastimpute.report.score_plots import error_figure as error_figure
from fastimpute.report.score_plots import ranking_figure as ranking_figure
from fastimpute.report.sensor_plots import departure_figure as departure_figure
from fastimpute.report.sensor_plots import sensor_figure as sensor_figure
from fastimpute.report.table_plots import correlation_map as correlation_map
from fastimpute.report.table_plots import field_figure as field_figure
from fastimpute.report.table_plots import gap_map as gap_map
