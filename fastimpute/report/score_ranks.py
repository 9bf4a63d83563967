"""The critical-difference diagram: mean ranks across tables, and the methods that tie."""

import itertools

from matplotlib import ticker
from matplotlib.figure import Figure

from fastimpute.experiments.results import Comparison
from fastimpute.report import style

_ROW_INCHES, _BAR_STEP = 0.27, 0.5  # a row holds one name on each side; bars take half a row
_INK = "#39424d"


def tied_groups(comparison: Comparison) -> list[tuple[int, int]]:
    """The first and last of each longest run of `ranks` in which no pair differs significantly."""
    names, pairs = comparison.ranks["method"].tolist(), comparison.pairs
    found = pairs[pairs["significant"]]
    differ = set(map(frozenset, zip(found["better"], found["worse"], strict=True)))
    groups: list[tuple[int, int]] = []
    last = 0
    for first in range(len(names)):
        last = max(last, first)
        while last + 1 < len(names) and differ.isdisjoint(
            map(frozenset, itertools.product(names[first : last + 1], [names[last + 1]]))
        ):
            last += 1
        if last > first and (not groups or last > groups[-1][1]):
            groups.append((first, last))
    return groups


def critical_difference_figure(comparison: Comparison) -> Figure:
    """Each method's mean rank, best on the left. A bar joins those that the tests cannot part."""
    ranks, groups = comparison.ranks["mean_rank"].tolist(), tied_groups(comparison)
    count, on_left = max(len(ranks), 2), (len(ranks) + 1) // 2
    first_row = 1 + _BAR_STEP * len(groups)
    figure, axes = style.new_figure(0.7 + _ROW_INCHES * (first_row + on_left), 8.0)
    ends = 1 - (count - 1) / 25, count + (count - 1) / 25
    for k, (name, rank) in enumerate(zip(comparison.ranks["method"], ranks, strict=True)):
        side = int(k >= on_left)
        row, colour = first_row + (len(ranks) - 1 - k if side else k), style.series_look(k)["color"]
        line = [rank, rank, ends[side]], [0, row, row]
        axes.plot(*line, "-o", color=colour, lw=1.2, ms=5, markevery=[0], clip_on=False, zorder=3)
        axes.annotate(
            f"{style.label(name, 40)} ({rank:.2f})",
            (ends[side], row),
            (4 if side else -4, 0),
            textcoords="offset points",
            ha="left" if side else "right",
            va="center",
            fontsize=style.FONT_SIZE,
        )
    for k, (first, last) in enumerate(groups, 1):
        bar = [ranks[first], ranks[last]], [_BAR_STEP * k + 0.1] * 2
        axes.plot(*bar, "-o", color=_INK, lw=4, ms=4, mew=0, zorder=4, gid="tie")
    axes.set(xlim=ends, ylim=(first_row + on_left - 0.5, 0), yticks=[])
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, color=_INK, bounds=(1, count))
    step = -(-count // 15)
    axes.xaxis.set_major_locator(ticker.FixedLocator(range(1, count + 1, step)))
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    tables = comparison.summary["table"].nunique()
    across = f"mean rank across {tables} tables" if tables > 1 else "rank"
    axes.set_xlabel(across, fontsize=style.FONT_SIZE)
    return style.finished(figure)
