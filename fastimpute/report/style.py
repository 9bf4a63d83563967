"""The look that all plots share. Nothing here touches pyplot or matplotlib's settings."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from fastimpute.files.wording import one_line

WIDTH = 10.0  # inches
FONT_SIZE = 9
INK = "#39424d"
GREY = "#9aa3ad"
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": FONT_SIZE}
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_MARKERS = "os^Dv"
_DASHES = ("-", "--", ":", "-.")
_HATCHES = ("", "//", "..", "xx")
# For ticks that step by years, months, days, hours, minutes and seconds.
_DATE_FORMATS: dict[str, Any] = {
    "formats": ["%Y", "%b %Y", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"],
    "zero_formats": ["%Y", "%b %Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"],
    "offset_formats": ["", "", "%Y", "%Y", "%d %b %Y", "%d %b %Y"],
}
_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "SimHei",
    "Arial Unicode MS",
)


def series_look(number: int) -> dict[str, Any]:
    turn, colour = divmod(number, len(_COLOURS))
    marker = _MARKERS[number % len(_MARKERS)]
    dashes = _DASHES[turn % len(_DASHES)]
    return {"color": _COLOURS[colour], "marker": marker, "linestyle": dashes}


def bar_look(number: int) -> dict[str, Any]:
    hatch = _HATCHES[number // len(_COLOURS) % len(_HATCHES)]
    return {"color": series_look(number)["color"], "hatch": hatch, "edgecolor": "white"}


def label(name: Any, width: int | None = 32) -> str:
    """A user's text for a plot, where dollar signs would otherwise start a formula."""
    return one_line(name, width).replace("$", r"\$")


def new_figure(height: float, width: float = WIDTH) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, tidy(figure.add_subplot())


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(labelsize=FONT_SIZE, color=GREY, labelcolor=INK)
    axes.set_axisbelow(True)
    axes.ticklabel_format(useOffset=False)
    return axes


def add_grid(axes: Axes, axis: Any = "y") -> None:
    axes.grid(axis=axis, color="#e6e9ed", linewidth=0.7)


def add_colour_bar(axes: Axes, image: Any, title: str, **options: Any) -> None:
    bar = axes.figure.colorbar(image, ax=axes, **options)
    bar.ax.tick_params(labelsize=FONT_SIZE)
    bar.set_label(label(title, 50), size=FONT_SIZE)


def slanted(degrees: int) -> dict[str, Any]:
    return {"rotation": degrees, "ha": "right", "rotation_mode": "anchor"}


def set_title(axes: Axes, title: Any) -> None:
    axes.set_title(label(title, 110), loc="left", fontsize=FONT_SIZE + 2, fontweight="bold")


def as_numbers(stamps: Any) -> np.ndarray:
    """Dates as matplotlib counts them, by the local clock."""
    return np.asarray(dates.date2num(pd.DatetimeIndex(stamps).tz_localize(None).to_numpy()))


def show_dates(axis: Axis, most: int = 9) -> None:
    """Show about `most` dates. Below 6 the axis is narrow, so months go without their year."""
    locator = dates.AutoDateLocator(minticks=2, maxticks=max(most, 6), tz="UTC")
    spelling = dict(_DATE_FORMATS)
    if most < 6:
        spelling["formats"] = ["%Y", "%b", *spelling["formats"][2:]]
        spelling["zero_formats"] = ["%Y", "%Y", *spelling["zero_formats"][2:]]
    axis.set_major_locator(locator)
    axis.set_major_formatter(dates.ConciseDateFormatter(locator, "UTC", **spelling))


def show_logarithms(axes: Axes, which: str) -> None:
    """A logarithmic axis with plain numbers. Call it once the data are drawn."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def name_ticks(axis: Axis, names: Any, most: int, **text: Any) -> None:
    """Name the rows or columns 0, 1, 2..., skipping evenly where there are over `most`."""
    places = range(0, len(names), max(1, -(-len(names) // most)))
    axis.set_ticks(places, [label(names[k]) for k in places], **text)


@functools.cache
def _families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *[name for name in _CHINESE_FONTS if name in installed][:1]]


def finished(figure: Figure) -> Figure:
    """Give the text that needs it a Chinese font, if one is installed."""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily(_families())
    return figure
