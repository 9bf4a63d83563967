"""What the pages share: their templates, tables and figures."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from fastimpute import __version__
from fastimpute.atomic import atomic_path
from fastimpute.files.read_options import FilePath
from fastimpute.files.wording import shown, shown_column
from fastimpute.report.svg import inline_svg

_MOST_ROWS = 5_000


class HtmlTable(NamedTuple):
    """Cells as text. `left_out` counts the rows past those shown."""

    header: list[str]
    is_number: list[bool]
    rows: list[list[str]]
    left_out: int


def _is_number(column: pd.Series) -> bool:
    return column.infer_objects().dtype.kind in "fiu"


def html_table(frame: pd.DataFrame, digits: int = 3) -> HtmlTable:
    columns = [shown_column(column, digits) for _, column in frame.iloc[:_MOST_ROWS].items()]
    return HtmlTable(
        [str(name) for name in frame.columns],
        [_is_number(column) for _, column in frame.items()],
        [list(row) for row in zip(*columns, strict=True)],
        max(len(frame) - _MOST_ROWS, 0),
    )


def setting_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{name}: {setting_text(item)}" for name, item in value.items())
    return ", ".join(map(setting_text, value)) if isinstance(value, list | tuple) else str(value)


class Page:
    """One page in the making."""

    def __init__(self, template: str) -> None:
        self._template, self._serials = template, itertools.count()

    def figure(self, figure: Figure, description: str) -> Markup:
        return inline_svg(figure, description, next(self._serials))

    def write(self, path: FilePath, settings: Mapping[str, Any], **content: Any) -> None:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("fastimpute.report"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        environment.filters["shown"] = shown
        topics = {name[:1].upper() + name[1:].replace("_", " "): v for name, v in settings.items()}
        text = environment.get_template(self._template).render(
            version=__version__,
            command=topics.pop("Command", None),
            settings={name: setting_text(value) for name, value in topics.items()},
            **content,
        )
        with atomic_path(path) as draft:
            draft.write_text(text, encoding="utf-8", errors="backslashreplace")
