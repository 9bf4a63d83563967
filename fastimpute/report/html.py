"""What the pages share: their templates, their tables, and figures as inline SVG."""

import io
import re
import threading
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from fastimpute.atomic import write_text
from fastimpute.files.read_options import FilePath
from fastimpute.files.wording import shown, shown_column
from fastimpute.version import __version__

_MOST_ROWS = 5_000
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


def inline_svg(figure: Figure, description: str) -> Markup:
    """Text stays text, so that the reader's fonts draw it.

    `description` is for screen readers, and keeps the ids of a page's figures apart.
    """
    buffer = io.StringIO()
    settings: Any = _SETTINGS | {"svg.hashsalt": ascii(description)}
    with _settings_lock, matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA, facecolor="none")
    drawing = _PREAMBLE.sub("", buffer.getvalue(), count=1)
    drawing = _SHAPE.sub(lambda shape: _FINE_DIGITS.sub("", shape[0]), drawing)
    drawing = _SPACE.sub(" ", _GROUP_NAME.sub("<g", drawing))
    width, height = figure.get_size_inches() * 72
    opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:g} {:g}" width="{:.0f}">')
    return opening.format(description, width, height, width * 1.45) + Markup(drawing)


class HtmlTable(NamedTuple):
    """Cells as text. `left_out` counts the rows past those shown."""

    header: list[str]
    is_number: list[bool]
    rows: list[list[str]]
    left_out: int


def html_table(frame: pd.DataFrame, digits: int = 3) -> HtmlTable:
    columns = [shown_column(column, digits) for _, column in frame.iloc[:_MOST_ROWS].items()]
    return HtmlTable(
        [str(name) for name in frame.columns],
        [column.infer_objects().dtype.kind in "fiu" for _, column in frame.items()],
        [list(row) for row in zip(*columns, strict=True)],
        max(len(frame) - _MOST_ROWS, 0),
    )


def _setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {_setting(item)}" for name, item in value.items())
    return ", ".join(map(_setting, value)) if isinstance(value, list | tuple) else str(value)


def write_page(template: str, path: FilePath, settings: Mapping[str, Any], **content: Any) -> None:
    loader = jinja2.PackageLoader("fastimpute.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["shown"] = shown
    topics = {n[:1].upper() + n[1:].replace("_", " "): _setting(v) for n, v in settings.items()}
    content |= {"version": __version__, "command": topics.pop("Command", None), "settings": topics}
    write_text(environment.get_template(template).render(content), path)
