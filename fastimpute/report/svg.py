"""A figure as SVG inside a page. Its text stays text, so the reader's own fonts draw it."""

import io
import re
import threading
import warnings
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

_SETTINGS = {"svg.fonttype": "none", "svg.image_inline": True, "savefig.bbox": "standard"}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
# matplotlib takes these settings only from its global table.
_settings_lock = threading.Lock()
# Users' text has its angle brackets escaped, so these patterns match only matplotlib's own tags.
_PREAMBLE = re.compile(r".*?</defs>", re.DOTALL)
_SHAPE = re.compile(r"<path d=\"[^\"]*\"|<use [^>]*>")
_FINE_DIGITS = re.compile(r"(?<=\.\d\d)\d+")
_GROUP_NAME = re.compile(r"<g id=\"[^\"]*\"")
_SPACE = re.compile(r"\s*\n\s*")


def inline_svg(figure: Figure, description: str, serial: int) -> Markup:
    """`description` is for screen readers. `serial` keeps the ids of a page's figures apart."""
    buffer = io.StringIO()
    settings: Any = _SETTINGS | {"svg.hashsalt": str(serial)}
    with _settings_lock, matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA, facecolor="none")
    drawing = _PREAMBLE.sub("", buffer.getvalue(), count=1)
    drawing = _SHAPE.sub(lambda shape: _FINE_DIGITS.sub("", shape[0]), drawing)
    drawing = _SPACE.sub(" ", _GROUP_NAME.sub("<g", drawing))
    width, height = figure.get_size_inches() * 72
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:g} {:g}" width="{:.0f}">')
    return opening.format(description, width, height, width * 1.45) + Markup(drawing)
